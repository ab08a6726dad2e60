package node

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/cluster/drain"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

// startSuccessors puts back a batch's PutBack pods. It then records the nodes of its TakeOut pods in the ledger, and makes
// those pods outgoing.
func (t *task) startSuccessors(ctx context.Context, node string, batch nodes.Batch) error {
	if err := drain.PutBack(ctx, t.Kube, batch.PutBack); err != nil || len(batch.TakeOut) == 0 {
		return err
	}
	var err error
	peerNodes := batch.PeerNodes(node)
	if t.h.OutgoingOn == node && len(peerNodes) == 0 {
		err = t.checkMayAct(ctx)
	} else {
		err = t.update(ctx, func() bool { return t.attempt().ExpectOutgoing(node, peerNodes...) })
	}
	if err != nil {
		return err
	}
	taken, err := t.evictor.TakeOut(ctx, t.Rollout.ID, batch.TakeOut)
	// They count at once, or this very try could show the wait for their successors as a pause.
	for _, out := range batch.TakeOut {
		if taken[out.Pod.UID] && out.Pod.Spec.NodeName == node {
			t.Memo.MostOutgoing++
		}
	}
	return cmp.Or(err, t.countReturns(ctx, batch.Returns(taken)))
}

// putDisownedBack lets owners scale down or roll back while the drain stands still, as they will during an incident.
func (t *task) putDisownedBack(ctx context.Context, node string) error {
	pods, err := ask(t, func(f *nodes.Facts) []*corev1.Pod { return f.Disowned(t.rollout, node) })
	if err != nil {
		return err
	}
	return drain.PutBack(ctx, t.Kube, pods)
}

// putPodsBack returns the outgoing pods on a revoked hold's node to their ReplicaSets. It looks at the pods and not at
// OutgoingOn, which a rebuilt ledger lacks.
func (t *task) putPodsBack(ctx context.Context) error {
	if t.h.Revoked == ledger.Done {
		return nil // Something else has ended the machine, so only the successors are alive.
	}
	pods, err := t.podsOn(ctx, t.h.Node)
	if err == nil {
		err = drain.PutBack(ctx, t.Kube, pods)
	}
	if err != nil || t.h.OutgoingOn != t.h.Node {
		return err
	}
	return t.record(ctx, func() { t.h.ForgetOutgoing() })
}
