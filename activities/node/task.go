package node

import (
	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"

	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/cluster/drain"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

// readingIncludes reports whether a reading of a pool would show what was done to it by that time. The present
// does not count, since a slow cloud can leave the last reading older than any lease.
func readingIncludes(state *pool.State, changed time.Time) bool {
	return state != nil && state.Asked.Sub(changed) > ledger.CallLease
}

// task is one call of a hold's step.
type task struct {
	*Steps
	call.NodeRequest
	evictor *drain.Evictor
	// undoing is set for the one step that a revoked hold takes.
	undoing bool

	// These are renewed before each try. The book is shared, and changes go through update.
	ledger  *ledger.Ledger
	rollout *ledger.Rollout
	h       *ledger.Hold
	sight   *observe.Sight

	// left is how many pods the last try waited for.
	left int
	// callErr is why the last launch or terminate call failed.
	callErr error
	// grace is when a replacement that has been usable last had an excuse: it was so, or the rollout stood still.
	grace time.Time
	// settling, uncordoned and polled are the memories of single steps.
	settling   *eviction.Settling
	uncordoned bool
	polled     time.Time
}

// forward runs a step that a revoked hold must not take.
func (r *Steps) forward(ctx context.Context, req call.NodeRequest, try func(*task, context.Context) (wait.Verdict, error)) (call.NodeResult, error) {
	return r.run(ctx, req, false, try)
}

func (r *Steps) run(ctx context.Context, req call.NodeRequest, undoing bool, try func(*task, context.Context) (wait.Verdict, error)) (call.NodeResult, error) {
	t := &task{Steps: r, NodeRequest: req, evictor: drain.New(r.Kube), undoing: undoing}
	var out call.NodeResult
	var err error
	read := r.LedgerReader()
	out.Result, err = r.Until(ctx, req.Memo, func(ctx context.Context) (wait.Verdict, error) {
		l, err := read(ctx)
		if err != nil {
			return wait.Verdict{}, err
		}
		if out.Released = !t.find(l); out.Released || t.h.Revoked != "" && !undoing {
			out.Revoked = !undoing
			return wait.Done, nil
		}
		scope := observe.Scope{Pools: t.rollout.Pools}
		if undoing {
			// The node goes back into service first, since that needs nothing but the cluster.
			if err := t.putBack(ctx); err != nil {
				return wait.Verdict{}, err
			}
			scope = observe.Scope{Undoing: true}
		}
		if t.h.Route == ledger.Evacuate {
			scope.Spec = t.rollout.Spec
		}
		if t.sight, err = r.Look(ctx, t.ledger, scope); err != nil {
			return wait.Verdict{}, err
		}
		if changed, err := t.keepClock(ctx); changed || err != nil {
			return wait.Acted, err
		}
		// An evacuation goes on without a pool, unless it is waiting for a node from that one.
		if err := t.sight.Unread(t.h.Replacement.Pool); err != nil && !undoing && !t.h.HasSlot() {
			return wait.Verdict{}, err
		}
		return try(t, ctx)
	})
	if len(t.Workloads) > len(req.Workloads) {
		out.Workloads = t.Workloads
	}
	return out, err
}

// find points the task at its hold in a book, and reports whether it is there.
func (t *task) find(l *ledger.Ledger) bool {
	rollout := l.Find(t.Rollout)
	if rollout == nil || rollout.Hold(t.Hold) == nil {
		return false
	}
	t.ledger, t.rollout, t.h = l, rollout, rollout.Hold(t.Hold)
	return true
}

func (t *task) decide(decide func(*nodes.Facts)) error { return t.sight.Decide(t.ledger, decide) }

// update changes the hold by compare-and-swap. While change runs, the task points at the copy that
// is to be stored; it returns false if the ledger no longer allows the change.
func (t *task) update(ctx context.Context, change func() bool) error {
	before := t.ledger
	l, err := t.LedgerStore.Update(ctx, func(l *ledger.Ledger) error {
		if !t.find(l) || !change() {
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

// record is an update that nothing can forbid.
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

// mayAct reports whether the ledger lets the hold launch, cordon, evict or terminate. Undoing needs
// a revoked hold, and all else needs one that is not, so that an old attempt cannot act for a new one.
func (t *task) mayAct() bool {
	return t.ledger.Freeze == nil && t.rollout.Paused == nil && (t.h.Revoked != "") == t.undoing && !t.h.Abandoned
}

// confirm reads the ledger afresh just before a write that is no compare-and-swap on it.
func (t *task) confirm(ctx context.Context) error {
	l, err := t.LedgerStore.Read(ctx)
	if err == nil && (!t.find(l) || !t.mayAct()) {
		return wait.ErrChanged
	}
	return err
}

// halted returns what stops the hold from acting on a node of this pool and zone, or nil.
func (t *task) halted(ref pool.Ref, zone string) (*status.Blocker, error) {
	var b *status.Blocker
	err := t.decide(func(f *nodes.Facts) {
		if b = f.Halt(t.rollout); b != nil {
			b.Wait = true // The rollout shows it at once.
		} else if !t.undoing {
			b = f.Contested(t.rollout, ref, zone)
		}
	})
	return b, err
}

// stop turns the answer of halted into a try's result.
func stop(b *status.Blocker, err error) (wait.Verdict, error) {
	if err != nil {
		return wait.Verdict{}, err
	}
	return wait.Blocked(*b), nil
}

// subject is a machine that a hold works on: its node or its spare.
type subject struct {
	ledger.Machine
	state   *pool.State
	machine pool.Machine
	// live is unset once the pool has dropped the machine or is terminating it.
	live bool
	// node is nil if the machine has not joined, or its Node is gone.
	node *corev1.Node
}

func (s subject) off() bool { return s.machine.Phase == pool.Off }

// name is what an operator knows the machine by.
func (s subject) name() string {
	if s.node != nil {
		return s.node.Name
	}
	return s.ID
}

func (t *task) subject(m ledger.Machine) (subject, error) {
	s := subject{Machine: m, state: t.sight.Pool(m.Pool)}
	// An evacuation ends no machine in its zone, so the Node is all that it needs.
	evacuated := t.h.Route == ledger.Evacuate && m == t.h.Machine
	if err := t.sight.Unread(m.Pool); err != nil && !evacuated {
		return s, err
	}
	if s.state != nil {
		s.machine, s.live = s.state.Machine(m.ID)
		s.live = s.live && s.machine.Phase != pool.Terminating
	}
	err := t.decide(func(f *nodes.Facts) {
		if m == t.h.Machine {
			s.node = f.Held(t.h)
		} else {
			s.node = f.Node(m)
		}
	})
	return s, err
}

// freshSubject is subject after a new reading of the pool. That can take long, so the book is renewed too.
func (t *task) freshSubject(ctx context.Context, m ledger.Machine) (subject, error) {
	_, err := t.sight.Refresh(ctx, m.Pool)
	if l, err := t.Ledger(ctx); err == nil {
		t.find(l)
	}
	s, decideErr := t.subject(m)
	return s, errors.Join(err, decideErr)
}

func (t *task) owner() mark.Owner { return mark.Owner{Rollout: t.Rollout.ID, Hold: t.Hold} }

// inPool reports whether another hold on a pool meets a condition.
func (t *task) inPool(ref pool.Ref, meets func(*ledger.Hold) bool) bool {
	for _, h := range t.ledger.Holds {
		if h != t.h && (h.Replacement.Pool == ref || h.Machine.Pool == ref) && meets(h) {
			return true
		}
	}
	return false
}

// locked reports whether another hold has the lock on a pool's size. That binds a worker which has
// not found out yet that the pool is Blind.
func (t *task) locked(ref pool.Ref) bool {
	return t.inPool(ref, func(h *ledger.Hold) bool { return h.Resizing })
}

// lockPool takes the lock on a Blind pool's size, if no other hold has it or is calling the pool.
func (t *task) lockPool(ctx context.Context, ref pool.Ref) (locked bool, err error) {
	taken := func() bool {
		return t.inPool(ref, func(h *ledger.Hold) bool { return h.Resizing || time.Now().Before(h.Calling) })
	}
	if t.h.Resizing || taken() {
		return t.h.Resizing, nil
	}
	err = t.update(ctx, func() bool {
		t.h.Resizing = !taken()
		return t.h.Resizing
	})
	return err == nil, err
}

func (t *task) awaitLock(ref pool.Ref) wait.Verdict {
	return t.waiting(status.LaunchFailed, string(ref)+" takes one change of size at a time, and another node's is not complete", "free that node")
}

// waiting is a mere wait on the hold's own node.
func (t *task) waiting(reason status.Reason, message, fix string) wait.Verdict {
	return wait.Blocked(status.Blocker{
		Reason: reason, Node: t.h.Node, Message: message, Wait: true, Remedies: []status.Remedy{status.Fix(fix), status.Skip(t.h.Node)},
	})
}
