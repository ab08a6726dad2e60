package ledger_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
)

// walk applies transitions in any order, and delivers the pool's answers at any later time.
type walk struct {
	*race
	random *rand.Rand
	// answers are the calls that have not been answered yet.
	answers []func()
	// refused is set by a step in which the pool refuses a hold's latest termination.
	refused    *ledger.Hold
	lastCommit map[*ledger.Hold]ledger.Commitment
	commits    int
}

func (w *walk) coin() bool { return w.random.IntN(2) == 0 }

func (w *walk) name() string { return fmt.Sprint("i-", w.random.Uint64()) }

// sizeBusy reports whether a repair, or another hold's lock, keeps a hold from changing the size.
func (w *walk) sizeBusy(h *ledger.Hold) bool {
	locks := func(other *ledger.Hold) bool { return other != h && other.Resizing }
	return w.now.Before(w.ledger.Repairs[web].Calling) || slices.ContainsFunc(w.rollout.Holds, locks)
}

func (w *walk) beginLaunch(a ledger.Attempt) {
	lease, ok := w.launch(a, pool.Order{Token: w.name(), Blind: w.coin()})
	if !ok {
		return
	}
	require.Empty(w.t, a.Hold.Revoked, "invariant 2")
	require.NotNil(w.t, a.Hold.Order, "invariant 4")
	require.False(w.t, w.sizeBusy(a.Hold), "invariant 7")
	answer := []pool.Launch{{}, {Machine: w.name()}, {Machine: w.name()}, {Declined: "no capacity"}}[w.random.IntN(4)]
	w.answers = append(w.answers, func() { a.EndLaunch(web, lease, answer, w.now) })
}

func (w *walk) beginTermination(a ledger.Attempt, m ledger.Machine) {
	h, before := a.Hold, *a.Hold
	c, ok := a.Commit(ledger.Termination{Machine: m, Shrink: true, DespitePause: w.coin()}, w.now)
	if !ok {
		return
	}
	require.False(w.t, w.now.Before(before.Calling) || before.Terminated == m.ID, "invariant 5")
	require.False(w.t, w.sizeBusy(h), "invariant 7")
	require.True(w.t, before.Revoked == "" || before.State == h.State, "invariant 2")
	w.lastCommit[h] = c
	w.commits++
	w.answers = append(w.answers, func() {
		if w.coin() {
			a.Terminated(m)
			return
		}
		if w.lastCommit[h] == c {
			w.refused = h
		}
		a.CancelTermination(c)
	})
}

func (w *walk) answer() {
	if len(w.answers) > 0 {
		i := w.random.IntN(len(w.answers))
		w.answers[i]()
		w.answers = slices.Delete(w.answers, i, i+1)
	}
}

func (w *walk) step() {
	h := w.rollout.Holds[w.random.IntN(len(w.rollout.Holds))]
	a := ledger.Attempt{Ledger: w.ledger, Rollout: w.rollout, Hold: h, Undoing: w.random.IntN(3) == 0}
	common := []func(){
		w.answer,
		func() { w.pass(time.Duration(w.random.IntN(30)) * time.Second) },
		func() { w.beginLaunch(a) },
		func() { w.beginTermination(a, h.Machine) },
		func() { w.ledger.GrantSlot(h) },
		func() { h.JoinQueue(w.now) },
		func() { w.ledger.GrantSlotForJobs(h) },
		h.Unlock,
	}
	rare := []func(){
		h.Skip, h.SkipReplacement, h.LeaveQueue,
		func() { h.Revoke(ledger.Requeued) },
		func() { a.Lock(web, w.now) },
		func() { a.Withdraw("", w.now) },
		func() { w.rollout.FailReplacement(h, "is not Ready") },
		func() { w.rollout.FailRefill(h, "is not Ready") },
		func() { a.LoseMachine(w.coin()) },
		func() { h.HandOver(w.reserved(w.name()).Hold) },
		func() { w.ledger.SetRepair(web, ledger.Repair{Calling: w.now.Add(ledger.CallLease)}) },
	}
	if h.Replacement.ID != "" {
		rare = append(rare,
			func() { w.beginTermination(a, h.Replacement) },
			func() { h.AwaitSubstitute(h.Replacement, 3, w.now) },
			func() { h.ForgetReplacement(h.Replacement) })
	}
	steps := slices.Concat(slices.Repeat(common, 8), rare)
	w.refused = nil
	w.pass(time.Millisecond)
	steps[w.random.IntN(len(steps))]()
}

func (w *walk) check(before, h *ledger.Hold) {
	states := []ledger.State{ledger.Reserved, ledger.Launched, ledger.Cordoned, ledger.Committed}
	holds := func(invariant int, ok bool) {
		if !ok {
			w.t.Fatalf("invariant %d is broken by the change from\n%+v to\n%+v", invariant, *before, *h)
		}
	}
	holds(1, slices.Index(states, h.State) >= slices.Index(states, before.State) || w.refused == h)
	holds(2, before.Revoked == "" || h.Revoked != "" && h.Slot == before.Slot)
	holds(3, h.State != ledger.Cordoned || h.HasSlot())
	holds(3, !before.HasSlot() || h.Slot == before.Slot || before.ClosedForJobs() && h.State == ledger.Cordoned)
	holds(3, h.Queued.IsZero() || h.Revoked == "" && !h.HasSlot() && h.State != ledger.Committed)
	holds(4, !before.AwaitsMachine() || h.Order == nil || h.Order == before.Order)
	holds(6, h.Terminated != h.Machine.ID || h.State == ledger.Committed)
	holds(7, !h.Resizing || !slices.ContainsFunc(w.rollout.Holds, func(other *ledger.Hold) bool { return other != h && other.Resizing }))
	holds(8, !h.Abandoned || h.Revoked != "")
}

func TestAHoldsInvariantsSurviveTransitionsInAnyOrder(t *testing.T) {
	commits := 0
	for seed := range uint64(300) {
		w := &walk{race: newRace(t), random: rand.New(rand.NewPCG(seed, 0)), lastCommit: map[*ledger.Hold]ledger.Commitment{}}
		w.cordoned("a")
		w.cordoned("b")
		w.reserved("c")
		w.reserved("d").Hold.LetJobsFinish()
		for range 100 {
			before := w.ledger.Clone().Rollouts[0]
			w.step()
			for i, h := range before.Holds {
				w.check(h, w.rollout.Holds[i])
			}
		}
		commits += w.commits
	}
	require.Greater(t, commits, 300, "the walks must get as far as terminations")
}
