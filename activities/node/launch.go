package node

import (
	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/cluster/marking"

	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

// Launch gets the hold its replacement. The order is in the ledger before the pool sees it, so any
// repeat asks for the same machine.
func (r *Steps) Launch(ctx context.Context, req call.NodeRequest) (call.NodeResult, error) {
	return r.forward(ctx, req, (*task).launch)
}

func (t *task) launch(ctx context.Context) (wait.Verdict, error) {
	h := t.h
	if h.Replacement.ID != "" {
		return wait.Done, nil
	}
	state := t.sight.Pool(h.Replacement.Pool)
	// Until the size has been raised, a new member is somebody else's.
	if h.Order != nil && h.Order.Blind && state.Supplied() > h.Order.Size {
		if paired, err := t.pair(ctx); paired || err != nil {
			return wait.Acted, err
		}
	}
	if h.Order == nil {
		if v, err := t.checkTarget(ctx); v != nil || err != nil {
			return *cmp.Or(v, &wait.Verdict{}), err
		}
	}
	b, err := t.halted(h.Replacement.Pool, h.ReplacementZone)
	if b == nil && err == nil {
		err = t.decide(func(f *nodes.Facts) { b = f.Unsafe(state, h.ReplacementZone) })
	}
	if b != nil || err != nil {
		return stop(b, err)
	}

	if v, err := t.prepareLaunch(ctx, state); !v.IsDone() || err != nil {
		return v, err
	}
	state = t.sight.Pool(state.Ref)

	order := h.Order
	if order == nil {
		// The hold may have waited long since it was admitted.
		unwanted := false
		if err := t.decide(func(f *nodes.Facts) { unwanted = f.Overdrawn(t.rollout, h) }); err != nil {
			return wait.Verdict{}, err
		}
		if unwanted {
			return t.revoke(ctx, ledger.Requeued)
		}
		if state.Blind || t.locked(state.Ref) {
			if locked, err := t.lockPool(ctx, state.Ref); !locked {
				return t.awaitLock(state.Ref), err
			}
			if state, err = t.sight.Refresh(ctx, state.Ref); err != nil {
				return wait.Verdict{}, err
			}
			if state.Blind && state.Excess > 0 {
				return wait.Pending, nil
			}
		}
		// A workflow that is reset or retried after it was undone has the same key, and counts its holds anew.
		token := fmt.Sprintf("tidegate-%s-%d", wait.Digest([]string{t.Rollout.ID, t.Rollout.Run, t.rollout.Opened.Format(time.RFC3339Nano)}), h.ID)
		order = &pool.Order{Token: token, Zone: h.ReplacementZone, Blind: state.Blind, Size: state.Size, Placed: time.Now().UTC()}
	} else if t.sizeOnItsWay() {
		return wait.Pending, t.callErr
	} else if order.Blind && h.Waited(time.Now()) > t.rollout.Spec.ReadyTimeout.Std() {
		return wait.Acted, t.record(ctx, func() { t.decline(pool.Launch{Declined: "its size was raised, and it launched nothing"}) })
	} else if order.Blind && time.Since(t.polled) < t.Interval {
		return t.waiting(status.LaunchFailed, string(state.Ref)+" has been asked for a node and has not launched it yet", "wait for it"), nil
	}
	return wait.Acted, t.order(ctx, state, order)
}

// prepareLaunch is done when the pool could end no machine of its own choosing, and its size is sound.
func (t *task) prepareLaunch(ctx context.Context, state *pool.State) (wait.Verdict, error) {
	safe, err := t.pools().GuardPool(ctx, t.Rollout, t.sight, state.Ref, func(state *pool.State) []string { return t.ledger.GuardsDue(t.rollout, state) })
	if !safe {
		return wait.Pending, err
	}
	// An evacuation must not stop over the size, which a launch by token raises from wherever it is.
	if t.h.Route == ledger.Evacuate && !state.Blind && t.judgeSize(state.Ref).Contested() {
		return wait.Done, nil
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
	if err := t.decide(func(f *nodes.Facts) { need, newest = f.Need(t.rollout, t.h), f.Newest(state) }); err != nil {
		return err
	}
	need.Replacement = t.replacementMark()
	if state.OnDemand {
		_, err := marking.EditNode(ctx, t.Kube, t.h.Node, t.h.UID, marking.Infallible(func(node *corev1.Node) { mark.AwaitReplacement(node, t.Rollout.ID) }))
		if err != nil {
			return err
		}
	}

	callCtx, cancel := context.WithTimeout(ctx, ledger.CallTimeout)
	defer cancel()
	lease := time.Now().UTC().Add(ledger.CallLease)
	err = t.update(ctx, func() bool {
		if t.sizeOnItsWay() || t.ledger.Repairing(state.Ref, time.Now()) {
			return false
		}
		if t.h.Order == nil {
			t.h.State, t.h.Order = ledger.Launched, order
			if t.h.Saw(newest); order.Blind {
				for _, m := range slices.Concat(t.ledger.Newcomers(state, t.h), t.ledger.Undated(state, t.h)) {
					t.h.Known = slices.Concat(t.h.Known, []string{m.ID})
				}
			}
		}
		t.h.Calling = lease
		return t.mayAct() && t.h.Replacement.ID == "" && !t.locked(state.Ref)
	})
	if err != nil {
		return err
	}

	launch, err := provider.Launch(callCtx, state.Ref.Name(), *t.h.Order, need)
	if t.callErr = err; err != nil {
		return err
	}
	t.polled = time.Now()
	ctx, cancel = wait.Finishing(ctx)
	defer cancel()
	return t.record(ctx, func() {
		if t.h.Calling.Equal(lease) {
			t.h.Calling = time.Time{}
		}
		t.ledger.PoolChanged(state.Ref)
		switch {
		case t.h.Order == nil: // It has been withdrawn or handed over.
		case launch.Machine != "":
			t.claim(launch.Machine, t.h.ReplacementZone)
		case launch.Declined != "":
			t.decline(launch)
		}
	})
}

// claim makes a member the hold's spare, within an update.
func (t *task) claim(machine, zone string) {
	h := t.h
	if h.Replacement.ID == "" {
		t.rollout.Launched(h.Replacement.Pool, h.ReplacementZone)
		h.Replacement.ID, h.ReplacementZone, h.ReplacementSince = machine, zone, time.Now().UTC()
		h.Resizing, h.Calling, h.Known = false, time.Time{}, nil
	}
}

// decline gives up the hold because its pool would not launch, within an update.
func (t *task) decline(launch pool.Launch) {
	if t.h.Revoked == "" {
		t.rollout.Decline(t.h.Replacement.Pool, t.h.ReplacementZone, launch, time.Now().UTC())
		t.h.Revoke(ledger.Requeued)
	}
}

// pair claims the member that the pool has launched for the hold without saying so, if there is one.
func (t *task) pair(ctx context.Context) (paired bool, err error) {
	state := t.sight.Pool(t.h.Replacement.Pool)
	if _, found := t.ledger.Pair(state)[t.h]; !found {
		return false, nil
	}
	return true, t.update(ctx, func() bool {
		m, found := t.ledger.Pair(state)[t.h]
		if found {
			t.claim(m.ID, m.Zone)
		}
		return found
	})
}

func (t *task) replacementMark() mark.Replacement {
	return mark.Replacement{Rollout: t.Rollout.ID, Node: t.h.Node}
}
