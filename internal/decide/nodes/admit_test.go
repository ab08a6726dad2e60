package nodes

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

func TestAdmissionTakesDeadNodesFirstAndThenTheZonesInTurn(t *testing.T) {
	s := newScene(t, 9)
	s.edit("n7", snaptest.Unreachable)
	r := s.open("r", replaceSpec("budget: {maxDisrupted: 4}"))

	admission := s.facts().Admit(r)

	assert.Equal(t, []string{"n7", "n0", "n1", "n2"}, heldNodes(r))
	assert.Equal(t, 5, admission.Pending)
	assert.Empty(t, admission.Blockers, "a budget that the rollout's own work fills is no pause")
}

func TestASlotThatFreesGoesToTheZoneWithTheFewestNodesInFlight(t *testing.T) {
	s := newScene(t, 9)
	r := s.open("r", replaceSpec("budget: {maxDisrupted: 3}"))
	s.facts().Admit(r)
	s.leave("n2")
	r.Release(r.Holds[2], s.now)

	s.facts().Admit(r)

	assert.Equal(t, []string{"n0", "n1", "n5"}, heldNodes(r))
}

func TestReplacementsBootEarlyOnlyAsFarAsMaxSurgeExceedsMaxDisrupted(t *testing.T) {
	for _, tt := range []struct {
		budget, policy string
		holds          int
	}{
		{"{maxDisrupted: 2}", "", 2},
		{"{maxDisrupted: 2, maxSurge: 4}", "", 4},
		{"{maxDisrupted: 2, maxSurge: 1}", "", 1},
		{"{maxDisrupted: 6}", "budgets: [{name: all, maxDisrupted: 1}]", 1},
		{"{maxDisrupted: 2, maxSurge: 4}", "budgets: [{name: all, maxDisrupted: 0}]", 0},
		{"{maxDisrupted: 6, maxZones: 1}", "", 3},
	} {
		s := newScene(t, 9)
		s.setPolicy(tt.policy)
		r := s.open("r", replaceSpec("budget: "+tt.budget))
		s.facts().Admit(r)
		assert.Len(t, r.Holds, tt.holds, "%+v", tt)
	}
}

func TestNothingIsLaunchedWhileOthersUseTheWholeBudget(t *testing.T) {
	s := newScene(t, 9)
	s.edit("n8", snaptest.Cordoned)
	r := s.open("r", replaceSpec("nodes: [n0]"))

	b := requireOne(t, s.facts().Admit(r).Blockers, status.BudgetExhausted)

	assert.Equal(t, "the rollout's budget allows 1 of 9 nodes to be disrupted (maxDisrupted: 10%), and n8 is cordoned", b.Message)
	assert.Empty(t, r.Holds)
}

func TestANodeWhosePDBIsUsedUpGoesAfterTheOthers(t *testing.T) {
	s := newScene(t, 3)
	pods := s.Deployment("web", []string{"n0", "n2"})
	snaptest.Edit(s.Builder, pods[1], snaptest.Unready)
	s.PDB("web", "app=web", snaptest.MaxUnavailable("1"))
	r := s.open("r", replaceSpec(""))

	s.facts().Admit(r)

	assert.Equal(t, []string{"n1"}, heldNodes(r))
}

func TestANodeThatCannotMoveIsNotShownWhileABudgetStopsTheOthers(t *testing.T) {
	for _, node := range []string{"n0", "n2"} {
		s := newScene(t, 3)
		s.Deployment("pg", []string{node})
		s.PDB("pg", "app=pg", snaptest.MinAvailable("1"))
		requireOne(t, s.facts().Admit(s.open("r", replaceSpec("budget: {maxSurge: 0}"))).Blockers, status.SurgeLimit)
	}
}

func TestApproveStartsOnABlockedNodeAndOnNoOther(t *testing.T) {
	s := newScene(t, 2)
	s.Deployment("job", []string{"n0", "n1"}, snaptest.Annotations("karpenter.sh/do-not-disrupt=true"))
	r := s.open("r", replaceSpec("budget: {maxDisrupted: 2}"))

	r.Consents = []string{s.facts().Admit(r).Blockers[1].Consent}
	requireOne(t, s.facts().Admit(r).Blockers, status.DoNotDisrupt)

	assert.Equal(t, []string{"n1"}, heldNodes(r))
	s.ledger.GrantSlot(r.Holds[0])
	assert.Empty(t, s.next(r, r.Holds[0]).Evict, "the pod itself stays protected")
}

func TestABlockedHoldHandsItsReplacementToANodeOfItsZone(t *testing.T) {
	s := newScene(t, 4)
	r := s.open("r", replaceSpec("nodes: [n0, n3]"))
	s.facts().Admit(r)
	first := r.Holds[0]
	s.join("spare", "a", "")
	first.State, first.Replacement.ID = ledger.Launched, "spare"
	s.Deployment("pg", []string{"n0"})
	s.PDB("pg", "app=pg", snaptest.MinAvailable("1"))

	s.facts().Admit(r)

	assert.Equal(t, ledger.Requeued, first.Revoked)
	assert.Empty(t, first.Replacement.ID)
	assert.Equal(t, "spare", r.HoldOn("n3").Replacement.ID)
}
