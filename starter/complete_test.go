package starter

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/operate/render"
)

func TestCompletionOffersWordsAndFilesOnlyWhereTheyFit(t *testing.T) {
	// The last line is cobra's directive: 4 for no files, 8 for these extensions, 0 for any file.
	for line, want := range map[string]string{
		"doc":                      "doctor :4",
		"doctor -o ":               "text json :4",
		"wait a --for ":            "done paused fenced :4",
		"plan replace --strategy ": "ReplaceThenTerminate TerminateOnly :4",
		"plan replace --pool ":     ":4",
		"plan replace --node ":     ":4",
		"plan -f x --start-first ": "Auto Always Never :4",
		"plan scale ":              ":4",
		"budget ":                  ":4",
		"list --context p":         "prod :4",
		"list --kubeconfig ":       ":0",
		"worker --dev-db ":         ":0",
		"start -f ":                "yaml yml json :8",
		"status ":                  ":4",
		"cleanup ":                 ":4",
	} {
		c, stdout, _ := offline(t, "")
		require.NoError(t, os.WriteFile(os.Getenv("KUBECONFIG"), []byte("contexts: [{name: prod}, {name: p;x}, {name: test}]"), 0o600))
		require.Equal(t, exitFine, c.run(t.Context(), strings.Split("__completeNoDesc "+line, " ")), line)
		assert.Equal(t, want, strings.Join(strings.Fields(stdout.String()), " "), line)
	}
}

func TestASignalsOperandIsCompletedFromTheRemedies(t *testing.T) {
	force := status.Remedy{Signal: status.SignalForce, Input: &status.Payload{Pod: "db/pg-1"}}
	blocker := status.Blocker{Remedies: []status.Remedy{status.Fix("mend it"), status.Approve("go on"), status.Skip("stuck"), force}}
	st := status.Status{Pauses: []status.Pause{blocker.Pause("p3", status.Status{}.Started)}, Nodes: []status.Node{{Name: "moving"}}}
	assert.Equal(t, []string{"p3"}, subjects(st, status.SignalApprove))
	assert.Equal(t, []string{"stuck", "moving"}, subjects(st, status.SignalSkip))
	assert.Equal(t, []string{"db/pg-1"}, subjects(st, status.SignalForce))
}

func TestOnlyATerminalGetsColourAndNoColorTurnsItOff(t *testing.T) {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	require.NoError(t, err)
	defer terminal.Close()
	reader, pipe, err := os.Pipe()
	require.NoError(t, err)
	defer reader.Close()
	defer pipe.Close()

	t.Setenv("TERM", "xterm")
	t.Setenv("NO_COLOR", "")
	assert.Equal(t, render.Screen{Width: 80, Height: 24, Colour: true}, screenOf(terminal))
	assert.Equal(t, render.Screen{}, screenOf(pipe))
	t.Setenv("NO_COLOR", "1")
	assert.Equal(t, render.Screen{Width: 80, Height: 24}, screenOf(terminal))
	t.Setenv("TERM", "dumb")
	assert.Equal(t, render.Screen{}, screenOf(terminal))
}
