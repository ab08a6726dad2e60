package step

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/mark"
	"github.com/tidegate/tidegate/internal/plan"
	"github.com/tidegate/tidegate/internal/pool"
	"github.com/tidegate/tidegate/internal/status"
)

// Undo ends a revoked hold: it finishes a termination that was committed, and otherwise puts the
// node back in service and removes the spare. Abort, skip, cleanup and recovery all come here.
func (r *Runner) Undo(ctx context.Context, req NodeRequest) (NodeResult, error) {
	return r.run(ctx, req, true, (*task).undo)
}

func (t *task) undo(ctx context.Context) (verdict, error) {
	h := t.h
	if h.Revoked == "" {
		return t.revoke(ctx, hold.Requeued)
	}
	if h.State == hold.Committed {
		if h.Abandoned && h.Terminated == "" && time.Now().Before(h.Calling) {
			return pending, nil
		}
		if !h.Abandoned {
			if v, err := t.retire(ctx, h.Member, h.Route != hold.Refill); !v.done || err != nil {
				return v, err
			}
		}
		return t.release(ctx)
	}

	if h.Order != nil && h.Spare.ID == "" {
		return t.withdraw(ctx)
	}
	if h.Spare.ID == "" || h.Abandoned {
		return t.release(ctx)
	}
	if keep, err := t.keepsSpare(); keep || err != nil {
		if err != nil {
			return verdict{}, err
		}
		return t.release(ctx)
	}
	if v, err := t.retire(ctx, h.Spare, true); !v.done || err != nil {
		return v, err
	}
	return acted, t.record(ctx, func() { t.h.Spare.ID, t.h.Order = "", nil })
}

// putBack returns the hold's node to service.
func (t *task) putBack(ctx context.Context) error {
	if t.uncordoned || t.h.Revoked == "" || t.h.State == hold.Committed {
		return nil
	}
	// An old attempt may be about to cordon. It has read the node's version, so that must change.
	if t.h.HasSlot() {
		if _, err := t.editNode(ctx, t.h.Node, t.h.UID, infallible(func(node *corev1.Node) {
			if !mark.HeldBy(node, t.owner()) {
				mark.Touch(node)
			}
		})); err != nil {
			return err
		}
	}
	node, err := t.editNode(ctx, t.h.Node, t.h.UID, infallible(t.unmarkTarget))
	if err == nil && node != nil && t.h.HasSlot() {
		// The spare's pods may need the node, so no decision is made until the cache shows it open.
		err = t.record(ctx, func() { t.book.Rely(node.ResourceVersion) })
	}
	t.uncordoned = err == nil
	return err
}

// keepsSpare reports whether an evacuation has use for the spare of a hold that it gives up.
func (t *task) keepsSpare() (keep bool, err error) {
	if t.h.Route != hold.Evacuate {
		return false, nil
	}
	err = t.decide(func(f *plan.Facts) {
		// Not even an abort takes capacity away while a zone is impaired.
		keep = (t.rollout.Working() || len(f.Impaired) > 0 || f.ZonesErr != nil) && f.Unusable(f.Node(t.h.Spare)) == ""
	})
	return keep, err
}

// withdraw finds out what became of an order whose member is not known.
func (t *task) withdraw(ctx context.Context) (verdict, error) {
	h := t.h
	if err := t.sight.Unread(h.Spare.Pool); err != nil {
		return verdict{}, err
	}
	if h.Order.Blind && t.sight.Pool(h.Spare.Pool).Supplied() > h.Order.Size || h.Order.Token == "" {
		if v, err := t.identify(ctx, *h.Order); !v.done || err != nil {
			return v, err
		}
	}
	if time.Now().Before(h.Calling) {
		return pending, nil
	}
	provider, err := t.Provider(h.Spare.Pool)
	member := ""
	if err == nil {
		member, err = provider.Withdraw(ctx, h.Spare.Pool.Name(), *h.Order)
	}
	if err != nil && !errors.Is(err, pool.ErrNotFound) {
		return verdict{}, err
	}
	if h.Order.Blind {
		state, err := t.sight.Refresh(ctx, h.Spare.Pool)
		if err != nil {
			return verdict{}, err
		}
		// A size that is still raised means that the member is on its way, or the reading is old.
		if t.polled = cmp.Or(t.polled, time.Now()); state.Supplied() > h.Order.Size {
			if v, err := t.identify(ctx, *h.Order); !v.done || err != nil {
				return v, err
			}
			if !shows(state, t.polled) {
				return pending, nil
			}
		}
	}
	return acted, t.record(ctx, func() {
		if member != "" {
			t.claim(member, t.h.SpareZone)
		} else if t.h.Spare.ID == "" {
			t.h.Order, t.h.Resizing = nil, false
		}
		t.book.PoolChanged(t.h.Spare.Pool)
	})
}

// identify claims the member that has filled a Blind order. It is done if the reading has none that could have.
func (t *task) identify(ctx context.Context, order pool.Order) (verdict, error) {
	if paired, err := t.pair(ctx); paired || err != nil {
		return acted, err
	}
	state := t.sight.Pool(t.h.Spare.Pool)
	// Others may have raised the size too, so one unfilled place does not show that ours is.
	mayBeFilled := state.Unfilled == 0 || state.Unfilled < state.Size-order.Size
	if undated := t.book.Undated(state, t.h); len(undated) > 0 && mayBeFilled {
		return blocked(status.Blocker{
			Reason: status.LaunchFailed, Node: t.h.Node, Objects: []string{"instance/" + undated[0].ID}, Wait: true,
			Message:  undated[0].ID + " may be this node's replacement, and " + string(state.Ref) + " cannot tell yet when it was launched",
			Remedies: []status.Remedy{status.Fix("wait until the cloud answers")},
		}), nil
	}
	return done, nil
}
