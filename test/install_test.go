//go:build long

package test_test

import (
	"debug/buildinfo"
	"debug/elf"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

// runIn runs a program of this machine with the test's own environment.
func runIn(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir = dir
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s\n%s", command, output)
	return strings.TrimSpace(string(output))
}

func TestInstalledCopiesRunARolloutOutsideTheCheckout(t *testing.T) {
	checkout, err := filepath.Abs("..")
	require.NoError(t, err)
	// Each way puts tidegate somewhere under dir, and returns its path and the version that it should print.
	for name, install := range map[string]func(t *testing.T, dir string) (program, version string){
		"make install": func(t *testing.T, dir string) (string, string) {
			runIn(t, checkout, "make", "install", "PREFIX="+dir+"/with space", "VERSION=v1.2.3")
			return dir + "/with space/bin/tidegate", "v1.2.3"
		},
		"archive": func(t *testing.T, dir string) (string, string) {
			runIn(t, checkout, "make", "dist", "DIST="+dir, "VERSION=v1.2.3", "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
			name := "tidegate_v1.2.3_" + runtime.GOOS + "_" + runtime.GOARCH
			assert.Equal(t, name+".tar.gz: OK", runIn(t, dir, "sha256sum", "--check", "tidegate_v1.2.3_checksums.txt"))
			runIn(t, dir, "tar", "-xzf", name+".tar.gz")
			for _, file := range []string{"LICENSE", "docs/install.md", "deploy/iam-policy.json", "deploy/rbac.yaml", "deploy/helm/tidegate/Chart.yaml"} {
				assert.FileExists(t, filepath.Join(dir, name, file))
			}
			return filepath.Join(dir, name, "tidegate"), "v1.2.3"
		},
		"clone": func(t *testing.T, dir string) (string, string) {
			runIn(t, dir, "git", "clone", "--quiet", "file://"+checkout, "clone")
			clone := filepath.Join(dir, "clone")
			runIn(t, clone, "git", "tag", "--no-sign", "v4.5.6")
			runIn(t, clone, "make", "install", "PREFIX="+dir)
			return dir + "/bin/tidegate", runIn(t, clone, "git", "describe", "--tags")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			program, version := install(t, t.TempDir())
			binary, err := elf.Open(program)
			require.NoError(t, err)
			defer binary.Close()
			assert.False(t, slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }), "the image has no dynamic linker")
			stamp, err := buildinfo.ReadFile(program)
			require.NoError(t, err)
			assert.NotContains(t, stamp.String(), "vcs", "an untracked file must not change the program")

			c := &cluster{labtest.New(t, labtest.Options{Nodes: 2, Boot: 300 * time.Millisecond}), t}
			installed := func(args ...string) *exec.Cmd {
				command := c.Command("kubectl", args...) // for its directory and environment
				command.Path, command.Args[0] = program, program
				return command
			}
			var build struct{ Version string }
			require.NoError(t, json.Unmarshal([]byte(c.Run(installed("version", "-o", "json")).OK()), &build))
			assert.Equal(t, version, build.Version)

			var log strings.Builder
			worker := installed("worker", "--kubeconfig=worker.kubeconfig")
			worker.Env, worker.Stderr = append(worker.Env, "TIDEGATE_POLL_INTERVAL=1s"), &log
			require.NoError(t, worker.Start())
			defer func() {
				_, _ = worker.Process.Kill(), worker.Wait()
				if t.Failed() {
					t.Log(log.String())
				}
			}()

			c.Deploy(workload.Deployment("web", 2), workload.MaxUnavailable("web", "1"))
			old := c.NodeNames()
			c.Drift()
			c.Run(installed("start", "replace", "--pool", "asg/web", "--yes", "--watch")).OK()
			c.requireReplaced(old)
		})
	}
}
