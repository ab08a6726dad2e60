package test_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// installCommands returns what make moto would run in a checkout whose path has a space, and that holds the given
// package records. It installs nothing.
func installCommands(t *testing.T, conda string, records ...string) (string, error) {
	t.Helper()
	project, err := filepath.Abs("..")
	require.NoError(t, err)
	checkout := filepath.Join(t.TempDir(), "my checkout")
	require.NoError(t, os.Mkdir(checkout, 0o700))
	for _, name := range []string{"Makefile", "bench.mk", "dist.mk", "engines.mk"} {
		require.NoError(t, os.Symlink(filepath.Join(project, name), filepath.Join(checkout, name)))
	}
	for _, record := range records {
		path := filepath.Join(checkout, record)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, nil, 0o600))
	}
	output, err := exec.CommandContext(t.Context(), "make", "--dry-run", "--directory="+checkout,
		"moto", "PACKAGES=etcd=3", "MOTO=moto=5", "CONDA="+conda).CombinedOutput()
	return string(output), err
}

func TestMakeInstallsOnlyWhereAPackageIsMissing(t *testing.T) {
	t.Parallel()
	const etcd, moto = ".tools/conda-meta/etcd-3-0.json", ".tools/moto/conda-meta/moto-5-0.json"

	t.Run("a new checkout gets both prefixes", func(t *testing.T) {
		t.Parallel()
		output, err := installCommands(t, "micromamba")
		require.NoError(t, err, output)
		assert.Regexp(t, `"micromamba" create .* --prefix ".*/my checkout/.tools" .* etcd=3\n`, output)
		assert.Regexp(t, `"micromamba" create .* --prefix ".*/my checkout/.tools/moto" .* moto=5\n`, output)
	})
	t.Run("an older version is updated in place", func(t *testing.T) {
		t.Parallel()
		output, err := installCommands(t, "micromamba", ".tools/conda-meta/etcd-2-0.json", moto)
		require.NoError(t, err, output)
		assert.Regexp(t, `"micromamba" install .* etcd=3\n`, output)
		assert.NotContains(t, output, "moto=5")
	})
	t.Run("a complete checkout needs no installer", func(t *testing.T) {
		t.Parallel()
		output, err := installCommands(t, "", etcd, moto)
		require.NoError(t, err, output)
		assert.NotContains(t, output, "--prefix")
	})
	t.Run("a missing installer is named", func(t *testing.T) {
		t.Parallel()
		output, err := installCommands(t, "")
		require.Error(t, err)
		assert.Contains(t, output, "make tools needs micromamba, mamba or conda on PATH")
	})
}
