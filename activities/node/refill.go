package node

import (
	"context"
	"slices"
	"time"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

// AwaitRefill waits until the pool has replaced the terminated node with a usable one.
func (r *Steps) AwaitRefill(ctx context.Context, req call.NodeRequest) (call.NodeResult, error) {
	return r.runUnlessRevoked(ctx, req, (*task).refill)
}

func (t *task) refill(ctx context.Context) (wait.Verdict, error) {
	if t.h.Replacement.ID == "" {
		return t.findRefill(ctx)
	}
	t.refillDueAt = time.Time{}
	s, trouble, err := t.inspectReplacement(ctx)
	retiring := s.node != nil && mark.HeldBy(s.node, t.owner())
	switch {
	case err != nil:
		return wait.Verdict{}, err
	case trouble == "":
		return wait.Done, nil
	case !t.h.ReplacementFailed && t.overdue(s):
		return wait.Acted, t.record(ctx, func() { t.rollout.FailRefill(t.h, t.describeFailure(s, trouble)) })
	case !t.h.ReplacementFailed:
		return t.notReady(s, trouble), nil
	case t.rollout.ReachedMaxFailures() && !retiring:
		// The pool would only launch another like it.
		return wait.Blocked(*nodes.TooManyFailures(t.rollout), t.notReady(s, trouble).Blockers[0]), nil
	}
	if v, err := t.drainAndTerminate(ctx, t.h.Replacement, false); !v.IsDone() || err != nil {
		return v, err
	}
	return wait.Acted, t.record(ctx, func() { t.h.ForgetReplacement(s.Machine) })
}

func (t *task) findRefill(ctx context.Context) (wait.Verdict, error) {
	if paired, err := t.pair(ctx); paired || err != nil {
		return wait.Acted, err
	}
	// Someone who has shrunk the pool meanwhile, such as Cluster Autoscaler, has cancelled the refill.
	state := t.sight.Pool(t.h.Replacement.Pool)
	starting := slices.ContainsFunc(state.Machines, func(m pool.Machine) bool { return m.Phase == pool.Starting || m.Created.IsZero() })
	if state.Unfilled > 0 || starting || t.refillDueAt.IsZero() {
		t.refillDueAt = t.Now()
	}
	if readingIncludes(state, t.refillDueAt) {
		return wait.Done, nil
	}
	return t.waiting(status.LaunchFailed, string(state.Ref)+" has not launched a node in place of this one", "read the pool's scaling activities for the cause"), nil
}
