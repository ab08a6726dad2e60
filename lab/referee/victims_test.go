package referee_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/referee"
)

// suspend suspends AZRebalance as tidegate does, or resumes it.
func (a *actor) suspend(on bool) {
	a.t.Helper()
	require.NoError(a.t, a.Cloud.Update(lab.DefaultGroup, func(g *cloud.Group) {
		g.Suspended, g.Tags = nil, nil
		if on {
			g.Suspended, g.Tags = []string{"AZRebalance"}, map[string]cloud.Tag{"tidegate.dev/suspended": {Value: "AZRebalance"}}
		}
	}))
}

func TestAGroupIsNotLeftToRebalance(t *testing.T) {
	a := newActor(t, labtest.Options{Nodes: 6, Cloud: cloud.Config{RebalanceAfter: time.Millisecond}})
	a.suspend(true)
	assert.Equal(t, []string{"group web has [AZRebalance] suspended, and had []", "group web has the tag tidegate.dev/suspended"}, a.Leftovers())
	a.Cloud.SetShifts(cloud.Shift{Zone: lab.ZoneA})
	a.RequireClean()
	a.Cloud.SetShifts()

	for _, node := range a.nodes {
		if a.Instance(node).Zone == lab.ZoneC {
			a.cordon(node)
			a.terminate(node, true)
		}
	}
	a.WaitNodes(4)
	a.RequireClean()
	a.lawful()

	a.suspend(false)
	assert.Contains(t, a.caught(referee.CloudChoseVictim), "after a rollout had left its zones uneven")
}

func TestAScaleInIsABreachOnlyIfARolloutLeftItDue(t *testing.T) {
	a := newActor(t, labtest.Options{})
	mark := func(node string) { a.edit(node, func(n *corev1.Node) { n.Labels["tidegate.dev/target"] = "x" }) }
	unmark := func(node string) {
		a.edit(node, func(n *corev1.Node) { delete(n.Labels, "tidegate.dev/target") })
		a.lawful()
	}
	mark(a.nodes[0])
	unmark(a.nodes[0])
	a.resize(2)
	a.WaitNodes(2)
	a.lawful()

	node := a.NodeNames()[0]
	mark(node)
	a.UpdateGroup(lab.DefaultGroup, func(g *cloud.Group) { g.Suspended, g.Size = []string{"Terminate"}, 1 })
	unmark(node)
	a.UpdateGroup(lab.DefaultGroup, func(g *cloud.Group) { g.Suspended = nil })
	assert.Contains(t, a.caught(referee.CloudChoseVictim), "desired capacity was lowered")
}
