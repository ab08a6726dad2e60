package hold_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/pool"
)

const web pool.Ref = "asg/web"

var now = time.Unix(1000, 0)

// surging is a pool of two old machines, one of which has its replacement.
func surging() (*hold.Book, *hold.Hold, *pool.State) {
	old := now.Add(-time.Hour)
	h := &hold.Hold{Route: hold.Replace, State: hold.Cordoned, Member: hold.Member{Pool: web, ID: "a"}, Spare: hold.Member{Pool: web, ID: "new"}, Newest: old}
	state := &pool.State{Ref: web, Asked: now, Size: 3, Ceiling: pool.Bound{Room: 5}, Members: []pool.Member{
		{ID: "a", Created: old}, {ID: "b", Created: old}, {ID: "new", Created: now},
	}}
	return &hold.Book{Rollouts: []*hold.Rollout{{Pools: []pool.Ref{web}, Holds: []*hold.Hold{h}}}}, h, state
}

func TestJudgeSize(t *testing.T) {
	type scene struct {
		ledger *hold.Book
		hold   *hold.Hold
		pool   *pool.State
	}
	terminated := func(ago time.Duration) func(scene) {
		return func(s scene) {
			s.hold.State, s.hold.Decremented, s.pool.Members[0].Phase = hold.Committed, now.Add(-ago), pool.Terminating
		}
	}
	repaired := func(s scene) { s.ledger.SetRepair(web, hold.Repair{Done: now.Add(-time.Second)}) }
	for name, tt := range map[string]struct {
		excess int
		change func(scene)
		want   hold.SizeVerdict
	}{
		"a scale-up":                       {0, func(s scene) { s.pool.Unfilled = 2 }, hold.SizeRight},
		"lowered under the surge":          {1, func(scene) {}, hold.SizeRepairable},
		"lowered below the start":          {2, func(scene) {}, hold.SizeBelowStart},
		"lowered again":                    {1, repaired, hold.SizeLoweredAgain},
		"lowered again, and resumed":       {1, func(s scene) { repaired(s); s.ledger.AllowRepairs([]pool.Ref{web}) }, hold.SizeRepairable},
		"a reading from before the repair": {1, func(s scene) { repaired(s); s.pool.Asked = now.Add(-time.Minute) }, hold.SizeUnsettled},
		"a call under way":                 {1, func(s scene) { s.hold.Calling = now.Add(time.Second) }, hold.SizeUnsettled},
		"the maximum lowered too":          {1, func(s scene) { s.pool.Ceiling.Room = 0 }, hold.SizeAboveCeiling},
		"a write just before a decrement":  {1, terminated(time.Second), hold.SizeRepairable},
		"a write long after a decrement":   {1, terminated(time.Minute), hold.SizeBelowStart},
		"a launch that is not recorded":    {1, func(s scene) { s.hold.Spare.ID, s.hold.Order = "", &pool.Order{Blind: true} }, hold.SizeRepairable},
		"an evacuation's added machine": {1, func(s scene) {
			s.ledger.Rollouts[0].Holds, s.ledger.Rollouts[0].Fence.Added = nil, []hold.Member{s.hold.Spare}
		}, hold.SizeRepairable},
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
	ledger, h, state := surging()
	other := &hold.Hold{Route: hold.Replace, Spare: hold.Member{Pool: web}, Order: &pool.Order{Zone: "b"}, Newest: h.Newest}
	ledger.Rollouts[0].Add(other)
	answer := func() [2]bool {
		refilled, known := ledger.Refilled(state, h)
		return [2]bool{refilled, known}
	}
	assert.Equal(t, [2]bool{false, true}, answer(), "nothing has arrived")

	state.Members = append(state.Members, pool.Member{ID: "launched", Zone: "b", Created: now})
	assert.Equal(t, [2]bool{false, false}, answer(), "the arrival may be the other hold's")
	refill := &hold.Hold{Route: hold.Refill, State: hold.Committed, Spare: hold.Member{Pool: web}, Newest: h.Newest.Add(-time.Second), Known: []string{"a", "b"}}
	both := &hold.Book{Rollouts: []*hold.Rollout{{Holds: []*hold.Hold{h, other, refill}}}}
	assert.Empty(t, both.Pair(state), "nor may a hold that awaits a refill claim it")

	other.Spare.ID = "launched"
	assert.Equal(t, [2]bool{false, true}, answer(), "it was")

	state.Unfilled = 1
	assert.Equal(t, [2]bool{true, true}, answer())
	refill.Terminated = "c"
	ledger.Rollouts[0].Add(refill)
	assert.Equal(t, [2]bool{false, true}, answer(), "the unfilled place is owed to the hold that terminated first")
}

func TestGuardsDue(t *testing.T) {
	ledger, _, state := surging()
	r := ledger.Rollouts[0]
	both := []string{pool.Rebalance, pool.ScaleIn}
	state.Hazards = both
	assert.Equal(t, both, ledger.GuardsDue(r, state))
	assert.Equal(t, []string{pool.Rebalance}, ledger.GuardsDue(&hold.Rollout{Fence: hold.Fence{Zone: "a"}}, state), "an evacuation that launches nothing")

	state.Hazards, state.Guards = nil, both
	assert.Equal(t, both, ledger.GuardsDue(r, state), "left by an earlier rollout")
	r.Guards = []hold.Guard{{Pool: web, Hazard: pool.Rebalance}, {Pool: web, Hazard: pool.ScaleIn}}
	assert.Empty(t, ledger.GuardsDue(r, state))
	assert.Equal(t, []string{pool.ScaleIn}, ledger.GuardsDue(&hold.Rollout{}, state), "a second rollout")
}
