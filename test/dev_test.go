//go:build long

package test_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/plane"
	"github.com/tidegate/tidegate/lab/proc"
)

// serverOf returns the /proc directory of the process that has this argument, or "".
func serverOf(argument string) string {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range processes {
		if line, _ := os.ReadFile(dir + "/cmdline"); strings.Contains(string(line), argument) {
			return dir
		}
	}
	return ""
}

// listeners returns the hosts on which a process listens, in the kernel's hexadecimal.
func listeners(t *testing.T, process string) (hosts []string) {
	descriptors, err := filepath.Glob(process + "/fd/*")
	require.NoError(t, err)
	open := map[string]bool{}
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		open[target] = true
	}
	for _, table := range []string{"/net/tcp", "/net/tcp6"} {
		sockets, _ := os.ReadFile(process + table)
		for line := range strings.Lines(string(sockets)) {
			const listening = "0A"
			if fields := strings.Fields(line); fields[3] == listening && open["socket:["+fields[9]+"]"] {
				host, _, _ := strings.Cut(fields[1], ":")
				hosts = append(hosts, host)
			}
		}
	}
	return hosts
}

func TestADevWorkerThatIsRestartedInMidRolloutFinishesIt(t *testing.T) {
	t.Parallel()
	c := &cluster{labtest.New(t, labtest.Options{Nodes: 2}), t}
	var ports proc.Ports
	var grpc, ui, health proc.Port
	require.NoError(t, ports.Reserve(&grpc, &ui, &health))
	t.Cleanup(ports.Release)
	tools, err := proc.FindTools(".")
	require.NoError(t, err)
	kubeconfig := filepath.Join(c.Dir, "as-worker")
	require.NoError(t, c.Plane.WriteKubeconfig(kubeconfig, plane.Worker))

	line := fmt.Sprintf("worker --dev --dev-port %s --dev-ui-port %s", grpc, ui)
	command := c.Command("tidegate", strings.Fields(line)...)
	// The lab's own Temporal variables stay, as those of another server that --dev must not use.
	env := []string{"PATH=" + tools, "KUBECONFIG=" + kubeconfig, "TEMPORAL_API_KEY=for-another-server"}
	spec := proc.Spec{
		Path: command.Path, Args: command.Args[1:], Log: filepath.Join(c.Dir, "dev.log"),
		Env:   append(append(command.Env, env...), "TIDEGATE_POLL_INTERVAL=1s", "TIDEGATE_HEALTH_ADDRESS="+health.Address()),
		Ready: proc.Answers(http.DefaultClient, "http://"+health.Address()+"/readyz"),
	}
	start := func() *proc.Process {
		worker, err := proc.Start(c.Context(), spec)
		require.NoError(t, err)
		t.Cleanup(worker.Kill)
		return worker
	}
	worker := start()
	printed := proc.Tail(spec.Log, 100)
	t.Log(printed)
	assert.Contains(t, printed, "Temporal's UI is at http://"+ui.Address()+"\n")
	assert.Contains(t, printed, "\n  unset TEMPORAL_API_KEY\n")
	assert.NoError(t, proc.Answers(http.DefaultClient, "http://"+ui.Address())(c.Context()))
	exports := strings.Fields(regexp.MustCompile(`\n  export (.*)`).FindStringSubmatch(printed)[1])
	database := "--db-filename=" + filepath.Join(c.Dir, ".local", "state", "tidegate")
	hosts := listeners(t, serverOf(database))
	assert.NotEmpty(t, hosts)
	assert.Subset(t, []string{"0100007F"}, hosts, "the server listens on 127.0.0.1 only")

	assertErrorLine(t, typeLine(c.Lab, line, env...), "another Temporal server is using")
	assertErrorLine(t, typeLine(c.Lab, line+" --dev-db other.db", env...), "address already in use; choose other ports")

	old := c.NodeNames()
	unstick := c.stickInMidDrain(old[0])
	c.limit(1, 1)
	c.Drift()
	typeLine(c.Lab, "start replace --pool asg/web --yes", exports...).OK()
	c.WaitNode(old[0], cordoned)
	c.describes(old[0], `Normal +Held .* Rollout replace-web holds this node, and is draining it`)

	gone := func(t *assert.CollectT) { assert.Empty(t, serverOf(database), "the server ends with the worker") }
	require.NoError(t, worker.Stop())
	c.Eventually(gone)
	start().Kill()
	c.Eventually(gone)
	start()
	unstick()
	result := printedJSON[status.Status](t, typeLine(c.Lab, "wait replace-web -o json", exports...).Exits(0))
	assert.Equal(t, status.Progress{Total: 2, Done: 2}, result.Progress)
	c.requireCounts(2, 2)
	c.requireReplaced(old)
	assert.Equal(t, "[]\n", typeLine(c.Lab, "list -o json").OK(), "nothing ran on the other server")
}

func TestADevWorkerSaysWhyItsServerEnded(t *testing.T) {
	t.Parallel()
	l := labtest.New(t, labtest.Options{Nodes: 1})
	var ports proc.Ports
	var grpc, ui proc.Port
	require.NoError(t, ports.Reserve(&grpc, &ui))
	t.Cleanup(ports.Release)
	tools, err := proc.FindTools(".")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(l.Dir, "notes.txt"), []byte(strings.Repeat("no database\n", 100)), 0o600))
	run := typeLine(l, fmt.Sprintf("worker --dev --dev-db notes.txt --dev-port %s --dev-ui-port %s", grpc, ui), "PATH="+tools)
	assertErrorLine(t, run, "the Temporal server ended with exit status")
	assert.Contains(t, run.Stderr, "not a database")
}
