package ledger_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
)

// race is a ledger, a pool and a clock that moves only when a test says so.
type race struct {
	t       *testing.T
	ledger  *ledger.Ledger
	rollout *ledger.Rollout
	pool    *pool.State
	now     time.Time
}

func newRace(t *testing.T) *race {
	r := &race{t: t, ledger: ledger.New(), rollout: &ledger.Rollout{Stage: ledger.Active}, now: time.Unix(1e9, 0).UTC()}
	r.ledger.Rollouts = []*ledger.Rollout{r.rollout}
	r.pool = &pool.State{Ref: web, Ceiling: pool.Bound{Room: 5}}
	return r
}

func (r *race) pass(d time.Duration) { r.now = r.now.Add(d) }

func (r *race) reserved(machine string) ledger.Attempt {
	h := &ledger.Hold{Machine: ledger.Machine{Pool: web, ID: machine}, Route: ledger.Replace, State: ledger.Reserved}
	h.PlanReplacement(web, "a")
	r.rollout.Add(h)
	return ledger.Attempt{Ledger: r.ledger, Rollout: r.rollout, Hold: h}
}

func (r *race) cordoned(machine string) ledger.Attempt {
	a := r.reserved(machine)
	lease, ok := r.launch(a, pool.Order{Token: machine})
	require.True(r.t, ok)
	a.EndLaunch(web, lease, pool.Launch{Machine: machine + "-new"}, r.now)
	r.pool.Machines = append(r.pool.Machines, pool.Machine{ID: machine}, pool.Machine{ID: machine + "-new"})
	require.True(r.t, r.ledger.GrantSlot(a.Hold))
	return a
}

func (r *race) launch(a ledger.Attempt, order pool.Order) (time.Time, bool) {
	return a.BeginLaunch(&order, r.pool, time.Time{}, r.now)
}

func (r *race) commit(a ledger.Attempt) (ledger.Commitment, bool) {
	return a.Commit(ledger.Termination{Machine: a.Hold.Machine, Shrink: true}, r.now)
}

func allowed[T any](_ T, ok bool) bool { return ok }

func TestDangerALaunchIsRepeated(t *testing.T) {
	r := newRace(t)
	a := r.reserved("old")
	first, _ := r.launch(a, pool.Order{Token: "first"})
	r.pass(time.Second)
	second, ok := r.launch(a, pool.Order{Token: "second"})
	require.True(t, ok)
	assert.Equal(t, "first", a.Hold.Order.Token, "the repeat places the stored order")

	a.EndLaunch(web, first, pool.Launch{}, r.now)
	assert.True(t, a.Hold.InCall(r.now), "the first answer does not end the second call's lease")
	a.EndLaunch(web, second, pool.Launch{Machine: "new"}, r.now)
	assert.False(t, allowed(r.launch(a, pool.Order{Token: "third"})))

	blind := r.reserved("other")
	require.True(t, allowed(r.launch(blind, pool.Order{Blind: true})))
	r.pass(ledger.CallLease - 1)
	assert.False(t, allowed(r.launch(blind, pool.Order{Blind: true})), "a size has no token, so its repeat waits")
	r.pass(1)
	assert.True(t, allowed(r.launch(blind, pool.Order{Blind: true})))
}

func TestDangerATerminationShrinksAPoolTwice(t *testing.T) {
	r := newRace(t)
	a := r.cordoned("old")
	first, ok := r.commit(a)
	require.True(t, ok)
	r.pass(ledger.CallLease - 1)
	assert.False(t, allowed(r.commit(a)), "the first call may be under way")
	r.pass(1)
	require.True(t, allowed(r.commit(a)))

	a.CancelTermination(first)
	assert.Equal(t, ledger.Committed, a.Hold.State, "the first call's refusal comes late")
	assert.False(t, allowed(r.commit(a)))

	a.Terminated(a.Hold.Machine)
	r.pass(time.Hour)
	assert.False(t, allowed(r.commit(a)))
}

func TestDangerALateAttemptTerminatesAfterAnAbort(t *testing.T) {
	r := newRace(t)
	a := r.cordoned("old")
	r.rollout.Paused = &ledger.Note{}
	assert.False(t, allowed(r.commit(a)), "paused")
	r.rollout.Resume()
	refused, ok := r.commit(a)
	require.True(t, ok)

	r.rollout.Abort()
	a.CancelTermination(refused)
	assert.Equal(t, ledger.Cordoned, a.Hold.State, "nothing has happened, so the node can be put back")
	r.pass(time.Hour)
	assert.False(t, allowed(r.commit(a)))
	a.Undoing = true
	assert.False(t, allowed(r.commit(a)), "nor may an undo that saw the commit finish it")
}

func TestDangerAnOutsiderLowersAPoolsSize(t *testing.T) {
	r := newRace(t)
	draining, next := r.cordoned("old"), r.reserved("next")
	r.pool.Excess, r.pool.Asked = 1, r.now
	require.Equal(t, ledger.SizeRepairable, r.ledger.JudgeSize(r.pool, r.now))

	r.ledger.SetRepair(web, ledger.Repair{Calling: r.now.Add(ledger.CallLease)})
	r.pass(ledger.CallLease - 1)
	assert.False(t, allowed(r.commit(draining)))
	assert.False(t, allowed(r.launch(next, pool.Order{Token: "next"})))

	r.ledger.SetRepair(web, ledger.Repair{Done: r.now})
	assert.Equal(t, ledger.SizeUnsettled, r.ledger.JudgeSize(r.pool, r.now), "the reading is from before the repair")
	r.pool.Asked = r.now
	assert.Equal(t, ledger.SizeLoweredAgain, r.ledger.JudgeSize(r.pool, r.now))
	assert.True(t, allowed(r.commit(draining)))
}

func TestDangerARestoreMissesTheReplacementOfAnAddedMachine(t *testing.T) {
	r := newRace(t)
	a := r.cordoned("added")
	evacuation := &ledger.Rollout{Fence: ledger.Fence{Zone: "c", Added: []ledger.Machine{a.Hold.Machine}}}
	r.ledger.Rollouts = append(r.ledger.Rollouts, evacuation)

	refused, _ := r.commit(a)
	assert.Equal(t, []ledger.Machine{a.Hold.Replacement}, evacuation.Fence.Added)
	a.CancelTermination(refused)
	assert.Equal(t, []ledger.Machine{a.Hold.Machine}, evacuation.Fence.Added, "an abort may yet put the node back")

	require.True(t, allowed(r.commit(a)))
	r.pass(ledger.CallLease)
	repeat, _ := r.commit(a)
	a.CancelTermination(repeat)
	assert.Equal(t, []ledger.Machine{a.Hold.Replacement}, evacuation.Fence.Added, "the earlier call may have ended the machine")

	for name, endedByOthers := range map[string]func(ledger.Attempt){
		"lost":       func(a ledger.Attempt) { a.LoseMachine(false) },
		"found gone": func(a ledger.Attempt) { a.Terminated(a.Hold.Machine) },
	} {
		a := r.cordoned(name)
		evacuation.Fence.Added = []ledger.Machine{a.Hold.Machine}
		endedByOthers(a)
		assert.Equal(t, []ledger.Machine{a.Hold.Replacement}, evacuation.Fence.Added, name)
	}
}
