package node

import (
	"cmp"
	"context"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

// AwaitJobs takes a slot, closes the node to new pods, and waits until its jobs have ended or other pods need its replacement.
func (r *Steps) AwaitJobs(ctx context.Context, req call.NodeRequest) (call.NodeResult, error) {
	return r.runUnlessRevoked(ctx, req, (*task).awaitJobs)
}

func (t *task) awaitJobs(ctx context.Context) (wait.Verdict, error) {
	if t.h.State != ledger.Reserved {
		return wait.Done, nil
	}
	if v, err := t.checkTarget(ctx); !v.IsDone() || err != nil {
		return v, cmp.Or(err, t.queue(ctx, false))
	}
	if !t.h.HasSlot() {
		return t.passGate(ctx, func(f *nodes.Facts) { f.Ledger.GrantSlotForJobs(t.h) })
	}
	s, err := t.subject(t.h.Machine)
	if err != nil || s.node == nil {
		return wait.Pending, err
	}
	if v, err := t.checkHalt(s.Pool, t.h.Zone); !v.IsDone() || err != nil {
		return v, err
	}
	if v, err := t.closeNode(ctx, s); !v.IsDone() || err != nil {
		return v, err
	}
	v := wait.Pending
	err = t.decide(func(f *nodes.Facts) {
		if f.Held(t.h) != nil {
			v = wait.DoneUnless(f.AwaitedJobs(t.rollout, t.h))
		}
	})
	t.Memo.Left = len(v.Blockers)
	return v, err
}
