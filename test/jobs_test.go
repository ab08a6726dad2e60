package test_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

var protectedJob = workload.Annotate(mark.DoNotDisrupt, "true")

func TestBusyNodesAreClosedInTurnAndReplacedWhenTheirJobsEndOrRoomIsShort(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	old := c.NodeNames()
	c.DeployOn(old[0], workload.Job("first", protectedJob))
	c.DeployOn(old[1], workload.Job("second", protectedJob, workload.CPU("3")))
	c.limit(1, 1)
	c.Drift()
	r := c.replace("")

	assert.Equal(t, old[0], r.reach(status.AwaitingJobs).Name)
	c.WaitNode(old[0], cordoned)
	c.Deploy(workload.Job("third", protectedJob, workload.PreferNode(old[0])))
	assert.Equal(t, old[1], c.Pods("third")[0].Spec.NodeName)
	c.requireCounts(0, 0)

	c.finish("first")
	c.WaitNode(old[1], cordoned)
	c.requireCounts(1, 1)

	// Only one of these fits on the node that is open.
	c.Deploy(workload.Deployment("web", 2, workload.CPU("3")))
	c.requireCounts(2, 1)
	assert.Equal(t, corev1.PodRunning, c.Pods("second")[0].Status.Phase)

	c.finish("second")
	c.Annotate(c.Pods("third")[0], kubelet.Finish, string(corev1.PodSucceeded))
	r.ends(status.Completed)
	assert.Zero(t, c.Report().Evictions)
	c.requireReplaced(old)
}

func TestAnAbortOpensANodeThatWasClosedForItsJobs(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	node := c.NodeNames()[0]
	c.DeployOn(node, workload.Job("export", protectedJob))
	r := c.replace("select: All\nnodes: [%s]\npauseAfter: 1s", node)

	assert.True(t, r.paused(status.DoNotDisrupt).AutoResume)
	assert.True(t, cordoned(c.Node(node)))
	r.send(status.SignalAbort, "{}")

	r.ends(status.Aborted)
	c.requireCounts(0, 0)
	c.RequireClean()
}

func TestUnderTerminateOnlyANodesOtherPodsRunUntilItsJobsEnd(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	old := c.NodeNames()
	c.DeployOn(old[0], workload.Job("export", protectedJob), workload.Deployment("web", 2))
	c.Drift()
	r := c.replace("strategy: TerminateOnly\nbudget: {maxDisrupted: 2}")

	r.until("the other node's end", func(s status.Status) bool { return s.Progress.Done == 1 })
	assert.Equal(t, old[0], r.reach(status.AwaitingJobs).Name)
	assert.Zero(t, c.Report().Evictions)

	c.finish("export")
	r.ends(status.Completed)
	c.requireReplaced(old)
}
