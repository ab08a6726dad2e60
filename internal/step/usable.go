package step

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/mark"
	"github.com/tidegate/tidegate/internal/plan"
	"github.com/tidegate/tidegate/internal/pool"
	"github.com/tidegate/tidegate/internal/status"
)

// AwaitUsable waits until the hold's replacement can take pods. One that does not in time counts as
// a failure, and the hold is revoked.
func (r *Runner) AwaitUsable(ctx context.Context, req NodeRequest) (NodeResult, error) {
	return r.forward(ctx, req, (*task).usable)
}

func (t *task) usable(ctx context.Context) (verdict, error) {
	s, trouble, err := t.inspectSpare(ctx)
	switch {
	case err != nil:
		return verdict{}, err
	case trouble == "":
		t.grace = time.Now()
		return done, nil
	case s.member.Declined != "":
		return acted, t.record(ctx, func() { t.decline(pool.Launch{Declined: s.member.Declined}) })
	}
	if b, err := t.halted(s.Pool, t.h.SpareZone); b != nil || err != nil {
		if !t.grace.IsZero() {
			t.grace = time.Now()
		}
		return stop(b, err)
	}
	if err := t.sight.RuledOut(s.Pool); err != nil {
		return verdict{}, err // The last reading of the pool may not have the replacement.
	}
	if !t.overdue(s) {
		return t.notReady(s, trouble), nil
	}
	return acted, t.record(ctx, func() {
		if t.h.Revoked == "" {
			t.rollout.Fail(s.name() + " in " + t.h.SpareZone + ", " + trouble)
			t.h.Revoke(hold.Requeued)
		}
	})
}

// keepClock stops the replacement's clock while the hold stands still, and starts it again afterwards.
// A zonal shift cordons good nodes too, and nothing could be done about a bad one meanwhile.
func (t *task) keepClock(ctx context.Context) (changed bool, err error) {
	if !t.h.Timed() {
		return false, nil
	}
	halt, err := t.halted(t.h.Spare.Pool, t.h.SpareZone)
	still := halt != nil || t.sight.RuledOut(t.h.Spare.Pool) != nil
	running := t.h.Clock.Stopped.IsZero()
	if err != nil || still != running {
		return false, err
	}
	return true, t.record(ctx, func() {
		if still {
			t.h.StopClock(time.Now().UTC())
		} else if t.mayAct() {
			t.h.StartClock(time.Now().UTC())
		}
	})
}

// inspectSpare marks the spare once it has joined, and says what keeps it from being usable.
func (t *task) inspectSpare(ctx context.Context) (s subject, trouble string, err error) {
	if s, err = t.subject(t.h.Spare); err != nil {
		return s, "", err
	}
	if s.node != nil && s.live {
		if current, _ := mark.SpareOf(s.node); current != t.spareMark() {
			_, err := t.editNode(ctx, s.node.Name, s.node.UID, infallible(func(n *corev1.Node) { mark.AsSpare(n, t.spareMark()) }))
			if err != nil {
				return s, "", err
			}
		}
	}
	if t.vanished(s) {
		return s, "was terminated by something else", nil
	}
	err = t.decide(func(f *plan.Facts) { trouble = f.Unusable(s.node) })
	return s, trouble, err
}

// vanished reports whether a spare has ended, as opposed to not showing in its pool yet.
func (t *task) vanished(s subject) bool {
	return !s.live && (s.member.Phase == pool.Terminating || shows(s.state, t.h.SpareSince))
}

func (t *task) overdue(s subject) bool {
	return t.vanished(s) || min(t.h.Waited(time.Now()), time.Since(t.grace)) > t.rollout.Spec.ReadyTimeout.Std()
}

func (t *task) notReady(s subject, trouble string) verdict {
	v := t.waiting(status.ReplacementNotReady,
		fmt.Sprintf("its replacement %s in %s %s; it has %s from its launch to become usable, not counting pauses", s.name(), t.h.SpareZone, trouble, t.rollout.Spec.ReadyTimeout),
		"check the image, the user data and the DaemonSets")
	v.blockers[0].Objects = []string{"instance/" + s.ID}
	return v
}

// AwaitRefill waits until the pool has replaced the terminated node with a usable one.
func (r *Runner) AwaitRefill(ctx context.Context, req NodeRequest) (NodeResult, error) {
	return r.forward(ctx, req, (*task).refill)
}

func (t *task) refill(ctx context.Context) (verdict, error) {
	if t.h.Spare.ID == "" {
		return t.findRefill(ctx)
	}
	s, trouble, err := t.inspectSpare(ctx)
	retiring := s.node != nil && mark.HeldBy(s.node, t.owner())
	switch {
	case err != nil:
		return verdict{}, err
	case trouble == "":
		return done, nil
	case !t.h.SpareFailed && t.overdue(s):
		return acted, t.record(ctx, func() {
			if !t.h.SpareFailed {
				t.h.SpareFailed = true
				t.rollout.Fail(s.name() + " in " + t.h.SpareZone + ", " + trouble)
			}
		})
	case !t.h.SpareFailed:
		return t.notReady(s, trouble), nil
	case t.rollout.StruckOut() && !retiring:
		// The pool would only launch another like it.
		return blocked(*plan.TooManyFailures(t.rollout), t.notReady(s, trouble).blockers[0]), nil
	}
	if v, err := t.retire(ctx, t.h.Spare, false); !v.done || err != nil {
		return v, err
	}
	return acted, t.record(ctx, func() {
		if t.h.Spare == s.Member {
			t.h.Spare.ID, t.h.SpareFailed = "", false
		}
	})
}

func (t *task) findRefill(ctx context.Context) (verdict, error) {
	if paired, err := t.pair(ctx); paired || err != nil {
		return acted, err
	}
	// Someone who has shrunk the pool meanwhile, such as Cluster Autoscaler, has cancelled the refill.
	state := t.sight.Pool(t.h.Spare.Pool)
	starting := slices.ContainsFunc(state.Members, func(m pool.Member) bool { return m.Phase == pool.Starting || m.Created.IsZero() })
	if state.Unfilled > 0 || starting || t.polled.IsZero() {
		t.polled = time.Now()
	}
	if shows(state, t.polled) {
		return done, nil
	}
	return t.waiting(status.LaunchFailed, string(state.Ref)+" has not launched a node in place of this one", "read the pool's scaling activities for the cause"), nil
}
