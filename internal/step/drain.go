package step

import (
	"cmp"
	"context"
	"time"

	"github.com/tidegate/tidegate/internal/drain"
	"github.com/tidegate/tidegate/internal/evict"
	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/plan"
	"github.com/tidegate/tidegate/internal/snapshot"
	"github.com/tidegate/tidegate/internal/status"
)

// Drain evicts the node's pods as their PDBs, their turns and the room elsewhere allow.
func (r *Runner) Drain(ctx context.Context, req NodeRequest) (NodeResult, error) {
	return r.forward(ctx, req, onTarget((*task).drain))
}

// onTarget runs a try on the hold's node, unless that has been terminated already.
func onTarget(try func(*task, context.Context, subject) (verdict, error)) func(*task, context.Context) (verdict, error) {
	return func(t *task, ctx context.Context) (verdict, error) {
		if t.h.State == hold.Committed {
			return done, nil
		}
		if v, err := t.checkTarget(ctx); v != nil || err != nil {
			return *cmp.Or(v, &verdict{}), err
		}
		s, err := t.subject(t.h.Member)
		if err != nil || s.node == nil {
			return pending, err
		}
		return try(t, ctx, s)
	}
}

func (t *task) drain(ctx context.Context, s subject) (verdict, error) {
	if b, err := t.halted(s.Pool, s.member.Zone); b != nil || err != nil {
		return stop(b, err)
	}
	if v, err := t.close(ctx, s); !v.done || err != nil {
		return v, err
	}
	if s.off() && (t.h.Route != hold.Evacuate || s.Member != t.h.Member) {
		return t.losses(s)
	}

	d, soonest := t.draining(s)
	var batch plan.Batch
	err := t.decide(func(f *plan.Facts) {
		batch = f.Next(d)
		t.noteWorkloads(f, batch.Evict)
	})
	if err != nil {
		return verdict{}, err
	}
	v := verdict{done: batch.Left == 0, blockers: batch.Blockers, progressed: batch.Left < t.left, soon: soonest}
	t.left = batch.Left
	if err := drain.Seal(ctx, t.Kube, batch.Seal); err != nil {
		return verdict{}, err
	}
	if len(batch.Evict)+len(batch.Delete) == 0 {
		if batch.Stranded && t.h.Route == hold.Evacuate && t.h.Revoked == "" {
			return t.revoke(ctx, hold.Requeued) // The next hold on it launches what is missing.
		}
		return v, nil
	}

	before := len(t.evictor.Evicted())
	err = t.carryOut(ctx, batch)
	v.acted, v.progressed = len(batch.Evict) > 0, len(t.evictor.Evicted()) > before
	return v, err
}

// carryOut evicts and deletes a batch's pods, and counts those that went although they had come back to the node.
func (t *task) carryOut(ctx context.Context, batch plan.Batch) error {
	if err := t.confirm(ctx); err != nil {
		return err
	}
	err := cmp.Or(t.evictor.Evict(ctx, batch.Evict), t.evictor.Delete(ctx, batch.Delete))
	returns := batch.Returns(t.evictor.Evicted())
	if len(returns) == 0 {
		return err
	}
	return cmp.Or(err, t.record(ctx, func() { t.h.CountReturns(returns) }))
}

// draining returns the drain as this task knows it, and how soon a refused pod may be tried again.
func (t *task) draining(s subject) (plan.Drain, time.Duration) {
	refused, soonest := t.evictor.Refused()
	return plan.Drain{
		Rollout: t.rollout, Hold: t.h, Node: s.node, Workloads: t.Workloads,
		Evicted: t.evictor.Evicted(), Refused: refused, Asked: t.evictor.Asked(),
	}, soonest
}

// losses is the drain of a machine that is off: its pods have stopped, but its disks still hold data.
func (t *task) losses(s subject) (verdict, error) {
	var blockers []status.Blocker
	err := t.decide(func(f *plan.Facts) {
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
	return verdict{done: len(blockers) == 0, blockers: blockers}, err
}

// Settle waits until the workloads that served from the node have their pods back.
func (r *Runner) Settle(ctx context.Context, req NodeRequest) (NodeResult, error) {
	return r.forward(ctx, req, (*task).settle)
}

func (t *task) settle(context.Context) (verdict, error) {
	if t.settling == nil {
		t.settling = evict.NewSettling(t.Workloads)
	}
	s, err := t.subject(t.h.Member)
	if err != nil {
		return verdict{}, err
	}
	var blockers []status.Blocker
	err = t.decide(func(f *plan.Facts) {
		// Pods that are stuck on a dead node come back only after it has been terminated, if ever.
		if s.node == nil || !s.off() && snapshot.NodeReady(s.node) {
			blockers = t.settling.Check(f.Rules(t.rollout), t.h.Node, plan.AcceptsPending(t.rollout, t.h.Node))
		}
	})
	v := verdict{done: len(blockers) == 0, blockers: blockers, progressed: len(blockers) < t.left}
	t.left = len(blockers)
	if err == nil && !v.done && s.node != nil {
		// A volume that has not left the node is the likeliest reason why its pod does not start.
		var volumes verdict
		volumes, err = t.detach(s)
		v.blockers = append(volumes.blockers, blockers...)
	}
	return v, err
}
