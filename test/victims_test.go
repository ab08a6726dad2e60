package test_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/labtest"
)

// stuckInSurge starts to replace one of three nodes, and returns once the group has four and the drain is stuck.
func stuckInSurge(t *testing.T) (c *cluster, r *rollout, unstick func()) {
	c = newCluster(t, labtest.Options{Nodes: 3})
	node := c.NodeNames()[0]
	unstick = c.stickInMidDrain(node)
	c.Drift()
	r = c.replace("pauseAfter: 1s\nnodes: [%s]", node)
	r.paused(status.PodsTerminating)
	return c, r, unstick
}

func (c *cluster) setDesired(size int) {
	c.t.Helper()
	require.NoError(c.t, c.Cloud.Update("web", func(g *cloud.Group) { g.Size = size }))
}

func (c *cluster) webGroup() cloud.Group {
	g, _ := c.Cloud.Group("web")
	return g
}

func (c *cluster) awaitDesired(size int) {
	c.t.Helper()
	c.Eventually(func(t *assert.CollectT) { assert.Equal(t, size, c.webGroup().Size) })
}

func TestALoweredSizeIsRepairedOnceAndThenPauses(t *testing.T) {
	c, r, unstick := stuckInSurge(t)

	c.setDesired(3)
	c.awaitDesired(4)
	c.outlast()
	c.setDesired(3)
	unstick()

	p := r.paused(status.CompetingController)
	assert.Contains(t, p.Message, "to 3 while it has 4 machines; tidegate has put it back once already")
	assert.Len(t, c.Cloud.Instances(), 4)
	r.send(status.SignalResume, "")
	r.ends(status.Completed)
	c.requireSize(3)
}

func TestASizeBelowTheStartPausesAndAnAbortLeavesTheGroupProtected(t *testing.T) {
	c, r, unstick := stuckInSurge(t)

	c.setDesired(2)
	unstick()

	assert.Contains(t, r.paused(status.CompetingController).Message, "to 2 while it has 4 machines; that is below the 3")
	r.send(status.SignalAbort, "")
	warnings := r.ends(status.Aborted).Warnings
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "--desired-capacity 3")
	c.WaitNodes(3)
	assert.Equal(t, 2, c.webGroup().Size, "the replacement went without a decrement")

	c.setDesired(3)
	c.Tidegate("cleanup", r.id).OK()
	c.requireSize(3)
}

func TestAScaleUpInMidSurgeStays(t *testing.T) {
	c, r, unstick := stuckInSurge(t)

	c.Referee.Expect("web", func(g *cloud.Group) { g.Size = 5 })
	c.setDesired(6)
	c.WaitNodes(6)
	unstick()

	r.ends(status.Completed)
	c.requireSize(5)
}

func TestAWorkerThatMayNotProtectInstancesLaunchesNothing(t *testing.T) {
	for _, action := range []string{"UpdateAutoScalingGroup", "SetInstanceProtection"} {
		t.Run(action, func(t *testing.T) {
			c := newCluster(t, labtest.Options{Nodes: 3})
			require.NoError(t, c.Cloud.Inject(cloud.Denied, action, cloud.Always))
			c.Drift()
			r := c.replace("")

			assert.Contains(t, r.paused(status.Misconfigured).Message, "autoscaling:"+action)
			c.requireCounts(0, 0)
			r.send(status.SignalAbort, "")
			r.ends(status.Aborted)
			c.RequireClean()
		})
	}
}

func TestRebalancingStaysSuspendedUntilARolloutEndsOnEvenZones(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 6})
	n := c.NodeNames()

	warnings := c.start("uneven", "ScaleDownNodes", "pools: [asg/web]\nnodes: "+yamlList([]string{n[0], n[3]})).ends(status.Completed).Warnings

	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "0 in us-east-1a; 2 in us-east-1b")
	assert.Equal(t, []string{"AZRebalance"}, c.webGroup().Suspended)
	assert.Contains(t, c.Tidegate("doctor").Stdout, "aws autoscaling resume-processes")

	assert.Empty(t, c.start("even", "ScaleDownNodes", "pools: [asg/web]\nnodes: "+yamlList(n[1:3])).ends(status.Completed).Warnings)
	assert.Empty(t, c.webGroup().Suspended)
	c.requireSize(2)
}

func TestRebalancingIsNotResumedInAZonalShift(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	c.Drift()
	// With no kept node, the abort has no replacement to remove, which would wait for the shift's end.
	r := c.replace("strategy: TerminateOnly\ncanary: {nodes: 1, approval: true}")
	r.paused(status.ApprovalRequired)

	c.Cloud.SetShifts(cloud.Shift{Zone: lab.ZoneC})
	r.pause(status.ZoneImpaired)
	r.send(status.SignalAbort, "")

	warnings := r.ends(status.Aborted).Warnings
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "a zonal shift away from us-east-1c is active")
	assert.Equal(t, []string{"AZRebalance"}, c.webGroup().Suspended)
}

func TestARolloutFromBeforeProtectionIsProtectedAndFinished(t *testing.T) {
	c, r, unstick := stuckInSurge(t)
	c.Workers[0].Kill()
	c.rewindToFormat1()

	c.StartWorker()
	c.Eventually(func(t *assert.CollectT) {
		for _, i := range c.Cloud.Instances() {
			assert.True(t, i.Protected)
		}
	})
	c.setDesired(3)
	unstick()

	r.ends(status.Completed)
	c.requireCounts(1, 1)
	c.requireSize(3)
}

// rewindToFormat1 leaves the ledger and the group as a worker that knew no protection would have.
func (c *cluster) rewindToFormat1() {
	c.t.Helper()
	require.NoError(c.t, c.Cloud.Update("web", func(g *cloud.Group) {
		g.ProtectNew = false
		delete(g.Tags, "tidegate.dev/protected")
	}))
	for _, i := range c.Cloud.Instances() {
		require.NoError(c.t, c.Cloud.SetProtected(i.ID, false))
	}

	configMaps := c.Kube.CoreV1().ConfigMaps("tidegate")
	object, err := configMaps.Get(c.Context(), "tidegate-ledger", metav1.GetOptions{})
	require.NoError(c.t, err)
	var ledger map[string]any
	require.NoError(c.t, json.Unmarshal([]byte(object.Data["ledger.json"]), &ledger))
	ledger["version"] = 1
	record := ledger["rollouts"].([]any)[0].(map[string]any)
	record["guards"] = []map[string]string{{"pool": "asg/web", "hazard": "AZRebalance"}}
	delete(record, "work")
	data, err := json.Marshal(ledger)
	require.NoError(c.t, err)
	object.Data["ledger.json"] = string(data)
	_, err = configMaps.Update(c.Context(), object, metav1.UpdateOptions{})
	require.NoError(c.t, err)
}

func TestAGroupThatChoosesItsZonesEndsEven(t *testing.T) {
	c := newCluster(t, labtest.Options{Groups: group(3, func(g *cloud.Group) { g.LaunchConfiguration = "web-1" })})
	last := c.NodeNames()[2]
	c.limit(1, 1)
	c.Drift()

	// The zones tie, so the group launches in the first, and the node to replace is in the last.
	s := c.replace("nodes: [%s]", last).ends(status.Completed)

	assert.Equal(t, status.Progress{Total: 1, Done: 1}, s.Progress)
	c.requireSize(3)
	assert.Equal(t, map[string]int{lab.ZoneA: 1, lab.ZoneB: 1, lab.ZoneC: 1}, c.Zones())
	assert.Empty(t, c.webGroup().Suspended)
}
