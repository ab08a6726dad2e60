package node

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

// Launch gets the hold its replacement. The order is in the ledger before the pool sees it, so any
// repeat asks for the same machine.
func (r *Steps) Launch(ctx context.Context, req call.NodeRequest) (call.NodeResult, error) {
	return r.runUnlessRevoked(ctx, req, func(t *task, ctx context.Context) (wait.Verdict, error) {
		v, err := t.launch(ctx)
		if v.IsDone() && err == nil {
			t.nextWait = t.bootWait()
		}
		return v, err
	})
}

// bootWait returns the waitingFor text of a replacement, or "" if that has joined or cannot be read.
func (t *task) bootWait() string {
	s, err := t.subject(t.h.Replacement)
	if err != nil || s.node != nil {
		return ""
	}
	return t.notReady(s, nodes.NotJoined).Blockers[0].Message
}

func (t *task) launch(ctx context.Context) (wait.Verdict, error) {
	h := t.h
	if h.Replacement.ID != "" {
		return wait.Done, nil
	}
	state := t.sight.Pool(h.Replacement.Pool)
	// Until the size has been raised, a new machine is somebody else's.
	if h.Order != nil && sizeRaised(state, h.Order) {
		if paired, err := t.pair(ctx); paired || err != nil {
			return wait.Acted, err
		}
	}
	if h.Order == nil {
		if v, err := t.checkTarget(ctx); !v.IsDone() || err != nil {
			return v, err
		}
	}
	if v, err := t.prepareLaunch(ctx, state); !v.IsDone() || err != nil {
		return v, err
	}
	state = t.sight.Pool(state.Ref)
	if h.Order == nil {
		return t.newOrder(ctx, state)
	}
	return t.repeatOrder(ctx, state, h.Order)
}

// sizeRaised reports whether a Blind pool has grown since the order was made.
func sizeRaised(state *pool.State, order *pool.Order) bool {
	return order.Blind && state.Supplied() > order.Size
}

// prepareLaunch is done when nothing halts the hold, the pool could end no machine of its own choosing, and its size is sound.
func (t *task) prepareLaunch(ctx context.Context, state *pool.State) (wait.Verdict, error) {
	if v, err := t.checkHalt(t.h.Replacement.Pool, t.h.ReplacementZone); !v.IsDone() || err != nil {
		return v, err
	}
	v, err := t.check(func(f *nodes.Facts) *status.Blocker { return f.Unsafe(state, t.h.ReplacementZone) })
	if !v.IsDone() || err != nil {
		return v, err
	}
	safe, err := t.pools().GuardPool(ctx, t.Rollout, t.sight, state.Ref, func(state *pool.State) []string { return t.ledger.GuardsDue(t.rollout, state) })
	if !safe {
		return wait.Pending, err
	}
	// An evacuation must not stop over the size, which a launch by token raises from wherever it is.
	if t.h.Route.UnderFence() && !state.Blind && t.judgeSize(state.Ref).Contested() {
		return wait.Done, nil
	}
	return t.awaitSize(ctx, state.Ref)
}

func (t *task) newOrder(ctx context.Context, state *pool.State) (wait.Verdict, error) {
	// The hold may have waited long since it was admitted.
	unwanted, err := ask(t, func(f *nodes.Facts) bool { return f.Overdrawn(t.rollout, t.h) })
	if err != nil {
		return wait.Verdict{}, err
	}
	if unwanted {
		return t.revoke(ctx, ledger.Requeued)
	}
	// Another hold's lock also binds a worker that has not found out yet that the pool is Blind.
	if state.Blind || t.attempt().LockedOut(state.Ref) {
		if v, err := t.lockPool(ctx, state.Ref); !v.IsDone() || err != nil {
			return v, err
		}
		state, err = t.sight.Refresh(ctx, state.Ref)
		if err != nil || state.Blind && state.Excess > 0 {
			return wait.Pending, err
		}
	}
	// A workflow that is reset or retried after it was undone has the same key, and counts its holds anew.
	run := wait.Digest([]string{t.Rollout.ID, t.Rollout.Run, t.rollout.Opened.Format(time.RFC3339Nano)})
	token := fmt.Sprintf("tidegate-%s-%d", run, t.h.ID)
	if earlier := len(t.h.Earlier); earlier > 0 {
		token += fmt.Sprint("-", earlier)
	}
	return wait.Acted, t.place(ctx, state, &pool.Order{Token: token, Zone: t.h.ReplacementZone, Blind: state.Blind, Size: state.Size, Placed: t.Now()})
}

func (t *task) repeatOrder(ctx context.Context, state *pool.State, order *pool.Order) (wait.Verdict, error) {
	switch now := t.Now(); {
	case t.h.SettingSize(now):
		return wait.Pending, t.callErr
	case order.Blind && t.h.Waited(now) > t.rollout.Spec.ReadyTimeout.Std():
		return t.decline(ctx, "its size was raised, and it launched nothing")
	case order.Blind && now.Sub(t.orderedAt) < t.Interval:
		return t.waiting(status.LaunchFailed, string(state.Ref)+" has been asked for a node and has not launched it yet", "wait for it"), nil
	}
	return wait.Acted, t.place(ctx, state, order)
}

// place stores an order and then makes its call.
func (t *task) place(ctx context.Context, state *pool.State, order *pool.Order) error {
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
		_, err := t.editNode(ctx, t.h.Node, t.h.UID, func(node *corev1.Node) { mark.AwaitReplacement(node, t.Rollout.ID) })
		if err != nil {
			return err
		}
	}

	callCtx, cancel := context.WithTimeout(ctx, ledger.CallTimeout)
	defer cancel()
	var lease time.Time
	earlier := len(t.h.Earlier)
	err = t.update(ctx, func() (ok bool) {
		if len(t.h.Earlier) != earlier {
			return false // The order's token has had its machine.
		}
		lease, ok = t.attempt().BeginLaunch(order, state, newest, t.Now())
		return ok
	})
	if err != nil {
		return err
	}

	launch, err := provider.Launch(callCtx, state.Ref.Name(), *t.h.Order, need)
	t.callErr = err
	if err != nil {
		return err
	}
	t.orderedAt = t.Now()
	ctx, cancel = wait.Finishing(ctx)
	defer cancel()
	return t.record(ctx, func() { t.attempt().EndLaunch(state.Ref, lease, launch, t.Now()) })
}

// decline gives up the hold because its pool would not launch.
func (t *task) decline(ctx context.Context, why string) (wait.Verdict, error) {
	return wait.Acted, t.record(ctx, func() { t.attempt().Decline(pool.Launch{Declined: why}, t.Now()) })
}

// pair claims the machine that the pool has launched for the hold without saying so, if there is one.
func (t *task) pair(ctx context.Context) (paired bool, err error) {
	state := t.sight.Pool(t.h.Replacement.Pool)
	if _, found := t.ledger.Pair(state)[t.h]; !found {
		return false, nil
	}
	return true, t.update(ctx, func() bool {
		m, found := t.ledger.Pair(state)[t.h]
		if found {
			t.attempt().Claim(m.ID, m.Zone, t.Now())
		}
		return found
	})
}

func (t *task) replacementMark() mark.Replacement {
	return mark.Replacement{Rollout: t.Rollout.ID, Node: t.h.Node}
}
