package test_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

var watchShifts = []string{"TIDEGATE_CLUSTER_ARN=" + cloud.ClusterARN}

func zoneOf(node *corev1.Node) string { return node.Labels[corev1.LabelTopologyZone] }

func TestAShiftInMidRolloutStopsEverythingUntilItEnds(t *testing.T) {
	for name, env := range map[string][]string{"read from AWS": watchShifts, "seen by its taint alone": nil} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, labtest.Options{Nodes: 3, WorkerEnv: env})
			old := c.NodeNames()
			unstick := c.stickInMidDrain(old[0])
			c.Drift()
			r := c.replace("pauseAfter: 1s")
			r.paused(status.PodsTerminating)

			c.Cloud.SetShifts(cloud.Shift{Zone: lab.ZoneA})
			assert.Contains(t, r.paused(status.ZoneImpaired).Objects, "zone/"+lab.ZoneA)
			unstick()
			c.outlast()
			c.requireCounts(1, 0)

			c.Cloud.SetShifts()
			r.ends(status.Completed)
			c.requireCounts(3, 3)
			c.requireReplaced(old)
		})
	}
}

func TestUnderPauseAffectedWorkGoesOnWhereNoPodNeedsTheZone(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3, WorkerEnv: watchShifts})
	old := c.NodeNames()
	// With two pods in zone b and one in c, a pod of b can only come back in a or c, and it cannot run in a.
	c.DeployOn(old[1], workload.Deployment("pair", 2, workload.Edit(func(template *corev1.PodTemplateSpec) {
		template.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
				{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{old[1], old[2]}},
			}}},
		}}}
	})))
	c.setPolicy("zones: {onImpaired: PauseAffected}")
	c.Cloud.SetShifts(cloud.Shift{Zone: lab.ZoneC, Kind: cloud.Autoshift})
	c.WaitNode(old[2], cordoned)
	c.Referee.Immovable(old[1], old[2])
	c.Drift()
	r := c.replace("")

	s := r.until("all that can be done", func(s status.Status) bool { return s.Phase == status.Paused && s.Progress.Done == 1 })
	assert.Contains(t, pauseOf(s, status.ZoneImpaired).Objects, "zone/"+lab.ZoneC)
	assert.Equal(t, old[1], pauseOf(s, status.PodsUnschedulable).Node)
	c.requireCounts(1, 1)

	r.send(status.SignalAbort, "")
	r.ends(status.Aborted)
}

func TestOnlyAShiftInForceOrAnUnreadableOneStopsARollout(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3, WorkerEnv: watchShifts})
	c.Drift()
	require.NoError(t, c.Cloud.Inject(cloud.Failing, "GetManagedResource", cloud.Always))
	r := c.replace("")
	assert.Contains(t, r.paused(status.ZoneImpaired).Message, "cannot be checked")

	c.Cloud.SetShifts(cloud.Shift{Zone: lab.ZoneA, NotApplied: true}, cloud.Shift{Zone: lab.ZoneB, Kind: cloud.PracticeRun})
	require.NoError(t, c.Cloud.Inject(cloud.Failing, "GetManagedResource", 0))
	r.until("the practice run", func(s status.Status) bool {
		p := pauseOf(s, status.ZoneImpaired)
		return len(p.Objects) == 1 && p.Objects[0] == "zone/"+lab.ZoneB
	})
	c.requireCounts(0, 0)
	assert.Zero(t, c.Report().Evictions, "a shift never starts an evacuation")

	c.Cloud.SetShifts(cloud.Shift{Zone: lab.ZoneB, Expires: time.Now().Add(-time.Minute)})
	r.ends(status.Completed)
}
