package test_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/decide/nodes"
	"github.com/tidegate/tidegate/lab/labtest"
)

func TestNodeFlagsFindTheirPoolAndPlanKnowsItsOwnRollout(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	old := c.NodeNames()
	unstick := c.stickInMidDrain(old[1])
	both := "replace --max-disrupted 2 --node " + old[0] + " --node " + old[1]

	assertErrorLine(t, typeLine(c.Lab, "plan replace --node "+old[0]+"x"), `--node: the cluster has no node "`+old[0]+`x"; did you mean "`+old[0])
	assertErrorLine(t, typeLine(c.Lab, "plan replace --pool asg/web --selector team=none"), `--selector: "team=none" matches no node`)
	assert.Contains(t, typeLine(c.Lab, "__complete plan replace --node=").OK(), old[2]+"\n")
	assert.Contains(t, typeLine(c.Lab, "plan scale-down --node "+old[2]).OK(), "Remove 1 node from asg/web")

	assert.Contains(t, typeLine(c.Lab, "start --yes --timeout 1s "+both).Exits(4).Stderr, "at the timeout, and goes on")
	c.Eventually(func(t *assert.CollectT) { assert.NotContains(t, c.NodeNames(), old[0]) })

	// One of its nodes has gone and the other is in flight, and the same command still finds the rollout.
	noTemporal := "TEMPORAL_ADDRESS=" + labtest.ClosedAddress(t)
	t.Log(typeLine(c.Lab, "plan "+both, noTemporal).Stdout)
	plan := printedJSON[nodes.Plan](t, typeLine(c.Lab, "plan -o json "+both, noTemporal).Exits(0))
	assert.NotEmpty(t, plan.AttachesTo)
	assert.Len(t, plan.Nodes, 1)
	assert.NotContains(t, plan.Warnings, nodes.Remark{Object: "node/" + old[1], Message: "another rollout holds it"})
	assert.Contains(t, typeLine(c.Lab, "start "+both).OK(), "Attached to "+plan.AttachesTo)

	unstick()
	typeLine(c.Lab, "wait "+plan.AttachesTo).OK()
	assert.NotContains(t, c.NodeNames(), old[1], "it is replaced although it has not drifted")
	assert.Contains(t, c.NodeNames(), old[2])
	assert.Len(t, c.NodeNames(), 3)
}
