package nodes

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/status"
)

func (s *scene) buildAs(id, text string) *Plan {
	p, err := s.facts().BuildAs(id, s.job(text))
	require.NoError(s.t, err)
	return p
}

func TestAPlanDoesNotTakeItsOwnRolloutForARival(t *testing.T) {
	s := newScene(t, 3)
	r := s.open("web", replaceSpec(""))
	s.admit(r)
	require.Len(t, r.Holds, 1)
	before := s.ledger.Clone()

	own := s.buildAs("web", replaceSpec(""))
	assert.Equal(t, "web", own.AttachesTo)
	assert.Len(t, own.Nodes, 3)
	assert.Empty(t, own.Blockers)
	assert.Empty(t, own.Warnings)
	assert.Equal(t, before, s.ledger)

	rival := s.buildAs("other", replaceSpec(""))
	assert.Empty(t, rival.AttachesTo)
	assert.Contains(t, rival.Warnings, Remark{"node/" + r.Holds[0].Node, "another rollout holds it"})
}

func TestAPlanSaysHowTheRolloutWithItsIDDiffers(t *testing.T) {
	s := newScene(t, 3)
	named := replaceSpec("select: All\nnodes: [n0, n1]\n")
	s.admit(s.open("web", named))
	assert.Equal(t, "web", s.buildAs("web", named).AttachesTo)

	resumed := s.buildAs("web", named+"budget: {maxSurge: 2}")
	assert.Equal(t, "web", resumed.AttachesTo)
	assert.Contains(t, resumed.Warnings[0].Message, "another budget")

	for _, other := range []string{"select: All\nnodes: [n0, n2]", "select: All\nnodes: [n0, n1, n2]", "nodes: [n0, n1]"} {
		p := s.buildAs("web", replaceSpec(other))
		assert.Empty(t, p.AttachesTo, other)
		assert.Contains(t, p.Warnings, IDTaken("web"), other)
	}
}

func TestThePlanOfAnOpenRolloutLeavesOutTheStagesThatItHasPassed(t *testing.T) {
	s := newScene(t, 6)
	staged := replaceSpec("canary: [{nodes: 1, approval: true}, {nodes: 3, approval: true}]")
	r := s.open("web", staged)
	s.leave("n0")
	r.Tally.Done = 1
	r.PassStage()

	p := s.buildAs("web", staged)
	assert.Len(t, filter(p.Nodes, func(n Node) bool { return n.Canary }), 2)
	require.Len(t, p.Blockers, 1)
	assert.Equal(t, status.ApprovalRequired, p.Blockers[0].Reason)
	assert.Contains(t, p.Blockers[0].Message, "the other 3 wait")
}

func TestThePlanOfAnOpenEvacuationIsNoError(t *testing.T) {
	s := newScene(t, 6)
	r := s.evacuate("")
	s.admit(r)
	const same = "kind: EvacuateZone\nzone: c"

	p := s.buildAs(r.ID, same)
	assert.Equal(t, r.ID, p.AttachesTo)
	assert.Len(t, p.Nodes, 2)
	assert.Empty(t, p.Blockers)

	r.Restore()
	assert.Empty(t, s.buildAs(r.ID, same).Nodes)
}
