//go:build long

package test_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

// shell runs a script that may call tidegate and the lab's tools, and stops at its first failure.
func (c *cluster) shell(script string, env ...string) labtest.Result {
	c.t.Helper()
	command := c.Command("tidegate")
	path := "PATH=" + strings.Join([]string{filepath.Dir(command.Path), filepath.Dir(c.Command("kubectl").Path), os.Getenv("PATH")}, ":")
	command.Path, command.Args, command.Env = "/bin/sh", []string{"sh", "-euc", script}, append(append(command.Env, path), env...)
	return c.Run(command)
}

// blockIn returns the code block that holds a text, in a file of the repository.
func blockIn(t *testing.T, file, text string) string {
	t.Helper()
	page, err := os.ReadFile("../" + file)
	require.NoError(t, err)
	for _, block := range regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		if strings.Contains(block[1], text) {
			return block[1]
		}
	}
	require.FailNow(t, "no such block", "%s has none with %q", file, text)
	return ""
}

// consenting answers the question of a documented start, which has no terminal to ask on.
func consenting(script string) string {
	return strings.ReplaceAll(script, " --watch", " --watch --yes")
}

func TestReadmeLeadsToAFirstRollout(t *testing.T) {
	c := newBareCluster(t, labtest.Options{})
	c.Deploy(workload.Deployment("web", 3), workload.MaxUnavailable("web", "1"))
	old := c.NodeNames()
	c.Drift()

	// make install and make image have tests of their own.
	install, use, found := strings.Cut(blockIn(t, "README.md", "helm install"), "tidegate doctor")
	require.True(t, found)
	c.shell(install, "IMAGE=tidegate", "TAG=1234567").OK()
	// Each lab has its own Temporal namespace, where the README leaves the default.
	c.runPod(c.workerPods()[0], "TEMPORAL_NAMESPACE="+c.variable("TEMPORAL_NAMESPACE"))
	c.shell(consenting("tidegate doctor" + use)).OK()
	c.requireReplaced(old)

	c.Drift()
	c.shell("tidegate freeze; tidegate start replace --pool asg/web --yes").OK()
	r := &rollout{c, "replace-web"}
	r.paused(status.Frozen)
	c.shell("tidegate abort replace-web; tidegate unfreeze").OK()
	r.ends(status.Aborted)
	c.RequireClean()
}

func TestInstallAndOperationsPagesCommandsWork(t *testing.T) {
	const install, operations = "docs/install.md", "docs/operations.md"
	c := newBareCluster(t, labtest.Options{})
	c.shell(blockIn(t, install, "kubectl apply -f deploy/rbac.yaml")).OK()
	assert.Equal(t, "system:serviceaccount:tidegate:tidegate",
		c.Kubectl("--kubeconfig=worker.kubeconfig", "auth", "whoami", "--output=jsonpath={.status.userInfo.username}").OK())
	assert.Equal(t, "tidegate", c.Kubectl("--kubeconfig=worker.kubeconfig", "config", "view", "--output=jsonpath={.users[*].name}").OK())
	require.NoError(t, c.StartWorker().Stop())

	require.NoError(t, os.WriteFile(filepath.Join(c.Dir, "values.yaml"), []byte(blockIn(t, install, "# values.yaml")), 0o600))
	helm := strings.TrimSpace(blockIn(t, install, "helm upgrade --install"))
	c.shell(helm, "IMAGE=tidegate", "TAG=1234567").Exits(1)
	c.shell(helm+" --take-ownership --force-conflicts", "IMAGE=tidegate", "TAG=1234567").OK()
	assert.Len(t, c.workerPods(), 2)
	assert.Contains(t, c.Tidegate("budget").OK(), "cluster")

	for _, text := range []string{"--retention", "rollout restart", "helm uninstall"} {
		c.shell(blockIn(t, operations, text)).OK()
	}
}

func TestComposeMakesItsNamespaceOnceAndLeavesItThereafter(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 1})
	file, err := os.ReadFile("../docker-compose.yaml")
	require.NoError(t, err)
	var project struct {
		Services struct{ Namespace struct{ Command []string } }
	}
	require.NoError(t, yaml.Unmarshal(file, &project))
	script := strings.ReplaceAll(project.Services.Namespace.Command[0], "$$", "$")

	c.shell(script, "TEMPORAL_NAMESPACE=compose").OK()
	assert.Contains(t, c.TemporalCLI("operator", "namespace", "describe", "--namespace=compose").OK(), "720h")
	again := c.shell(script, "TEMPORAL_NAMESPACE=compose")
	assert.Empty(t, again.OK()+again.Stderr)
}
