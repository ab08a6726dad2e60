package node

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/cluster/drain"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/nodes"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// Drain evicts the node's pods as their PDBs, their turns and the room elsewhere allow.
func (r *Steps) Drain(ctx context.Context, req call.NodeRequest) (call.NodeResult, error) {
	return r.runUnlessRevoked(ctx, req, withDetachCheck(onTarget((*task).drain)))
}

// onTarget runs a try on the hold's node, unless that has been terminated already.
func onTarget(try func(*task, context.Context, subject) (wait.Verdict, error)) tryFunc {
	return func(t *task, ctx context.Context) (wait.Verdict, error) {
		if t.h.State == ledger.Committed {
			return wait.Done, nil
		}
		if v, err := t.checkTarget(ctx); !v.IsDone() || err != nil {
			return v, err
		}
		s, err := t.subject(t.h.Machine)
		if err != nil || s.node == nil {
			return wait.Pending, err
		}
		return try(t, ctx, s)
	}
}

func (t *task) drain(ctx context.Context, s subject) (wait.Verdict, error) {
	if v, err := t.checkHalt(s.Pool, snapshot.Zone(s.node)); !v.IsDone() || err != nil {
		return v, cmp.Or(err, t.putDisownedBack(ctx, s.node.Name))
	}
	if v, err := t.closeNode(ctx, s); !v.IsDone() || err != nil {
		return v, err
	}
	if s.off() && !t.leavesRunning(s.Machine) {
		return t.checkDataLoss(s)
	}

	d, soonest := t.draining(s)
	var batch nodes.Batch
	err := t.decide(func(f *nodes.Facts) {
		batch = f.NextEvictions(d)
		t.noteWorkloads(f, batch.Evict)
	})
	if err != nil {
		return wait.Verdict{}, err
	}
	v := wait.Blocked(batch.Blockers...)
	if batch.Left == 0 {
		v = wait.Done
		if err := t.renewOverlooked(ctx); err != nil {
			return wait.Verdict{}, err
		}
	}
	v.Soon = soonest
	t.Memo.Left, t.Memo.MostOutgoing = batch.Left, batch.Outgoing
	if denied := t.h.Unrecorded(batch.Denied); len(denied) > 0 {
		return wait.Acted, t.record(ctx, func() { t.h.NoteDenied(denied) })
	}
	if err := drain.Seal(ctx, t.Kube, batch.Seal); err != nil {
		return wait.Verdict{}, err
	}
	if err := t.startSuccessors(ctx, s.node.Name, batch); err != nil {
		return wait.Verdict{}, err
	}
	if len(batch.TakeOut) > 0 {
		_, v.Soon = t.evictor.Refused()
	}
	// The batch is stale after those writes, so decide again before evicting a workload's last available pod. That is never
	// done twice in a row, or a pod that cannot be taken out would hold the others up.
	t.decidesAgain = !t.decidesAgain && len(batch.TakeOut) > 0 && len(batch.TakesDown) > 0
	if t.decidesAgain {
		return wait.Pending, nil
	}
	if len(batch.Evict)+len(batch.Delete) == 0 {
		if batch.Stranded && t.h.Route.UnderFence() && t.h.Revoked == "" {
			return t.revoke(ctx, ledger.Requeued) // The next hold on it launches what is missing.
		}
		return v, nil
	}

	before := len(t.evictor.Evicted())
	err = t.carryOut(ctx, batch)
	if len(batch.Evict) > 0 && !v.IsDone() {
		v = wait.Acted
	}
	v.Progressed = len(t.evictor.Evicted()) > before
	return v, err
}

// carryOut evicts and deletes a batch's pods, and counts those that went although they had come back to the node.
func (t *task) carryOut(ctx context.Context, batch nodes.Batch) error {
	if err := t.checkMayAct(ctx); err != nil {
		return err
	}
	err := cmp.Or(t.evictor.Evict(ctx, batch.Evict), t.evictor.Delete(ctx, batch.Delete))
	t.noteEvictions(batch)
	return cmp.Or(err, t.countReturns(ctx, batch.Returns(t.evictor.Evicted())))
}

func (t *task) countReturns(ctx context.Context, controllers []types.UID) error {
	if len(controllers) == 0 {
		return nil
	}
	return t.record(ctx, func() { t.h.CountReturns(controllers) })
}

// renewOverlooked evicts the Pending pods that the scheduler would not try again for minutes. In case it has other reasons
// to refuse them, this is done at most once a minute.
func (t *task) renewOverlooked(ctx context.Context) error {
	if t.Now().Sub(t.renewedAt) < time.Minute {
		return nil
	}
	pods, err := ask(t, func(f *nodes.Facts) []*corev1.Pod {
		if f.Halt(t.rollout) != nil {
			return nil
		}
		return f.Overlooked(t.rollout, t.Workloads)
	})
	if len(pods) == 0 || err != nil {
		return err
	}
	t.renewedAt = t.Now()
	return t.carryOut(ctx, nodes.Batch{Evict: pods})
}

// draining returns the drain as this task knows it, and how soon a refused pod may be tried again.
func (t *task) draining(s subject) (nodes.Drain, time.Duration) {
	refused, soonest := t.evictor.Refused()
	return nodes.Drain{
		Rollout: t.rollout, Hold: t.h, Node: s.node, Workloads: t.Workloads,
		Evicted: t.evictor.Evicted(), Refused: refused, Asked: t.evictor.Asked(),
	}, soonest
}

// checkDataLoss is the drain of a machine that is off: its pods have stopped, but its disks still hold data.
func (t *task) checkDataLoss(s subject) (wait.Verdict, error) {
	var blockers []status.Blocker
	err := t.decide(func(f *nodes.Facts) {
		rules := f.Rules(t.rollout)
		if b := rules.IdleData(s.node); b != nil {
			blockers = append(blockers, *b)
		}
		for _, pod := range rules.Moving(s.node, f.Cluster.PodsOn(s.node.Name)) {
			if b := rules.Loss(s.node.Name, pod); b != nil {
				blockers = append(blockers, *b)
			}
		}
	})
	return wait.DoneUnless(blockers), err
}

// Settle waits until the workloads that served from the node have their pods back.
func (r *Steps) Settle(ctx context.Context, req call.NodeRequest) (call.NodeResult, error) {
	return r.runUnlessRevoked(ctx, req, withDetachCheck((*task).settle))
}

func (t *task) settle(ctx context.Context) (wait.Verdict, error) {
	if t.settling == nil {
		t.settling = eviction.NewSettling(t.Workloads)
	}
	s, err := t.subject(t.h.Machine)
	if err == nil {
		err = t.renewOverlooked(ctx)
	}
	if err != nil {
		return wait.Verdict{}, err
	}
	var blockers []status.Blocker
	err = t.decide(func(f *nodes.Facts) {
		// Pods that are stuck on a dead node come back only after it has been terminated, if ever.
		if s.node == nil || !s.off() && snapshot.NodeReady(s.node) {
			later := f.AwaitingRemoval(t.rollout, t.h, t.Workloads)
			if t.h.Route.ReturnsNode() {
				later = f.AwaitingReturn(t.rollout, t.Workloads)
				t.effects.AwaitedReturn = f.WorkloadsOf(later, t.Workloads)
			}
			blockers = t.unsettled(f, nodes.AcceptsPending(t.rollout, t.h.Node), later)
		}
	})
	v := wait.DoneUnless(blockers)
	t.Memo.Left = len(blockers)
	if err == nil && !v.IsDone() && s.node != nil {
		// A volume that has not left the node is the likeliest reason why its pod does not start.
		var volumes wait.Verdict
		volumes, err = t.detach(s)
		v.Blockers = append(volumes.Blockers, blockers...)
	}
	return v, err
}

// unsettled returns a blocker for each workload that does not have its pods back. The pods in later are not waited for.
func (t *task) unsettled(f *nodes.Facts, pendingApproved bool, later map[types.UID]bool) []status.Blocker {
	return t.settling.Check(f.Rules(t.rollout), t.h.Node, pendingApproved, f.WithFencedOut(later, t.rollout, t.h, t.Workloads))
}
