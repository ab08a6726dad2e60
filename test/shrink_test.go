package test_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

func (c *cluster) shrink(more string, args ...any) *rollout {
	c.t.Helper()
	return c.start("shrink", "ScaleDownNodes", "pools: [asg/web]\n"+fmt.Sprintf(more, args...))
}

func (c *cluster) requireSize(size int) {
	c.t.Helper()
	c.WaitNodes(size)
	g, _ := c.Cloud.Group("web")
	require.Equal(c.t, size, g.Size, "desired capacity")
	c.RequireClean()
}

func TestScalingDownKeepsZonesEvenAndTakesWhatIsCheapAndMovable(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 9})
	n := c.NodeNames()
	// In zone a the node with the fewest pods has one that cannot move. Zone b has an empty node, and c three.
	c.DeployOn(n[0], workload.Deployment("pinned", 1, workload.Annotate("karpenter.sh/do-not-disrupt", "true")))
	c.DeployOn(n[3], workload.Deployment("small", 2))
	c.DeployOn(n[6], workload.Deployment("large", 4))
	c.DeployOn(n[1], workload.Deployment("one", 1))
	c.DeployOn(n[4], workload.Deployment("two", 1))
	c.Referee.Immovable(n[0], n[6], n[1], n[4])
	c.limit(2, 0)

	c.Tidegate("start", "scale-down", "--pool", "asg/web", "--to", "6", "--yes", "--watch").OK()

	c.requireSize(6)
	assert.Equal(t, map[string]int{lab.ZoneA: 2, lab.ZoneB: 2, lab.ZoneC: 2}, c.Zones())
	c.requireCounts(0, 3)
	assert.Equal(t, 2, c.Report().Evictions)
}

func TestScalingDownSparesTheLastNodeOfAVolumeAndProvesTheFitFirst(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	last := lastInZone(c)
	c.Deploy(workload.Deployment("web", 3, workload.CPU("1500m"), workload.SpreadNodes()))

	r := c.shrink("to: 1")
	assert.Contains(t, r.paused(status.PodsUnschedulable).Message, "the smallest size that fits is 2")
	assert.Zero(t, c.Report().Evictions)
	r.send(status.SignalAbort, "")
	r.ends(status.Aborted)

	c.shrink("to: 2").ends(status.Completed)
	c.requireSize(2)
	assert.Contains(t, c.NodeNames(), last)
	c.WaitPods("web", 3, kubelet.PodReady)
}

func TestScalingDownNeverChangesTheMinimum(t *testing.T) {
	c := newCluster(t, labtest.Options{Groups: group(3, func(g *cloud.Group) { g.Min = 2 })})
	assert.Contains(t, c.Tidegate("plan", "scale-down", "--pool", "asg/web", "--to", "1").Exits(2).Stdout, "below its minimum")

	r := c.shrink("to: 1\nbudget: {maxDisrupted: 2}")
	assert.Contains(t, r.paused(status.Misconfigured).Message, "minimum size 2")
	c.WaitNodes(2)

	c.UpdateGroup("web", func(g *cloud.Group) { g.Min = 1 })
	r.ends(status.Completed)
	c.requireSize(1)
}

func TestANodeThatSomethingElseRemovesInMidDrainIsCountedOnce(t *testing.T) {
	for name, tt := range map[string]struct {
		kind      string
		decrement bool
		phase     status.Phase
		size      int
	}{
		"Cluster Autoscaler during a scale-down":  {"ScaleDownNodes", true, status.Completed, 2},
		"a health check during a scale-down":      {"ScaleDownNodes", false, status.Partial, 3},
		"Cluster Autoscaler during a replacement": {"ReplaceNodes", true, status.Completed, 3},
		"a health check during a replacement":     {"ReplaceNodes", false, status.Completed, 3},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, labtest.Options{Nodes: 3})
			node := c.NodeNames()[0]
			c.stickInMidDrain(node)
			c.Drift()
			r := c.start("r", tt.kind, "pools: [asg/web]\npauseAfter: 1s\nnodes: ["+node+"]")
			r.paused(status.PodsTerminating)

			c.Referee.AllowTermination(node)
			require.NoError(t, c.Cloud.Terminate(c.Instance(node).ID, tt.decrement))

			r.ends(tt.phase)
			c.requireSize(tt.size)
		})
	}
}
