package step

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/mark"
	"github.com/tidegate/tidegate/internal/plan"
	"github.com/tidegate/tidegate/internal/pool"
	"github.com/tidegate/tidegate/internal/status"
)

// Launch gets the hold its replacement. The order is in the ledger before the pool sees it, so any
// repeat asks for the same machine.
func (r *Runner) Launch(ctx context.Context, req NodeRequest) (NodeResult, error) {
	return r.forward(ctx, req, (*task).launch)
}

func (t *task) launch(ctx context.Context) (verdict, error) {
	h := t.h
	if h.Spare.ID != "" {
		return done, nil
	}
	state := t.sight.Pool(h.Spare.Pool)
	// Until the size has been raised, a new member is somebody else's.
	if h.Order != nil && h.Order.Blind && state.Supplied() > h.Order.Size {
		if paired, err := t.pair(ctx); paired || err != nil {
			return acted, err
		}
	}
	if h.Order == nil {
		if v, err := t.checkTarget(ctx); v != nil || err != nil {
			return *cmp.Or(v, &verdict{}), err
		}
	}
	b, err := t.halted(h.Spare.Pool, h.SpareZone)
	if b == nil && err == nil {
		err = t.decide(func(f *plan.Facts) { b = f.Unsafe(state, h.SpareZone) })
	}
	if b != nil || err != nil {
		return stop(b, err)
	}

	if v, err := t.prepareLaunch(ctx, state); !v.done || err != nil {
		return v, err
	}
	state = t.sight.Pool(state.Ref)

	order := h.Order
	if order == nil {
		// The hold may have waited long since it was admitted.
		unwanted := false
		if err := t.decide(func(f *plan.Facts) { unwanted = f.Overdrawn(t.rollout, h) }); err != nil {
			return verdict{}, err
		}
		if unwanted {
			return t.revoke(ctx, hold.Requeued)
		}
		if state.Blind || t.locked(state.Ref) {
			if locked, err := t.lockPool(ctx, state.Ref); !locked {
				return t.awaitLock(state.Ref), err
			}
			if state, err = t.sight.Refresh(ctx, state.Ref); err != nil {
				return verdict{}, err
			}
			if state.Blind && state.Excess > 0 {
				return pending, nil
			}
		}
		// A workflow that is reset or retried after it was undone has the same key, and counts its holds anew.
		token := fmt.Sprintf("tidegate-%s-%d", digest([]string{t.Rollout.ID, t.Rollout.Run, t.rollout.Opened.Format(time.RFC3339Nano)}), h.ID)
		order = &pool.Order{Token: token, Zone: h.SpareZone, Blind: state.Blind, Size: state.Size, Placed: time.Now().UTC()}
	} else if t.sizeOnItsWay() {
		return pending, t.callErr
	} else if order.Blind && h.Waited(time.Now()) > t.rollout.Spec.ReadyTimeout.Std() {
		return acted, t.record(ctx, func() { t.decline(pool.Launch{Declined: "its size was raised, and it launched nothing"}) })
	} else if order.Blind && time.Since(t.polled) < t.Interval {
		return t.waiting(status.LaunchFailed, string(state.Ref)+" has been asked for a node and has not launched it yet", "wait for it"), nil
	}
	return acted, t.order(ctx, state, order)
}

// prepareLaunch is done when the pool could end no machine of its own choosing, and its size is sound.
func (t *task) prepareLaunch(ctx context.Context, state *pool.State) (verdict, error) {
	safe, err := t.guardPool(ctx, t.Rollout, t.sight, state.Ref, func(state *pool.State) []string { return t.book.GuardsDue(t.rollout, state) })
	if !safe {
		return pending, err
	}
	// An evacuation must not stop over the size, which a launch by token raises from wherever it is.
	if t.h.Route == hold.Evacuate && !state.Blind && t.judgeSize(state.Ref).Contested() {
		return done, nil
	}
	return t.awaitSize(ctx, state.Ref)
}

// sizeOnItsWay reports whether an earlier call may yet set the pool's size. A token makes a late launch
// harmless, but a size that lands after its repeat overwrites whatever has happened since.
func (t *task) sizeOnItsWay() bool {
	return t.h.Order != nil && t.h.Order.Blind && time.Now().Before(t.h.Calling)
}

// order places an order, or repeats it.
func (t *task) order(ctx context.Context, state *pool.State, order *pool.Order) error {
	provider, err := t.Provider(state.Ref)
	if err != nil {
		return err
	}
	var need pool.Need
	var newest time.Time
	if err := t.decide(func(f *plan.Facts) { need, newest = f.Need(t.rollout, t.h), f.Newest(state) }); err != nil {
		return err
	}
	need.Spare = t.spareMark()
	if state.OnDemand {
		_, err := t.editNode(ctx, t.h.Node, t.h.UID, infallible(func(node *corev1.Node) { mark.AwaitSpare(node, t.Rollout.ID) }))
		if err != nil {
			return err
		}
	}

	callCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	lease := time.Now().UTC().Add(callLease)
	err = t.update(ctx, func() bool {
		if t.sizeOnItsWay() || t.book.Repairing(state.Ref, time.Now()) {
			return false
		}
		if t.h.Order == nil {
			t.h.State, t.h.Order = hold.Launched, order
			if t.h.Saw(newest); order.Blind {
				for _, m := range slices.Concat(t.book.Newcomers(state, t.h), t.book.Undated(state, t.h)) {
					t.h.Known = slices.Concat(t.h.Known, []string{m.ID})
				}
			}
		}
		t.h.Calling = lease
		return t.mayAct() && t.h.Spare.ID == "" && !t.locked(state.Ref)
	})
	if err != nil {
		return err
	}

	launch, err := provider.Launch(callCtx, state.Ref.Name(), *t.h.Order, need)
	if t.callErr = err; err != nil {
		return err
	}
	t.polled = time.Now()
	ctx, cancel = finishing(ctx)
	defer cancel()
	return t.record(ctx, func() {
		if t.h.Calling.Equal(lease) {
			t.h.Calling = time.Time{}
		}
		t.book.PoolChanged(state.Ref)
		switch {
		case t.h.Order == nil: // It has been withdrawn or handed over.
		case launch.Member != "":
			t.claim(launch.Member, t.h.SpareZone)
		case launch.Declined != "":
			t.decline(launch)
		}
	})
}

// claim makes a member the hold's spare, within an update.
func (t *task) claim(member, zone string) {
	h := t.h
	if h.Spare.ID == "" {
		t.rollout.Launched(h.Spare.Pool, h.SpareZone)
		h.Spare.ID, h.SpareZone, h.SpareSince = member, zone, time.Now().UTC()
		h.Resizing, h.Calling, h.Known = false, time.Time{}, nil
	}
}

// decline gives up the hold because its pool would not launch, within an update.
func (t *task) decline(launch pool.Launch) {
	if t.h.Revoked == "" {
		t.rollout.Decline(t.h.Spare.Pool, t.h.SpareZone, launch, time.Now().UTC())
		t.h.Revoke(hold.Requeued)
	}
}

// pair claims the member that the pool has launched for the hold without saying so, if there is one.
func (t *task) pair(ctx context.Context) (paired bool, err error) {
	state := t.sight.Pool(t.h.Spare.Pool)
	if _, found := t.book.Pair(state)[t.h]; !found {
		return false, nil
	}
	return true, t.update(ctx, func() bool {
		m, found := t.book.Pair(state)[t.h]
		if found {
			t.claim(m.ID, m.Zone)
		}
		return found
	})
}

func (t *task) spareMark() mark.Spare { return mark.Spare{Rollout: t.Rollout.ID, Node: t.h.Node} }
