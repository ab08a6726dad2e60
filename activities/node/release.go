package node

import (
	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/cluster/marking"

	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
)

// Release takes the hold's marks off its nodes, and gives its slot back.
func (r *Steps) Release(ctx context.Context, req call.NodeRequest) (call.NodeResult, error) {
	result, err := r.forward(ctx, req, (*task).release)
	result.Revoked = result.Revoked && !result.Released // An earlier attempt has done it.
	return result, err
}

func (t *task) release(ctx context.Context) (wait.Verdict, error) {
	h, outcome := t.h, t.h.Outcome()
	old, err := marking.EditNode(ctx, t.Kube, h.Node, h.UID, marking.Infallible(t.unmarkTarget))
	if err != nil {
		return wait.Verdict{}, err
	}
	var replacement subject
	if h.Replacement.ID != "" {
		// The step before may have run on a worker that has seen more of the pool.
		if replacement, err = t.subject(h.Replacement); err == nil && replacement.node == nil && !h.Abandoned && !t.vanished(replacement) {
			replacement, err = t.freshSubject(ctx, h.Replacement)
		}
		if err == nil {
			err = t.adopt(ctx, replacement)
		}
		if err != nil {
			return wait.Verdict{}, err
		}
	}
	return wait.Done, t.update(ctx, func() bool {
		if old != nil {
			t.ledger.RequireNodeVersion(old.ResourceVersion)
		}
		if replacement.live {
			t.ledger.Settle(replacement.Machine, replacement.machine.Created)
		}
		// A skip that arrives as the work ends must not leave the node a target.
		same := t.h.Outcome() == outcome || outcome == ledger.Done && h.Revoked == ""
		t.h.Revoked = h.Revoked
		t.rollout.Release(t.h, time.Now().UTC())
		return same
	})
}

func (t *task) unmarkTarget(node *corev1.Node) {
	if t.h.Terminated == t.h.Machine.ID && t.h.Machine.ID != "" {
		mark.Retire(node, t.owner())
	} else {
		mark.Uncordon(node, t.owner())
	}
	if t.h.Outcome() != ledger.Requeued {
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
	_, err = marking.EditNode(ctx, t.Kube, s.node.Name, s.node.UID, marking.Infallible(func(node *corev1.Node) {
		if t.h.Terminated == s.ID {
			mark.Retire(node, t.owner())
		} else {
			mark.Uncordon(node, t.owner())
		}
		if t.h.Route != ledger.Evacuate {
			mark.Adopt(node, t.Rollout.ID)
		}
	}))
	return err
}
