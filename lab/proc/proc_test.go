package proc_test

import (
	"context"
	"errors"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/lab/proc"
)

func TestAPortIsGivenOutOnce(t *testing.T) {
	// Drawn blindly, this many would hold a repeat in all but one run of 3,000.
	const count = 400
	given := map[proc.Port]bool{}
	for range count {
		var ports proc.Ports
		var port proc.Port
		require.NoError(t, ports.Reserve(&port))
		t.Cleanup(ports.Release)
		given[port] = true
	}
	assert.Len(t, given, count)
}

func TestAProgramThatEndsEarlyIsQuoted(t *testing.T) {
	_, err := proc.Start(t.Context(), proc.Spec{
		Path: "/bin/sh", Args: []string{"-c", "echo no such flag >&2; exit 3"}, Log: filepath.Join(t.TempDir(), "log"),
		Ready: func(context.Context) error { return errors.New("not yet") },
	})
	require.ErrorContains(t, err, "start sh: it ended with exit status 3")
	assert.ErrorContains(t, err, "no such flag")
}

func TestMissingToolsNameTheRemedy(t *testing.T) {
	_, err := proc.FindTools(t.TempDir())
	assert.ErrorContains(t, err, "run make tools")
}
