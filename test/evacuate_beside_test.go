package test_test

import (
	"slices"
	"testing"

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

func TestAnEvacuationGetsTheSlotOfADrainThatWaitsForAMemberInItsZone(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	inA, inC := c.NodeNames()[0], c.NodeNames()[2]
	c.DeployOn(inC, workload.Deployment("web", 2))
	c.Deploy(workload.StatefulSet("db", 3, workload.Parallel(), workload.SpreadZones()), workload.MaxUnavailable("db", "1"))

	// The member in zone C restarts, and a taint keeps it Pending until the fence does.
	c.Kubectl("taint", "node", inC, "busy:NoSchedule").OK()
	c.Kubectl("delete", "pod", "--selector=app=db", "--field-selector=spec.nodeName="+inC, "--wait=false").OK()
	c.Eventually(func(t *assert.CollectT) {
		assert.True(t, slices.ContainsFunc(c.Pods("db"), func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" }))
	})
	c.Drift()
	roll := c.replace("nodes: [%s]\npauseAfter: 1s", inA)
	roll.paused(status.PDBBlocked)
	c.WaitNode(inA, cordoned)

	evacuation := c.evacuate(lab.ZoneC, "budget: {maxDisrupted: 1}")

	evacuation.fenced()
	assert.Zero(t, c.servingZones("web")[lab.ZoneC])
	require.False(t, cordoned(c.Node(inA)))
	assert.Contains(t, roll.paused(status.PDBBlocked).Message, "is fenced by the evacuation leave-us-east-1c")

	c.Kubectl("taint", "node", inC, "busy-").OK()
	evacuation.restore()
	roll.ends(status.Completed)
	c.requireSize(3)
	assert.NotContains(t, c.NodeNames(), inA)
	c.WaitPods("db", 3, kubelet.PodReady)
}

func TestAnAddedNodeThatDriftsInMidDrainIsReplacedAndARestoreRemovesItsReplacement(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3, NodeCPU: 2})
	old := c.NodeNames()
	c.Deploy(workload.Deployment("web", 3, workload.CPU("1500m")))
	unstick := c.stickInMidDrain(old[2])
	c.Drift()
	evacuation := c.evacuate(lab.ZoneC, "")
	c.WaitNodes(4)
	added := c.NodeNames()[3]

	c.UpdateGroup(lab.DefaultGroup, func(g *cloud.Group) { g.Version = "1" })
	repair := c.replace("pauseAfter: 1s")
	assert.Contains(t, repair.paused(status.CompetingController).Message, "the rollout leave-us-east-1c has launched the node")
	assert.False(t, mark.Targeted(c.Node(added)), "the evacuation still has to move pods there")

	unstick()
	evacuation.fenced()
	repair.ends(status.Completed)
	assert.NotContains(t, c.NodeNames(), added)

	evacuation.restore()
	c.requireSize(3)
	assert.Equal(t, old, c.NodeNames())
}

func TestAnEvacuationLaunchesForPodsThatHaveLostTheirRoomBesideAStuckDrain(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3, NodeCPU: 2})
	inA, inC := c.NodeNames()[0], c.NodeNames()[2]
	c.DeployOn(inC, workload.Deployment("web", 2, workload.CPU("700m")), workload.MinAvailable("web", "1"))
	unstick := c.stickInMidDrain(inA)
	c.Drift()
	roll := c.replace("nodes: [%s]", inA)
	roll.reach(status.Draining)
	c.Cloud.SetOutage(lab.ZoneC, true)
	c.WaitPods("web", 2, func(pod *corev1.Pod) bool { return !kubelet.PodReady(pod) })
	evacuation := c.evacuate(lab.ZoneC, "pauseAfter: 1s")
	evacuation.paused(status.PDBBlocked)

	c.Deploy(workload.Deployment("filler", 2, workload.CPU("1500m")))
	c.Kubectl("delete", "pdb", "web").OK()

	evacuation.fenced()
	c.Eventually(func(t *assert.CollectT) {
		zones := c.servingZones("web")
		assert.Equal(t, 2, zones[lab.ZoneA]+zones[lab.ZoneB])
	})
	c.requireCounts(2, 0)

	c.Cloud.SetOutage(lab.ZoneC, false)
	unstick()
	evacuation.restore()
	roll.ends(status.Completed)
}
