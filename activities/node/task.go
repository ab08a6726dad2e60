package node

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/cluster/drain"
	"github.com/tidegate/tidegate/internal/cluster/marking"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

// task is one call of a hold's step. Its deadlines are in the hold or in the request's memo.
type task struct {
	*Steps
	call.NodeRequest
	evictor *drain.Evictor
	// undoing is set for the one step that a revoked hold takes.
	undoing bool

	// These are renewed before each try. The ledger is shared, so changes go through update.
	ledger  *ledger.Ledger
	rollout *ledger.Rollout
	h       *ledger.Hold
	sight   *observe.Sight

	// These are what this call has done, for the report.
	effects status.Effects
	moved   []string
	// These are what it has found out about the steps that follow: that no volume is attached, and what the next will wait for.
	detached bool
	nextWait string

	cache
}

// cache is what a task remembers between tries. Losing it is harmless: the next call repeats a request
// that may be repeated, or waits a little longer.
type cache struct {
	settling *eviction.Settling
	// wakeSchedulerAt is when wakeScheduler may next act.
	wakeSchedulerAt time.Time
	// callErr is why the last launch or terminate call failed.
	callErr error
	// uncordoned is set once the node is back in service, and reread once its pool has been read after its Node went.
	uncordoned, reread bool
	// orderedAt and withdrawnAt are when the pool accepted the order and its withdrawal.
	orderedAt, withdrawnAt time.Time
	// renewedAt is when the task last evicted pods that the scheduler had overlooked.
	renewedAt time.Time
	// decidesAgain is set if the last try of a drain has left its evictions to the next.
	decidesAgain bool
	// refusals are by the name that a blocker has for an owner.
	refusals map[string]refusal
	// refillDueAt is when the pool last showed that a refill is on its way.
	refillDueAt time.Time
	poll        hookPoll
	// hooksChecked is set once the node's hooks have been found to have all that they need.
	hooksChecked bool
	// stoppedAt is when the task first found that a hook may run although its work has stopped.
	stoppedAt time.Time
}

// tryFunc is one try of a step.
type tryFunc func(*task, context.Context) (wait.Verdict, error)

// runUnlessRevoked runs a step that a revoked hold must not take.
func (r *Steps) runUnlessRevoked(ctx context.Context, req call.NodeRequest, try tryFunc) (call.NodeResult, error) {
	return r.run(ctx, req, false, try)
}

func (r *Steps) run(ctx context.Context, req call.NodeRequest, undoing bool, try tryFunc) (call.NodeResult, error) {
	t := &task{Steps: r, NodeRequest: req, evictor: drain.New(r.Kube), undoing: undoing}
	var out call.NodeResult
	var err error
	read, namer := r.LedgerReader(), &waitNamer{began: r.Now(), memo: req.Memo}
	out.Result, err = r.Until(ctx, req.Memo, func(ctx context.Context) (wait.Verdict, error) {
		l, err := read(ctx)
		if err != nil {
			return wait.Verdict{}, err
		}
		out.Released = !t.find(l)
		if out.Released || t.h.Revoked != "" && !undoing {
			out.Revoked = !undoing
			t.effects.DoneAnyway = !out.Released && t.h.Outcome() == ledger.Done
			return wait.Done, nil
		}
		if v, err := t.prepare(ctx); !v.IsDone() || err != nil {
			return v, err
		}
		v, err := t.tryNotingProgress(ctx, try)
		if namer.isLasting(r.Now()) {
			t.quoteRefusals(ctx, v.Blockers)
		}
		return namer.see(v, r.Now()), err
	})
	if !out.Done {
		out.Memo.Unusable, out.Memo.Left, out.Memo.MostOutgoing = t.Memo.Unusable, t.Memo.Left, t.Memo.MostOutgoing
		namer.fill(&out)
	} else if t.nextWait != "" {
		nameNextWait(&out, t.nextWait)
	}
	out.Effects, out.Moved, out.Detached = t.effects, t.moved, t.detached
	if len(t.Workloads) > len(req.Workloads) {
		out.Workloads = t.Workloads
	}
	return out, err
}

// tryNotingProgress makes one try, which has progressed if it lowers Memo.Left or raises Memo.MostOutgoing.
func (t *task) tryNotingProgress(ctx context.Context, try tryFunc) (wait.Verdict, error) {
	before := t.Memo
	v, err := try(t, ctx)
	if err != nil {
		t.Memo.Left, t.Memo.MostOutgoing = before.Left, before.MostOutgoing // A try that failed may have counted nothing.
	}
	fewerLeft := t.Memo.Left < before.Left
	v.Progressed = v.Progressed || fewerLeft || t.Memo.MostOutgoing > before.MostOutgoing
	if !fewerLeft {
		// Keep the highest count, so that taking the same pod out again and again is progress only once.
		t.Memo.MostOutgoing = max(t.Memo.MostOutgoing, before.MostOutgoing)
	}
	return v, err
}

// prepare is done when the task has the facts for a try.
func (t *task) prepare(ctx context.Context) (wait.Verdict, error) {
	scope := observe.Scope{Pools: t.rollout.Pools}
	if t.undoing {
		// The node goes back into service first, since that needs nothing but the cluster.
		if err := t.putBack(ctx); err != nil {
			return wait.Verdict{}, err
		}
		scope = observe.Scope{Undoing: true}
	}
	if t.h.Route.UnderFence() {
		scope.Spec = t.rollout.Spec
	}
	if err := t.look(ctx, scope); err != nil {
		return wait.Verdict{}, err
	}
	if v, err := t.keepClock(ctx); !v.IsDone() || err != nil {
		return v, err
	}
	if t.undoing || t.h.HasSlot() {
		return wait.Done, nil
	}
	if err := t.checkHookSetup(ctx); err != nil {
		return wait.Verdict{}, err
	}
	// An evacuation goes on without a pool, unless it is waiting for a node from that one.
	return wait.Done, t.sight.Unread(t.h.Replacement.Pool)
}

func (t *task) look(ctx context.Context, scope observe.Scope) (err error) {
	t.sight, err = t.Look(ctx, t.ledger, scope)
	return err
}

// find points the task at its hold in a ledger, and reports whether it is there.
func (t *task) find(l *ledger.Ledger) bool {
	rollout := l.Find(t.Rollout)
	if rollout == nil || rollout.Hold(t.Hold) == nil {
		return false
	}
	t.ledger, t.rollout, t.h = l, rollout, rollout.Hold(t.Hold)
	return true
}

// ask returns the answer to a question about the present facts.
func ask[T any](t *task, question func(*nodes.Facts) T) (answer T, err error) {
	err = t.decide(func(f *nodes.Facts) { answer = question(f) })
	return answer, err
}

func (t *task) decide(decide func(*nodes.Facts)) error { return t.sight.Decide(t.ledger, decide) }

func (t *task) attempt() ledger.Attempt {
	return ledger.Attempt{Ledger: t.ledger, Rollout: t.rollout, Hold: t.h, Undoing: t.undoing}
}

// update changes the hold by compare-and-swap. While change runs, the task points at the copy that
// is to be stored; it returns false if the ledger no longer allows the change.
func (t *task) update(ctx context.Context, change func() bool) error {
	before := t.ledger
	l, err := t.LedgerStore.Update(ctx, func(l *ledger.Ledger) error {
		changed := t.find(l) && change()
		if !changed {
			return wait.ErrChanged
		}
		return nil
	})
	if err != nil {
		l = before
	}
	t.find(l)
	return err
}

// record is update without a precondition. It still fails if the hold is gone.
func (t *task) record(ctx context.Context, change func()) error {
	return t.update(ctx, func() bool {
		change()
		return true
	})
}

// revoke gives the hold up.
func (t *task) revoke(ctx context.Context, outcome ledger.Outcome) (wait.Verdict, error) {
	return wait.Acted, t.record(ctx, func() { t.h.Revoke(outcome) })
}

// checkMayAct reads the ledger afresh just before a write that is no compare-and-swap on it.
func (t *task) checkMayAct(ctx context.Context) error {
	l, err := t.LedgerStore.Read(ctx)
	if err != nil {
		return err
	}
	found := t.find(l)
	if !found || !t.attempt().MayAct() {
		return wait.ErrChanged
	}
	return nil
}

// checkHalt is done unless a pause, a freeze or a rival stops the hold from acting in this pool and zone.
func (t *task) checkHalt(ref pool.Ref, zone string) (wait.Verdict, error) {
	return t.check(func(f *nodes.Facts) *status.Blocker {
		b := f.Halt(t.rollout)
		if b != nil {
			b.Wait = true // The rollout shows it at once.
		} else if !t.undoing {
			b = f.Contested(t.rollout, ref, zone)
		}
		return b
	})
}

// check is done unless the question finds a blocker.
func (t *task) check(question func(*nodes.Facts) *status.Blocker) (wait.Verdict, error) {
	b, err := ask(t, question)
	switch {
	case err != nil:
		return wait.Verdict{}, err
	case b != nil:
		return wait.Blocked(*b), nil
	}
	return wait.Done, nil
}

// editNode changes a node, unless it is gone or another has taken its name.
func (t *task) editNode(ctx context.Context, name string, uid types.UID, edit func(*corev1.Node)) (*corev1.Node, error) {
	return marking.EditNode(ctx, t.Kube, name, uid, marking.Infallible(edit))
}

func (t *task) owner() mark.Owner { return mark.Owner{Rollout: t.Rollout.ID, Hold: t.Hold} }

// waiting is a mere wait on the hold's own node.
func (t *task) waiting(reason status.Reason, message, fix string) wait.Verdict {
	return wait.Blocked(status.Blocker{
		Reason: reason, Node: t.h.Node, Message: message, Wait: true, Remedies: []status.Remedy{status.Fix(fix), status.Skip(t.h.Node)},
	})
}
