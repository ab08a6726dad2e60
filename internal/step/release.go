package step

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/mark"
	"github.com/tidegate/tidegate/internal/pool"
)

// Release takes the hold's marks off its nodes, and gives its slot back.
func (r *Runner) Release(ctx context.Context, req NodeRequest) (NodeResult, error) {
	result, err := r.forward(ctx, req, (*task).release)
	result.Revoked = result.Revoked && !result.Released // An earlier attempt has done it.
	return result, err
}

func (t *task) release(ctx context.Context) (verdict, error) {
	h, outcome := t.h, t.h.Outcome()
	old, err := t.editNode(ctx, h.Node, h.UID, infallible(t.unmarkTarget))
	if err != nil {
		return verdict{}, err
	}
	var spare subject
	if h.Spare.ID != "" {
		// The step before may have run on a worker that has seen more of the pool.
		if spare, err = t.subject(h.Spare); err == nil && spare.node == nil && !h.Abandoned && !t.vanished(spare) {
			spare, err = t.freshSubject(ctx, h.Spare)
		}
		if err == nil {
			err = t.adopt(ctx, spare)
		}
		if err != nil {
			return verdict{}, err
		}
	}
	return done, t.update(ctx, func() bool {
		if old != nil {
			t.book.Rely(old.ResourceVersion)
		}
		if spare.live {
			t.book.Settle(spare.Member, spare.member.Created)
		}
		// A skip that arrives as the work ends must not leave the node a target.
		same := t.h.Outcome() == outcome || outcome == hold.Done && h.Revoked == ""
		t.h.Revoked = h.Revoked
		t.rollout.Release(t.h, time.Now().UTC())
		return same
	})
}

func (t *task) unmarkTarget(node *corev1.Node) {
	if t.h.Terminated == t.h.Member.ID && t.h.Member.ID != "" {
		mark.Retire(node, t.owner())
	} else {
		mark.Uncordon(node, t.owner())
	}
	if t.h.Outcome() != hold.Requeued {
		mark.Untarget(node, t.Rollout.ID)
	}
}

// adopt leaves the spare in service. An evacuation's stays shielded until the zone is restored.
func (t *task) adopt(ctx context.Context, s subject) error {
	provider, err := t.Provider(s.Pool)
	if err == nil {
		err = provider.Adopt(ctx, s.Pool.Name(), s.ID)
	}
	if err != nil && !errors.Is(err, pool.ErrNotFound) {
		return err
	}
	if s.node == nil {
		return nil
	}
	_, err = t.editNode(ctx, s.node.Name, s.node.UID, infallible(func(node *corev1.Node) {
		if t.h.Terminated == s.ID {
			mark.Retire(node, t.owner())
		} else {
			mark.Uncordon(node, t.owner())
		}
		if t.h.Route != hold.Evacuate {
			mark.Adopt(node, t.Rollout.ID)
		}
	}))
	return err
}
