package test_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/proc"
	"github.com/tidegate/tidegate/lab/workload"
)

func (c *cluster) evacuate(zone, more string) *rollout {
	c.t.Helper()
	return c.start("leave-"+zone, "EvacuateZone", "zone: "+zone+"\n"+more)
}

func (r *rollout) fenced() status.Status {
	r.c.t.Helper()
	return r.until("Fenced", func(s status.Status) bool { return s.Phase == status.Fenced })
}

func (r *rollout) restore() {
	r.c.t.Helper()
	r.send(status.SignalRestore, "")
	r.ends(status.Completed)
}

// servingZones counts a workload's ready pods by zone.
func (c *cluster) servingZones(app string) map[string]int {
	zones := map[string]int{}
	for _, pod := range c.Pods(app) {
		if kubelet.PodReady(&pod) && pod.DeletionTimestamp == nil {
			zones[zoneOf(c.Node(pod.Spec.NodeName))]++
		}
	}
	return zones
}

func fencedOff(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == "tidegate.dev/fence" })
}

func TestAnEvacuationAddsCapacityMovesWhatCanMoveAndRestores(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 9, NodeCPU: 2})
	old := c.NodeNames()
	c.DeployOn(old[8], workload.StatefulSet("db", 1, workload.CPU("1500m")))
	c.Deploy(workload.Deployment("web", 8, workload.CPU("1500m")), workload.MaxUnavailable("web", "1"))
	db := c.Pods("db")[0]
	r := c.evacuate(cloud.ZoneID(lab.ZoneC), "budget: {maxDisrupted: 2}")

	s := r.fenced()
	assert.Equal(t, map[string]int{lab.ZoneA: 4, lab.ZoneB: 4}, c.servingZones("web"))
	assert.Equal(t, []status.Staying{{Pod: "default/db-0", Node: old[8], Reason: "its volume is in us-east-1c"}}, s.Staying)
	assert.Equal(t, db.UID, c.Pods("db")[0].UID)
	c.requireCounts(2, 0)
	g, _ := c.Cloud.Group("web")
	assert.Equal(t, []string{"AZRebalance"}, g.Suspended)

	// A node that arrives in the zone is fenced too.
	require.NoError(t, c.Cloud.Terminate(c.Instance(old[2]).ID, false))
	c.Eventually(func(t *assert.CollectT) {
		arrived := c.Nodes()[len(c.Nodes())-1]
		assert.True(t, zoneOf(&arrived) == lab.ZoneC && fencedOff(&arrived))
	})

	r.restore()
	c.requireSize(9)
	assert.Equal(t, evenZones, c.Zones())
	c.WaitPods("web", 8, kubelet.PodReady)
}

func TestHardSpreadIsStrandedWithoutRespreadAndBalancedWithIt(t *testing.T) {
	for _, minDomains := range []int32{0, 3} {
		t.Run(fmt.Sprint("minDomains ", minDomains), func(t *testing.T) {
			var ports proc.Ports
			var port proc.Port
			require.NoError(t, ports.Reserve(&port))
			t.Cleanup(ports.Release)
			c := newCluster(t, labtest.Options{Nodes: 3, WorkerEnv: []string{"TIDEGATE_WEBHOOK_ADDRESS=" + port.Address()}})
			c.Deploy(workload.Deployment("web", 9, workload.SpreadZones(), workload.Edit(func(template *corev1.PodTemplateSpec) {
				if minDomains > 0 {
					template.Spec.TopologySpreadConstraints[0].MinDomains = &minDomains
				}
			})), workload.MaxUnavailable("web", "1"))

			assert.Contains(t, c.Tidegate("plan", "evacuate", lab.ZoneC).Exits(2).Stdout, "topologySpreadConstraints")
			r := c.evacuate(lab.ZoneC, "")
			assert.Contains(t, r.paused(status.PodsUnschedulable).Message, "topologySpreadConstraints")
			c.requireCounts(0, 0)
			assert.Zero(t, c.Report().Evictions)
			r.send(status.SignalAbort, "")
			r.ends(status.Aborted)
			c.RequireClean()

			r = c.evacuate(lab.ZoneC, "respread: true")
			assert.Contains(t, r.paused(status.Misconfigured).Message, "webhook")
			c.InstallWebhook(port.Address())
			r.fenced()
			zones := c.servingZones("web")
			assert.ElementsMatch(t, []int{5, 4}, []int{zones[lab.ZoneA], zones[lab.ZoneB]})
			r.restore()
			c.RequireClean()
		})
	}
}

func TestADeadZoneIsEvacuatedWithoutForce(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 9, NodeCPU: 2})
	old := c.NodeNames()
	c.Deploy(workload.Deployment("web", 9, workload.CPU("1500m")))
	c.Cloud.SetOutage(lab.ZoneC, true)
	for _, name := range []string{old[2], old[5], old[8]} {
		c.WaitNode(name, func(n *corev1.Node) bool { return !kubelet.NodeReady(n) })
	}
	r := c.evacuate(lab.ZoneC, "budget: {maxDisrupted: 10%}")

	assert.Equal(t, 3, r.fenced().Progress.Done)
	c.Eventually(func(t *assert.CollectT) {
		zones := c.servingZones("web")
		assert.Equal(t, 9, zones[lab.ZoneA]+zones[lab.ZoneB])
	})
	assert.Len(t, c.Pods("web"), 12, "pods on machines that may be running are left to their kubelets")
	c.requireCounts(3, 0)

	c.Cloud.SetOutage(lab.ZoneC, false)
	r.restore()
	c.requireSize(9)
}

func TestASecondZoneNeedsApprovalAndTheLastIsRefused(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	old := c.NodeNames()
	c.DeployOn(old[2], workload.Deployment("web", 1))
	_, err := c.evacuate("us-east-1z", "").result()
	assert.ErrorContains(t, err, "its zones are us-east-1a, us-east-1b and us-east-1c")

	first := c.evacuate(lab.ZoneC, "mode: Fence")
	first.fenced()
	assert.True(t, fencedOff(c.Node(old[2])))
	second := c.evacuate(lab.ZoneB, "mode: Fence\nfenceFor: 5s")
	p := second.paused(status.ApprovalRequired)
	assert.False(t, fencedOff(c.Node(old[1])))
	second.approve(p)
	second.fenced()

	_, err = c.evacuate(lab.ZoneA, "").result()
	assert.ErrorContains(t, err, "is the last open zone")

	second.ends(status.Completed)
	assert.Zero(t, c.Report().Evictions, "a fence moves nothing")
	first.restore()
	c.RequireClean()
}

func TestDuringAShiftCapacityComesFromTheOtherZonesGroups(t *testing.T) {
	var groups []cloud.Group
	for _, zone := range []string{lab.ZoneA, lab.ZoneB, lab.ZoneC} {
		groups = append(groups, cloud.Group{Name: "web-" + zone, Zones: []string{zone}, Size: 2, Max: 4})
	}
	c := newCluster(t, labtest.Options{Groups: groups, NodeCPU: 2, WorkerEnv: watchShifts})
	c.Deploy(workload.Deployment("web", 6, workload.CPU("1500m")), workload.MaxUnavailable("web", "1"))
	c.Cloud.SetShifts(cloud.Shift{Zone: lab.ZoneC})
	c.Eventually(func(t *assert.CollectT) {
		assert.Len(t, slices.DeleteFunc(c.Nodes(), func(n corev1.Node) bool { return !cordoned(&n) }), 2)
	})
	r := c.evacuate(lab.ZoneC, "budget: {maxDisrupted: 1, maxSurge: 1}\nfenceFor: 1s")

	r.fenced()
	assert.Equal(t, map[string]int{lab.ZoneA: 3, lab.ZoneB: 3}, c.servingZones("web"))
	c.outlast()
	r.fenced() // fenceFor is long past, and the zone is still impaired.

	c.Cloud.SetShifts()
	r.ends(status.Completed)
	c.WaitNodes(6)
	c.RequireClean()
}

func TestPodsLeaveEveryDeadNodeAlthoughAPDBHoldsUpEachDrain(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 6})
	dead := []string{c.NodeNames()[2], c.NodeNames()[5]}
	var budgets []*policyv1.PodDisruptionBudget
	for i, node := range dead {
		guarded := fmt.Sprint("guarded-", i)
		budgets = append(budgets, workload.MinAvailable(guarded, "1"))
		c.DeployOn(node, workload.Deployment(guarded, 2), budgets[i], workload.Deployment(fmt.Sprint("solo-", i), 1))
	}
	c.Cloud.SetOutage(lab.ZoneC, true)
	for i := range dead {
		c.WaitPods(fmt.Sprint("solo-", i), 1, func(pod *corev1.Pod) bool { return !kubelet.PodReady(pod) })
	}

	r := c.evacuate(lab.ZoneC, "budget: {maxDisrupted: 1}\npauseAfter: 1s")

	c.Eventually(func(t *assert.CollectT) {
		assert.NotEmpty(t, c.servingZones("solo-0"))
		assert.NotEmpty(t, c.servingZones("solo-1"))
	})
	r.paused(status.PDBBlocked)

	for _, pdb := range budgets {
		c.Kubectl("delete", "pdb", pdb.Name).OK()
	}
	assert.Equal(t, 2, r.fenced().Progress.Done)
	c.requireCounts(0, 0)
	c.Cloud.SetOutage(lab.ZoneC, false)
	r.restore()
}
