package referee_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/referee"
	"github.com/tidegate/tidegate/lab/workload"
)

func TestOnlyDrainedNodesAreTerminated(t *testing.T) {
	group := lab.WebGroup(7, 0)
	group.Zones = []string{lab.ZoneA}
	a := newActor(t, labtest.Options{Groups: []cloud.Group{group}})
	drained, stopped, rivals, uncordoned, occupied, attached := a.nodes[0], a.nodes[1], a.nodes[2], a.nodes[3], a.nodes[4], a.nodes[5]
	a.Deploy(workload.DaemonSet("agent"))
	a.DeployOn(drained, workload.Pod("tolerated"))
	a.DeployOn(occupied, workload.Pod("app"))
	a.DeployOn(attached, workload.StatefulSet("db", 1))

	a.DeployOn(drained, workload.Deployment("returning", 2))
	a.Referee.Approve("PodsReturning", "deployment/default/returning")
	a.Referee.AllowLeftBehind("default/tolerated")
	a.Referee.AllowEviction("default/tolerated")
	a.cordon(drained)
	a.terminate(drained, true)
	require.NoError(t, a.Cloud.SetState(a.Instance(stopped).ID, cloud.Stopped))
	a.terminate(stopped, true)
	a.Referee.AllowTermination(rivals)
	a.terminate(rivals, true)
	a.SpoilLaunches(lab.ImageNeverJoins)
	absent := a.launch(lab.ZoneA)
	a.Eventually(func(t *assert.CollectT) { assert.Equal(t, cloud.Running, a.Instance(absent).State) })
	a.terminate(absent, true)
	a.lawful()

	a.terminate(uncordoned, true)
	assert.Equal(t, uncordoned+" was terminated while it was not cordoned", a.broke(referee.UnsafeTermination)[0].Message)

	a.cordon(occupied)
	a.terminate(occupied, true)
	assert.Equal(t, occupied+" was terminated while it held pod default/app", a.broke(referee.UnsafeTermination, referee.WorkLost)[0].Message)

	a.Volumes.SetDetachDelay(time.Hour)
	a.cordon(attached)
	require.NoError(t, a.evict("db-0"))
	a.WaitPods("db", 1, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != attached })
	a.terminate(attached, true)
	assert.Regexp(t, `terminated while volume pvc-\S+ was attached$`, a.broke(referee.UnsafeTermination)[0].Message)
}

func TestAnInstanceIsDecrementedOnce(t *testing.T) {
	group := lab.WebGroup(3, 0)
	group.TerminationHook = true
	a := newActor(t, labtest.Options{Groups: []cloud.Group{group}})
	a.Referee.AllowTermination(a.nodes[1:]...) // the second decrement makes the group pick one
	a.cordon(a.nodes[0])
	a.terminate(a.nodes[0], true)
	a.terminate(a.nodes[0], false)
	a.lawful()
	a.terminate(a.nodes[0], true)
	a.broke(referee.DoubleDecrement)
}

func TestTheCloudMustNotChooseVictims(t *testing.T) {
	a := newActor(t, labtest.Options{Nodes: 6, Cloud: cloud.Config{RebalanceAfter: time.Millisecond}})
	// Emptying a zone has AZRebalance move one node there.
	empty := func(zone string) {
		t.Helper()
		a.UpdateGroup(lab.DefaultGroup, func(g *cloud.Group) { g.Suspended = []string{"AZRebalance"} })
		for _, instance := range a.Cloud.Instances() {
			if instance.Zone == zone && instance.State == cloud.Running {
				require.NoError(t, a.Cloud.Terminate(instance.ID, true))
			}
		}
		refills := a.Report().Refills
		a.UpdateGroup(lab.DefaultGroup, func(g *cloud.Group) { g.Suspended = nil })
		a.Eventually(func(t *assert.CollectT) { assert.Equal(t, refills+1, a.Report().Refills) })
		group, _ := a.Cloud.Group(lab.DefaultGroup)
		a.waitInstances(group.Size)
		a.WaitNode(lab.NodeName(a.Cloud.Instances()[group.Size-1]), kubelet.NodeReady)
		a.WaitNodes(group.Size)
	}
	empty(lab.ZoneC)
	a.lawful() // no rollout is under way
	assert.Equal(t, 1, a.Report().Rebalances)

	for _, node := range a.NodeNames() {
		a.edit(node, func(n *corev1.Node) { n.Labels["tidegate.dev/target"] = "x" })
	}
	a.lawful()
	empty(lab.ZoneC)
	assert.Contains(t, a.broke(referee.CloudChoseVictim)[0].Message, "AZRebalance")

	a.resize(2)
	a.waitInstances(2)
	assert.Contains(t, a.broke(referee.CloudChoseVictim)[0].Message, "desired capacity was lowered")
}
