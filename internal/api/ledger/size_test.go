package ledger_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
)

const web pool.Ref = "asg/web"

var now = time.Unix(1000, 0)

// surging is a pool of two old machines, one of which has its replacement.
func surging() (*ledger.Ledger, *ledger.Hold, *pool.State) {
	old := now.Add(-time.Hour)
	h := &ledger.Hold{Route: ledger.Replace, State: ledger.Cordoned, Machine: ledger.Machine{Pool: web, ID: "a"}, Replacement: ledger.Machine{Pool: web, ID: "new"}, Newest: old}
	state := &pool.State{Ref: web, Asked: now, Size: 3, Ceiling: pool.Bound{Room: 5}, Machines: []pool.Machine{
		{ID: "a", Created: old}, {ID: "b", Created: old}, {ID: "new", Created: now},
	}}
	return &ledger.Ledger{Rollouts: []*ledger.Rollout{{Pools: []pool.Ref{web}, Holds: []*ledger.Hold{h}}}}, h, state
}

func TestJudgeSize(t *testing.T) {
	type scene struct {
		ledger *ledger.Ledger
		hold   *ledger.Hold
		pool   *pool.State
	}
	terminated := func(ago time.Duration) func(scene) {
		return func(s scene) {
			s.hold.State, s.hold.Decremented, s.pool.Machines[0].Phase = ledger.Committed, now.Add(-ago), pool.Terminating
		}
	}
	repaired := func(s scene) { s.ledger.SetRepair(web, ledger.Repair{Done: now.Add(-time.Second)}) }
	for name, tt := range map[string]struct {
		excess int
		change func(scene)
		want   ledger.SizeVerdict
	}{
		"a scale-up":                       {0, func(s scene) { s.pool.Unfilled = 2 }, ledger.SizeRight},
		"lowered under the surge":          {1, func(scene) {}, ledger.SizeRepairable},
		"lowered below the start":          {2, func(scene) {}, ledger.SizeBelowStart},
		"lowered again":                    {1, repaired, ledger.SizeLoweredAgain},
		"lowered again, and resumed":       {1, func(s scene) { repaired(s); s.ledger.AllowRepairs([]pool.Ref{web}) }, ledger.SizeRepairable},
		"a reading from before the repair": {1, func(s scene) { repaired(s); s.pool.Asked = now.Add(-time.Minute) }, ledger.SizeUnsettled},
		"a call under way":                 {1, func(s scene) { s.hold.Calling = now.Add(time.Second) }, ledger.SizeUnsettled},
		"the maximum lowered too":          {1, func(s scene) { s.pool.Ceiling.Room = 0 }, ledger.SizeAboveCeiling},
		"a write just before a decrement":  {1, terminated(time.Second), ledger.SizeRepairable},
		"a write long after a decrement":   {1, terminated(time.Minute), ledger.SizeBelowStart},
		"a launch that is not recorded":    {1, func(s scene) { s.hold.Replacement.ID, s.hold.Order = "", &pool.Order{Blind: true} }, ledger.SizeRepairable},
		"an evacuation's added machine": {1, func(s scene) {
			s.ledger.Rollouts[0].Holds, s.ledger.Rollouts[0].Fence.Added = nil, []ledger.Machine{s.hold.Replacement}
		}, ledger.SizeRepairable},
	} {
		t.Run(name, func(t *testing.T) {
			ledger, h, state := surging()
			state.Excess = tt.excess
			tt.change(scene{ledger, h, state})
			assert.Equal(t, tt.want, ledger.JudgeSize(state, now))
		})
	}
}

func TestAnotherHoldsLaunchIsNoRefill(t *testing.T) {
	stored, h, state := surging()
	other := &ledger.Hold{Route: ledger.Replace, Replacement: ledger.Machine{Pool: web}, Order: &pool.Order{Zone: "b"}, Newest: h.Newest}
	stored.Rollouts[0].Add(other)
	answer := func() [2]bool {
		refilled, known := stored.Refilled(state, h)
		return [2]bool{refilled, known}
	}
	assert.Equal(t, [2]bool{false, true}, answer(), "nothing has arrived")

	state.Machines = append(state.Machines, pool.Machine{ID: "launched", Zone: "b", Created: now})
	assert.Equal(t, [2]bool{false, false}, answer(), "the arrival may be the other hold's")
	refill := &ledger.Hold{Route: ledger.Refill, State: ledger.Committed, Replacement: ledger.Machine{Pool: web}, Newest: h.Newest.Add(-time.Second), Known: []string{"a", "b"}}
	both := &ledger.Ledger{Rollouts: []*ledger.Rollout{{Holds: []*ledger.Hold{h, other, refill}}}}
	assert.Empty(t, both.Pair(state), "nor may a hold that awaits a refill claim it")

	other.Replacement.ID = "launched"
	assert.Equal(t, [2]bool{false, true}, answer(), "it was")

	state.Unfilled = 1
	assert.Equal(t, [2]bool{true, true}, answer())
	refill.Terminated = "c"
	stored.Rollouts[0].Add(refill)
	assert.Equal(t, [2]bool{false, true}, answer(), "the unfilled place is owed to the hold that terminated first")
}

func TestGuardsDue(t *testing.T) {
	stored, _, state := surging()
	r := stored.Rollouts[0]
	both := []string{pool.Rebalance, pool.ScaleIn}
	state.Hazards = both
	assert.Equal(t, both, stored.GuardsDue(r, state))
	assert.Equal(t, []string{pool.Rebalance}, stored.GuardsDue(&ledger.Rollout{Fence: ledger.Fence{Zone: "a"}}, state), "an evacuation that launches nothing")

	state.Hazards, state.Guards = nil, both
	assert.Equal(t, both, stored.GuardsDue(r, state), "left by an earlier rollout")
	r.Guards = []ledger.Guard{{Pool: web, Hazard: pool.Rebalance}, {Pool: web, Hazard: pool.ScaleIn}}
	assert.Empty(t, stored.GuardsDue(r, state))
	assert.Equal(t, []string{pool.ScaleIn}, stored.GuardsDue(&ledger.Rollout{}, state), "a second rollout")
}
