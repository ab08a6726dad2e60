package node

import (
	"context"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

// ReturnToService waits until a maintained node and its DaemonSets are ready, uncordons it, and waits for the pods that
// were Pending meanwhile. The hold keeps its slot until then.
func (r *Steps) ReturnToService(ctx context.Context, req call.NodeRequest) (call.NodeResult, error) {
	return r.runUnlessRevoked(ctx, req, (*task).returnToService)
}

func (t *task) returnToService(ctx context.Context) (wait.Verdict, error) {
	switch {
	case !t.h.Maintenance.Returned:
		return t.awaitReady(ctx)
	case !t.uncordoned:
		return wait.Acted, t.reopen(ctx)
	}
	if t.settling == nil {
		t.settling = eviction.NewSettling(t.Workloads)
	}
	blockers, err := ask(t, func(f *nodes.Facts) []status.Blocker {
		return t.unsettled(f, false, f.AwaitingReturn(t.rollout, t.Workloads))
	})
	t.Memo.Left = len(blockers)
	return wait.DoneUnless(blockers), err
}

// awaitReady records that the node returns, once it is ready to.
func (t *task) awaitReady(ctx context.Context) (wait.Verdict, error) {
	if v, err := t.keepCordoned(ctx); !v.IsDone() || err != nil {
		return v, err
	}
	if v, err := t.check(func(f *nodes.Facts) *status.Blocker { return f.NotBack(t.rollout, t.h) }); !v.IsDone() || err != nil {
		return v, err
	}
	return wait.Acted, t.update(ctx, func() bool { return t.h.ReturnToService() })
}

// reopen takes the hold's marks off its node. No decision is made until the cache shows that, since pods may need the node.
func (t *task) reopen(ctx context.Context) error {
	node, err := t.editNode(ctx, t.h.Node, t.h.UID, t.unmarkTarget)
	if err == nil && node != nil {
		err = t.record(ctx, func() { t.ledger.RequireNodeVersion(node.ResourceVersion) })
	}
	t.uncordoned = err == nil
	return err
}
