package node

import (
	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/cluster/marking"

	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

// AwaitUsable waits until the hold's replacement can take pods. One that does not in time counts as
// a failure, and the hold is revoked.
func (r *Steps) AwaitUsable(ctx context.Context, req call.NodeRequest) (call.NodeResult, error) {
	return r.forward(ctx, req, (*task).usable)
}

func (t *task) usable(ctx context.Context) (wait.Verdict, error) {
	s, trouble, err := t.inspectReplacement(ctx)
	switch {
	case err != nil:
		return wait.Verdict{}, err
	case trouble == "":
		t.grace = time.Now()
		return wait.Done, nil
	case s.machine.Declined != "":
		return wait.Acted, t.record(ctx, func() { t.decline(pool.Launch{Declined: s.machine.Declined}) })
	}
	if b, err := t.halted(s.Pool, t.h.ReplacementZone); b != nil || err != nil {
		if !t.grace.IsZero() {
			t.grace = time.Now()
		}
		return stop(b, err)
	}
	if err := t.sight.RuledOut(s.Pool); err != nil {
		return wait.Verdict{}, err // The last reading of the pool may not have the replacement.
	}
	if !t.overdue(s) {
		return t.notReady(s, trouble), nil
	}
	return wait.Acted, t.record(ctx, func() {
		if t.h.Revoked == "" {
			t.rollout.Fail(s.name() + " in " + t.h.ReplacementZone + ", " + trouble)
			t.h.Revoke(ledger.Requeued)
		}
	})
}

// keepClock stops the replacement's clock while the hold stands still, and starts it again afterwards.
// A zonal shift cordons good nodes too, and nothing could be done about a bad one meanwhile.
func (t *task) keepClock(ctx context.Context) (changed bool, err error) {
	if !t.h.Timed() {
		return false, nil
	}
	halt, err := t.halted(t.h.Replacement.Pool, t.h.ReplacementZone)
	still := halt != nil || t.sight.RuledOut(t.h.Replacement.Pool) != nil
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

// inspectReplacement marks the spare once it has joined, and says what keeps it from being usable.
func (t *task) inspectReplacement(ctx context.Context) (s subject, trouble string, err error) {
	if s, err = t.subject(t.h.Replacement); err != nil {
		return s, "", err
	}
	if s.node != nil && s.live {
		if current, _ := mark.ReplacementOf(s.node); current != t.replacementMark() {
			_, err := marking.EditNode(ctx, t.Kube, s.node.Name, s.node.UID, marking.Infallible(func(n *corev1.Node) { mark.AsReplacement(n, t.replacementMark()) }))
			if err != nil {
				return s, "", err
			}
		}
	}
	if t.vanished(s) {
		return s, "was terminated by something else", nil
	}
	err = t.decide(func(f *nodes.Facts) { trouble = f.Unusable(s.node) })
	return s, trouble, err
}

// vanished reports whether a spare has ended, as opposed to not showing in its pool yet.
func (t *task) vanished(s subject) bool {
	return !s.live && (s.machine.Phase == pool.Terminating || readingIncludes(s.state, t.h.ReplacementSince))
}

func (t *task) overdue(s subject) bool {
	return t.vanished(s) || min(t.h.Waited(time.Now()), time.Since(t.grace)) > t.rollout.Spec.ReadyTimeout.Std()
}

func (t *task) notReady(s subject, trouble string) wait.Verdict {
	v := t.waiting(status.ReplacementNotReady,
		fmt.Sprintf("its replacement %s in %s %s; it has %s from its launch to become usable, not counting pauses", s.name(), t.h.ReplacementZone, trouble, t.rollout.Spec.ReadyTimeout),
		"check the image, the user data and the DaemonSets")
	v.Blockers[0].Objects = []string{"instance/" + s.ID}
	return v
}

// AwaitRefill waits until the pool has replaced the terminated node with a usable one.
func (r *Steps) AwaitRefill(ctx context.Context, req call.NodeRequest) (call.NodeResult, error) {
	return r.forward(ctx, req, (*task).refill)
}

func (t *task) refill(ctx context.Context) (wait.Verdict, error) {
	if t.h.Replacement.ID == "" {
		return t.findRefill(ctx)
	}
	s, trouble, err := t.inspectReplacement(ctx)
	retiring := s.node != nil && mark.HeldBy(s.node, t.owner())
	switch {
	case err != nil:
		return wait.Verdict{}, err
	case trouble == "":
		return wait.Done, nil
	case !t.h.ReplacementFailed && t.overdue(s):
		return wait.Acted, t.record(ctx, func() {
			if !t.h.ReplacementFailed {
				t.h.ReplacementFailed = true
				t.rollout.Fail(s.name() + " in " + t.h.ReplacementZone + ", " + trouble)
			}
		})
	case !t.h.ReplacementFailed:
		return t.notReady(s, trouble), nil
	case t.rollout.StruckOut() && !retiring:
		// The pool would only launch another like it.
		return wait.Blocked(*nodes.TooManyFailures(t.rollout), t.notReady(s, trouble).Blockers[0]), nil
	}
	if v, err := t.retire(ctx, t.h.Replacement, false); !v.IsDone() || err != nil {
		return v, err
	}
	return wait.Acted, t.record(ctx, func() {
		if t.h.Replacement == s.Machine {
			t.h.Replacement.ID, t.h.ReplacementFailed = "", false
		}
	})
}

func (t *task) findRefill(ctx context.Context) (wait.Verdict, error) {
	if paired, err := t.pair(ctx); paired || err != nil {
		return wait.Acted, err
	}
	// Someone who has shrunk the pool meanwhile, such as Cluster Autoscaler, has cancelled the refill.
	state := t.sight.Pool(t.h.Replacement.Pool)
	starting := slices.ContainsFunc(state.Machines, func(m pool.Machine) bool { return m.Phase == pool.Starting || m.Created.IsZero() })
	if state.Unfilled > 0 || starting || t.polled.IsZero() {
		t.polled = time.Now()
	}
	if readingIncludes(state, t.polled) {
		return wait.Done, nil
	}
	return t.waiting(status.LaunchFailed, string(state.Ref)+" has not launched a node in place of this one", "read the pool's scaling activities for the cause"), nil
}
