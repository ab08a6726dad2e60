package nodes

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

func (s *scene) boot(name, zone string) {
	s.pool.Machines = append(s.pool.Machines, pool.Machine{ID: name, ProviderID: "aws:///" + zone + "/i-" + name, Zone: zone, Phase: pool.Starting})
}

// shrinkToTheEnd runs a scale-down until it starts nothing more.
func (s *scene) shrinkToTheEnd(r *ledger.Rollout) Admission {
	for {
		admission := s.admit(r)
		if len(r.Holds) == 0 {
			return admission
		}
		s.finish(r)
	}
}

func zoneCounts(state *pool.State) map[string]int {
	counts := map[string]int{}
	for _, m := range state.Machines {
		counts[m.Zone]++
	}
	return counts
}

const shrinkTo6 = "kind: ScaleDownNodes\npools: [asg/web]\nto: 6\nbudget: {maxDisrupted: 2}"

func TestAScaleDownEndsEvenAtItsSizeWhateverHappensToThePool(t *testing.T) {
	for name, tt := range map[string]struct{ before, meanwhile func(*scene) }{
		"a machine is booting at the start": {before: func(s *scene) { s.boot("late", "b") }},
		"a place is unfilled at the start": {
			before:    func(s *scene) { s.pool.Unfilled = 1 },
			meanwhile: func(s *scene) { s.pool.Unfilled = 0; s.join("late", "a", "") },
		},
		"the pool replaces a target":     {meanwhile: func(s *scene) { s.leave("n2"); s.join("substitute", "c", "") }},
		"someone adds a node":            {meanwhile: func(s *scene) { s.join("extra", "c", "") }},
		"someone removes another's node": {meanwhile: func(s *scene) { s.leave("n8") }},
	} {
		s := newScene(t, 9)
		if tt.before != nil {
			tt.before(s)
		}
		r := s.open("r", shrinkTo6)
		s.admit(r)
		if tt.meanwhile != nil {
			tt.meanwhile(s)
		}

		assert.Zero(t, s.shrinkToTheEnd(r).Pending, name)
		assert.Equal(t, map[string]int{"a": 2, "b": 2, "c": 2}, zoneCounts(s.pool), name)
		assert.Zero(t, r.Tally.Skipped, name)
	}
}

func TestAScaleDownNeitherCountsNorChoosesWhatARestoreWillRemove(t *testing.T) {
	s := newScene(t, 9)
	s.Deployment("busy", []string{"n0", "n1", "n2", "n3", "n4", "n5", "n6", "n7", "n8"})
	evacuation := s.open("leave", "kind: EvacuateZone\nzone: c")
	s.replacing(evacuation, "n2")
	s.join("added", "a", "")
	evacuation.Fence.Added = []ledger.Machine{{Pool: web, ID: "added"}}
	f, job := s.facts(), s.job(shrinkTo6)

	targets, err := f.Targets(f.NewRollout(ledger.Key{ID: "r"}, job), job)

	require.NoError(t, err)
	assert.Len(t, targets, 3)
	assert.NotContains(t, targets, s.Cluster.Node("added"))
	assert.NotContains(t, targets, s.Cluster.Node("new"))

	evacuation.Abort()
	surplus, _ := f.surplus(f.NewRollout(ledger.Key{ID: "r"}, job))
	assert.Equal(t, 4, surplus, "an abort keeps the node that was added for finished work")
}

func TestAScaleDownThatWouldNotFitLeavesAnEvacuationsNodesOutOfItsSizes(t *testing.T) {
	s := newScene(t, 2)
	s.join("added", "a", "")
	s.Deployment("big", []string{"n0", "n1", "added"}, snaptest.Requests("cpu=3"))
	s.open("leave", "kind: EvacuateZone\nzone: b").Fence.Added = []ledger.Machine{{Pool: web, ID: "added"}}

	admission := s.admit(s.open("r", "kind: ScaleDownNodes\npools: [asg/web]\nto: 1"))

	assert.Contains(t, requireOne(t, admission.Blockers, status.PodsUnschedulable).Message, "would not fit on 1 node, and the smallest size that fits is 2")
}

func TestAScaleDownTakesNoOtherNodeInPlaceOfASkippedOne(t *testing.T) {
	s := newScene(t, 9)
	r := s.open("r", shrinkTo6)
	s.admit(r)
	skipped := r.Holds[0]
	skipped.Revoke(ledger.Skipped)
	s.admit(r)
	r.Release(skipped, s.now)

	assert.Zero(t, s.shrinkToTheEnd(r).Pending)
	assert.NotNil(t, s.Cluster.Node(skipped.Node))
	assert.Equal(t, ledger.Tally{Total: 3, Done: 2, Skipped: 1}, r.Tally)
}

func TestAScaleDownWaitsForAMachineThatMustGoAndHasNotJoined(t *testing.T) {
	s := newScene(t, 1)
	s.boot("late", "b")
	s.pool.Floor.Room = 2
	r := s.open("r", "kind: ScaleDownNodes\npools: [asg/web]\nto: 0\nbudget: {maxDisrupted: 2}")

	admission := s.shrinkToTheEnd(r)
	assert.Equal(t, 1, admission.Pending)
	assert.Contains(t, requireOne(t, admission.Blockers, status.TerminationStalled).Message, "have not joined")

	s.Node("late", "b")
	assert.Zero(t, s.shrinkToTheEnd(r).Pending)
	assert.Empty(t, s.pool.Machines)
}

func TestAScaleDownAsksBeforeItFightsOnWithSomethingThatAddsNodes(t *testing.T) {
	s := newScene(t, 7)
	r := s.open("r", shrinkTo6)
	for i := range 5 {
		require.Empty(t, s.admit(r).Blockers)
		s.finish(r)
		s.join(fmt.Sprint("again", i), "a", "")
	}

	r.Consents = []string{requireOne(t, s.admit(r).Blockers, status.CompetingController).Consent}
	assert.Empty(t, r.Holds)
	assert.Zero(t, s.shrinkToTheEnd(r).Pending)
}

func TestAScaleDownKeepsEachPoolEvenAndNotOnlyTheirSum(t *testing.T) {
	s := newScene(t, 12)
	// Taken by cost alone, zone a's two would both come from one pool, which has the empty nodes there.
	s.Deployment("busy", []string{"n1", "n2", "n4", "n5", "n6", "n9"})
	second := &pool.State{Ref: "asg/second", Zones: zones, Machines: s.pool.Machines[6:], Floor: s.pool.Floor}
	s.pool.Machines = s.pool.Machines[:6]
	f, job := s.facts(), s.job("kind: ScaleDownNodes\npools: [asg/web, asg/second]\nto: 6")
	f.Pools[second.Ref], job.Pools = second, job.Spec.Pools

	targets, err := f.Targets(f.NewRollout(ledger.Key{ID: "r"}, job), job)

	require.NoError(t, err)
	require.Len(t, targets, 6)
	for _, state := range []*pool.State{s.pool, second} {
		for _, node := range targets {
			state = state.Without(node.Name)
		}
		left := zoneCounts(state)
		assert.LessOrEqual(t, max(left["a"], left["b"], left["c"])-min(left["a"], left["b"], left["c"]), 1, "%s: %v", state.Ref, left)
	}
}
