package test_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLintIgnoresWhatItCachedAtAnotherPath(t *testing.T) {
	t.Parallel()
	project, err := filepath.Abs("..")
	require.NoError(t, err)
	dir := t.TempDir()
	before, after := filepath.Join(dir, "before"), filepath.Join(dir, "after the move")

	// A tiny module with the project's Makefile and tools. Its only finding is excused by a comment.
	require.NoError(t, os.CopyFS(before, fstest.MapFS{
		".golangci.yml": {Data: []byte("version: \"2\"\nrun: {allow-parallel-runners: true}\n")},
		"go.mod":        {Data: []byte("module example.com/tiny\n\ngo 1.26\n")},
		"tiny.go":       {Data: []byte("package tiny\n\nfunc spare() {} //nolint:unused\n")},
	}))
	require.NoError(t, os.Mkdir(filepath.Join(before, ".tools"), 0o700))
	for _, name := range []string{"Makefile", "bench.mk", "dist.mk", "engines.mk", ".tools/bin", ".tools/conda-meta"} {
		require.NoError(t, os.Symlink(filepath.Join(project, name), filepath.Join(before, name)))
	}
	lint := func(checkout string) {
		// With no CONDA, make fails if it overlooks the installed tools, and cannot install over them.
		command := exec.CommandContext(t.Context(), "make", "--directory="+checkout, "golangci-lint", "CONDA=")
		command.Env = append(os.Environ(), "GOLANGCI_LINT_CACHE="+filepath.Join(dir, "shared-cache"))
		output, err := command.CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.Contains(t, string(output), "0 issues.")
	}

	lint(before)
	require.NoError(t, os.Rename(before, after))
	lint(after)
}
