package test_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

func TestAZoneIsFencedEmptiedRepairedAndOpenedWhileAWSRefusesEveryCall(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	node := c.NodeNames()[2]
	c.DeployOn(node, workload.Deployment("web", 2))
	require.NoError(t, c.Cloud.Inject(cloud.Denied, cloud.AnyAction, cloud.Always))

	assert.Contains(t, c.Tidegate("start", "evacuate", lab.ZoneC, "--id", "leave", "--yes").OK(), "no node can be added")
	r := &rollout{c, "leave"}
	r.fenced()
	assert.Zero(t, c.servingZones("web")[lab.ZoneC])

	r.send(status.SignalPause, "")
	c.setPolicy("no policy at all")
	c.EditNode(node, func(n *corev1.Node) { n.Spec.Taints = nil })
	c.WaitNode(node, fencedOff)

	c.Tidegate("restore", "leave").OK()
	r.ends(status.Completed)
	c.RequireClean()
}

// fenceWithAnAddedNode evacuates a zone of a full cluster. It returns the rollout, a node in the zone and the node added for it.
func fenceWithAnAddedNode(t *testing.T) (r *rollout, emptied, added string) {
	c := newCluster(t, labtest.Options{Nodes: 3, NodeCPU: 2})
	emptied = c.NodeNames()[2]
	c.Deploy(workload.Deployment("web", 3, workload.CPU("1500m")))
	r = c.evacuate(lab.ZoneC, "")
	r.fenced()
	require.Len(t, c.NodeNames(), 4)
	return r, emptied, c.NodeNames()[3]
}

func TestARestoreThatWaitsForAWSDoesNotCallTheOpenZoneFenced(t *testing.T) {
	r, emptied, _ := fenceWithAnAddedNode(t)
	c := r.c
	require.NoError(t, c.Cloud.Inject(cloud.Throttled, cloud.AnyAction, cloud.Always))
	c.outlast() // The worker's cached reading of the group has to expire.

	r.send(status.SignalRestore, "")
	c.WaitNode(emptied, func(n *corev1.Node) bool { return !fencedOff(n) })

	now, err := r.query(c.Context())
	require.NoError(t, err)
	assert.NotEqual(t, status.Fenced, now.Phase)
	assert.NotContains(t, now.Message, "is fenced")

	require.NoError(t, c.Cloud.Inject(cloud.Throttled, cloud.AnyAction, 0))
	r.ends(status.Completed)
	c.requireSize(3)
}

func TestAnAddedNodeThatIsSkippedDuringTheRestoreStaysAndIsNamed(t *testing.T) {
	r, _, added := fenceWithAnAddedNode(t)
	c := r.c
	web := c.Pods("web")
	onAdded := web[slices.IndexFunc(web, func(p corev1.Pod) bool { return p.Spec.NodeName == added })]
	c.Annotate(onAdded, kubelet.StopAfter, "1h")
	r.send(status.SignalRestore, "")
	c.WaitNode(added, cordoned)

	r.send(status.SignalSkip, `{"node": %q}`, added)

	assert.Equal(t, []status.Left{{Node: added, Cause: "skipped"}}, r.ends(status.Partial).Left)
	assert.False(t, cordoned(c.Node(added)))
	c.Referee.Expect(lab.DefaultGroup, func(g *cloud.Group) { g.Size++ })
	c.requireSize(4)
}

func TestADeadZoneIsEvacuatedPastARolloutThatHoldsItsNodeAndEverySlot(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	node := c.NodeNames()[2]
	c.stickInMidDrain(node)
	c.Drift()
	other := c.replace("nodes: [%s]\npauseAfter: 1s", node)
	other.paused(status.PodsTerminating)
	other.send(status.SignalPause, "")
	replacement := c.NodeNames()[3]
	c.DeployOn(replacement, workload.Deployment("web", 2))
	c.Cloud.SetOutage(lab.ZoneC, true)
	for _, name := range []string{node, replacement} {
		c.WaitNode(name, func(n *corev1.Node) bool { return !kubelet.NodeReady(n) })
	}

	r := c.evacuate(lab.ZoneC, "")

	assert.Equal(t, 2, r.fenced().Progress.Done)
	c.Eventually(func(t *assert.CollectT) {
		zones := c.servingZones("web")
		assert.Equal(t, 2, zones[lab.ZoneA]+zones[lab.ZoneB])
	})
}

func TestTargetsThatLoseTheirMarksAreReplacedAndTheResultNamesNewDrift(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	old := c.NodeNames()
	c.Drift()
	r := c.replace("canary: {approval: true}\nbudget: {maxDisrupted: 2}")
	canary := r.paused(status.ApprovalRequired)

	for _, name := range old[1:] {
		c.EditNode(name, func(n *corev1.Node) { mark.Untarget(n, r.id) })
		c.WaitNode(name, mark.Targeted)
	}
	c.Drift()
	r.approve(canary)

	result := r.ends(status.Completed)
	c.requireReplaced(old)
	require.Len(t, result.Warnings, 1)
	assert.Contains(t, result.Warnings[0], "1 node drifted while the rollout ran")
}

func TestAScaleDownWhoseTargetTheGroupReplacesInMidDrainChoosesAgain(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 1})
	node := c.NodeNames()[0]
	c.stickInMidDrain(node)
	c.UpdateGroup("web", func(g *cloud.Group) { g.Size = 2 })
	c.WaitNodes(2)
	c.DeployOn(c.NodeNames()[1], workload.Deployment("busier", 3))
	r := c.shrink("to: 1\npauseAfter: 1s")
	r.paused(status.PodsTerminating)

	c.Referee.AllowTermination(node)
	require.NoError(t, c.Cloud.Terminate(c.Instance(node).ID, false))

	r.ends(status.Completed)
	c.requireSize(1)
}

func TestTimeSpentPausedOrFrozenDoesNotCountAgainstANewNode(t *testing.T) {
	for name, tt := range map[string]struct {
		strategy string
		stop, on []string
	}{
		"a replacement under a pause": {"ReplaceThenTerminate", []string{"pause", "web"}, []string{"resume", "web"}},
		"a refill under a freeze":     {"TerminateOnly", []string{"freeze"}, []string{"unfreeze"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, labtest.Options{Nodes: 2, Boot: 20 * time.Second})
			c.Drift()
			r := c.replace("nodes: [%s]\nstrategy: %s\nreadyTimeout: 12s\npauseAfter: 1s", c.NodeNames()[0], tt.strategy)
			r.pause(status.ReplacementNotReady)

			c.Tidegate(tt.stop...).OK()
			stopped := time.Now()
			c.Eventually(func(t *assert.CollectT) { assert.Greater(t, time.Since(stopped), 13*time.Second) })
			c.Tidegate(tt.on...).OK()

			assert.Zero(t, r.ends(status.Completed).Progress.Failed)
		})
	}
}

func TestAnIDThatIsTooLongFailsBeforeAnyChange(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 1})
	c.Drift()

	_, err := c.start(strings.Repeat("x", 995), "ReplaceNodes", "pools: [asg/web]").result()

	require.ErrorContains(t, err, "the workflow ID has 995 bytes and may have 200")
	c.requireCounts(0, 0)
	c.RequireClean()
}

func TestATargetWhoseNodeIsDeletedIsWaitedForUntilItsMachineIsSkipped(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	node := c.NodeNames()[1]
	machine := c.Instance(node).ID
	c.Drift()
	r := c.replace("canary: {approval: true}\npauseAfter: 1s")
	canary := r.paused(status.ApprovalRequired)

	c.Kubectl("delete", "node", node).OK()

	assert.Contains(t, r.paused(status.TerminationStalled).Objects, "instance/"+machine)
	c.Tidegate("skip", r.id, machine).OK()
	r.approve(canary)
	assert.Equal(t, status.Progress{Total: 2, Done: 1, Skipped: 1}, r.ends(status.Partial).Progress)
}
