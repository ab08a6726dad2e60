//go:build long

package test_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

func TestARolloutThatTimesOutIsUndone(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	old := c.NodeNames()
	c.stickInMidDrain(old[0])
	c.Drift()
	c.TemporalCLI("workflow", "start", "--type", "ReplaceNodes", "--task-queue", lab.TaskQueue, "--workflow-id", "web",
		"--execution-timeout", "45s", "--input", fmt.Sprintf(`{"pools": ["asg/web"], "nodes": [%q]}`, old[0])).OK()
	c.WaitNode(old[0], cordoned)

	_, err := (&rollout{c, "web"}).result()
	require.ErrorContains(t, err, "timeout")
	c.awaitUndone(old)
}

func TestARolloutThatIsResetGoesOnFromWhereTheClusterIs(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	old := c.NodeNames()
	unstick := c.stickInMidDrain(old[1])
	c.Drift()
	r := c.replace("pauseAfter: 1s")
	r.until("the second node", func(s status.Status) bool { return s.Progress.Done == 1 && pauseOf(s, status.PodsTerminating).ID != "" })

	for _, id := range []string{r.id, r.reach(status.Draining).WorkflowID} {
		c.reset(id)
		r.until("the same progress and pause", func(s status.Status) bool { return s.Progress.Done == 1 && pauseOf(s, status.PodsTerminating).ID != "" })
	}
	unstick()

	r.ends(status.Completed)
	c.requireCounts(3, 3)
	c.requireReplaced(old)
}

func TestARolloutThatIsResetAfterItWasUndoneLaunchesAnew(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	old := c.NodeNames()
	unstick := c.stickInMidDrain(old[0])
	c.Drift()
	r := c.replace("pauseAfter: 1s\nnodes: [%s]", old[0])
	r.paused(status.PodsTerminating)
	require.NoError(t, c.Temporal.TerminateWorkflow(c.Context(), r.id, "", "test"))
	c.awaitUndone(old)
	unstick()

	c.reset(r.id)

	assert.Equal(t, status.Progress{Total: 1, Done: 1}, r.ends(status.Completed).Progress)
	c.requireCounts(2, 2)
	c.WaitNodes(3)
	assert.NotContains(t, c.NodeNames(), old[0])
	c.RequireClean()
}

func (c *cluster) reset(id string) {
	c.t.Helper()
	c.TemporalCLI("workflow", "reset", "--workflow-id", id, "--type", "FirstWorkflowTask", "--reason", "test").OK()
}

func TestCleanupUndoesARolloutWithTemporalDown(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3, OwnTemporal: true})
	old := c.NodeNames()
	c.stickInMidDrain(old[0])
	c.Drift()
	r := c.replace("pauseAfter: 1s")
	r.paused(status.PodsTerminating)
	c.KillTemporal()

	c.Tidegate("cleanup", r.id, "--dry-run").OK()
	assert.True(t, cordoned(c.Node(old[0])))
	c.Tidegate("cleanup", r.id).OK()
	c.awaitUndone(old)

	c.RestartTemporal()
	r.ends(status.Aborted)
	c.RequireClean()
}

func TestAPDBThatFlapsAddsFewerEventsThanFlaps(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	old := c.NodeNames()
	c.DeployOn(old[1], workload.Deployment("web", 3), workload.MaxUnavailable("web", "1"))
	others := c.Pods("web")
	c.Kubectl("cordon", old[1]).OK()
	c.Kubectl("scale", "deployment", "web", "--replicas=4").OK()
	c.WaitPods("web", 4, kubelet.PodReady)
	c.Kubectl("uncordon", old[1]).OK()
	setReady := func(pod corev1.Pod, value string, ready int) {
		c.Annotate(pod, kubelet.Ready, value)
		c.WaitPods("web", ready, kubelet.PodReady)
	}
	// A pod that had failed before the start would keep the drain from beginning.
	c.Kubectl("annotate", "node", old[0], mark.DoNotDisrupt+"=true").OK()
	c.Drift()
	r := c.replace("pauseAfter: 1s\nnodes: [%s]", old[0])
	r.paused(status.DoNotDisrupt)
	setReady(others[0], "false", 3)
	c.Kubectl("annotate", "node", old[0], mark.DoNotDisrupt+"-").OK()
	r.paused(status.PDBBlocked)
	node := r.reach(status.Draining).WorkflowID
	events := func() int {
		return len(c.history(c.Context(), r.id, "").Events) + len(c.history(c.Context(), node, "").Events)
	}

	const flaps = 40
	before, began := events(), time.Now()
	for range flaps / 2 {
		setReady(others[1], "false", 2)
		setReady(others[1], "", 3)
	}
	added, took := events()-before, time.Since(began)
	t.Logf("%d flaps in %s added %d events", flaps, took, added)
	// A pause is reworded at most twice a minute, however often its cause changes.
	assert.LessOrEqual(t, added, 20*(1+int(took/(30*time.Second))))

	setReady(others[0], "", 4)
	r.ends(status.Completed)
}

func (c *cluster) runOf(id string) string {
	c.t.Helper()
	described, err := c.Temporal.DescribeWorkflow(c.Context(), id, "")
	require.NoError(c.t, err)
	return described.WorkflowExecution.RunID
}

func TestPausesAndSignalsSurviveContinueAsNew(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	old := c.NodeNames()
	unstick := c.stickInMidDrain(old[0])
	c.DeployOn(old[1], workload.Pod("bare"))
	c.Drift()
	r := c.replace("pauseAfter: 1s\nbudget: {maxDisrupted: 2}\nnodes: [%s, %s]", old[0], old[1])
	asks, stuck := r.paused(status.ApprovalRequired), r.paused(status.PodsTerminating)
	node := r.reach(status.Draining).WorkflowID

	// Signals keep arriving as the run ends. Each is numbered, so that a lost one would leave a gap.
	sent := 0
	for first := c.runOf(r.id); c.runOf(r.id) == first; {
		for range 10 {
			sent++
			require.NoError(t, c.Temporal.SignalWorkflow(c.Context(), r.id, "", "resume", rawJSON(fmt.Sprintf(`{"requestId": "%d"}`, sent))))
		}
		r.until("most of them", func(s status.Status) bool {
			return slices.ContainsFunc(s.Signals, func(record status.SignalRecord) bool { return record.Input.RequestID == fmt.Sprint(sent-2) })
		})
	}
	s := r.until("the last", func(s status.Status) bool { return s.Signals[len(s.Signals)-1].Input.RequestID == fmt.Sprint(sent) })
	for i, record := range s.Signals {
		assert.Equal(t, fmt.Sprint(sent-len(s.Signals)+1+i), record.Input.RequestID)
	}
	assert.ElementsMatch(t, []string{asks.ID, stuck.ID}, []string{s.Pauses[0].ID, s.Pauses[1].ID})
	assert.Equal(t, node, s.Nodes[0].WorkflowID)

	// The child has outlived its parent's run, and the new run hears from it.
	unstick()
	r.until("the stuck node", func(s status.Status) bool { return s.Progress.Done == 1 })
	require.NoError(t, c.Temporal.CancelWorkflow(c.Context(), r.id, ""))
	r.ends(status.Aborted)
	c.RequireClean()
}
