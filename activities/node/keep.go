package node

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

// Keep leaves a drained node cordoned and running until its stage of the canary has passed, so that an abort can go back to it.
func (r *Steps) Keep(ctx context.Context, req call.NodeRequest) (call.NodeResult, error) {
	return r.runUnlessRevoked(ctx, req, onTarget((*task).keep))
}

// removalNeeded reports whether hard topology spread keeps pods Pending for as long as the hold's drained node exists.
func (t *task) removalNeeded() (bool, error) {
	return ask(t, func(f *nodes.Facts) bool {
		return slices.Contains(slices.Collect(maps.Values(f.AwaitingRemoval(t.rollout, t.h, t.Workloads))), true)
	})
}

func (t *task) keep(ctx context.Context, s subject) (wait.Verdict, error) {
	if t.h.Replacement.ID != "" {
		replacement, err := t.subject(t.h.Replacement)
		if err != nil {
			return wait.Verdict{}, err
		}
		if t.replacementGone(replacement) {
			why := t.describeFailure(replacement, "was terminated by something else")
			return wait.Acted, t.record(ctx, func() { t.rollout.FailReplacement(t.h, why) })
		}
	}
	if t.h.Keeping != ledger.ToBeKept && t.h.Keeping != ledger.Kept {
		return wait.Done, nil
	}
	mustGo, err := t.removalNeeded()
	if err != nil {
		return wait.Verdict{}, err
	}
	if t.attempt().MayAct() {
		if v, err := t.closeNode(ctx, s); !v.IsDone() || err != nil {
			return v, err
		}
	}
	held, _ := mark.Held(s.node)
	lacksKeptMark := mark.HeldBy(s.node, t.owner()) && !held.Kept
	if lacksKeptMark {
		if _, err := t.editNode(ctx, s.node.Name, s.node.UID, func(node *corev1.Node) { mark.Keep(node, t.owner()) }); err != nil {
			return wait.Verdict{}, err
		}
	}
	if t.h.Keeping == ledger.ToBeKept {
		return wait.Acted, t.record(ctx, func() { t.h.Keep() })
	}
	if mustGo {
		return wait.Acted, t.record(ctx, func() { t.h.StopKeeping() })
	}
	return wait.Verdict{Idle: !t.rollout.Soaking()}, nil // The rollout's own status says what its stage waits for.
}
