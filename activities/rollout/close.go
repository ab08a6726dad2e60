package rollout

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/cluster/ledgerstore"
	"github.com/tidegate/tidegate/internal/cluster/marking"
	"github.com/tidegate/tidegate/internal/cluster/observe"
)

// Close removes a rollout's marks, puts its pools' settings back and takes it out of the ledger. It
// aborts a rollout that still has holds, and waits for them to be undone.
func (r *Steps) Close(ctx context.Context, req call.Request) (call.Result, error) {
	key, sets := req.Rollout, r.statefulSets().Resizer()
	var done lifted
	takenOn := false
	result, err := r.Until(ctx, req.Memo, func(ctx context.Context) (wait.Verdict, error) {
		if !takenOn {
			takenOn = r.adoptLeftoverGuards(ctx, key) == nil // The update below meets any trouble with the ledger too.
		}
		l, err := r.LedgerStore.Update(ctx, func(l *ledger.Ledger) error {
			beginClosing(l, l.Find(key))
			return nil
		})
		if errors.Is(err, ledgerstore.ErrMissing) {
			return wait.Acted, r.LedgerStore.Ensure(ctx)
		}
		if err != nil {
			return wait.Verdict{}, err
		}
		rollout := l.Find(key)
		if rollout == nil {
			return wait.Done, nil
		}
		if rollout.Resize.Busy() {
			v, _, err := sets.Try(ctx, l, rollout)
			return v, err
		}
		if rollout.Stage != ledger.Closing {
			return wait.Blocked(status.Blocker{
				Reason: status.TerminationStalled, Wait: true, Message: text.Count(len(rollout.Holds), "hold") + " must be undone first",
				Remedies: []status.Remedy{status.Fix("free the workflows of this rollout's nodes")},
			}), nil
		}
		return r.finishClosing(ctx, l, rollout, &done)
	})
	if result.Done {
		result.Warnings = done.warnings
	}
	return result, err
}

// beginClosing aborts a rollout that still has work. One that has none starts to close, and hands each
// guard over to a rollout that still needs it.
func beginClosing(l *ledger.Ledger, rollout *ledger.Rollout) {
	if rollout == nil || rollout.Stage == ledger.Closing {
		return
	}
	if len(rollout.Holds) > 0 || rollout.Resize.Busy() {
		rollout.Abort()
		return
	}
	rollout.Stage = ledger.Closing
	rollout.Guards = slices.DeleteFunc(rollout.Guards, func(guard ledger.Guard) bool {
		for _, heir := range l.Rollouts {
			if heir.Stage != ledger.Closing && slices.Contains(heir.Pools, guard.Pool) {
				heir.Guard(guard)
				return true
			}
		}
		return false
	})
}

// lifted is what one attempt at closing has switched on again so far.
type lifted struct {
	guards []ledger.Guard
	// warnings name the hazards that had to stay off.
	warnings []string
}

// finishClosing removes a closing rollout's marks and guards, and then its record.
func (r *Steps) finishClosing(ctx context.Context, l *ledger.Ledger, rollout *ledger.Rollout, done *lifted) (wait.Verdict, error) {
	if err := r.unmark(ctx, rollout.ID); err != nil {
		return wait.Verdict{}, err
	}
	// Lifting again while a lease runs out would start a new lease with each failure.
	if !slices.Equal(done.guards, rollout.Guards) {
		if v, err := r.liftGuards(ctx, l, rollout, done); err != nil || !v.IsDone() {
			return v, err
		}
	}
	if removed, err := r.removeUnlessLifting(ctx, rollout); !removed {
		return wait.Blocked(), err
	}
	return wait.Done, nil
}

func (r *Steps) liftGuards(ctx context.Context, l *ledger.Ledger, rollout *ledger.Rollout, done *lifted) (v wait.Verdict, err error) {
	if r.Now().Before(l.Guarding) {
		return wait.Blocked(), nil // A call that switches a hazard off may yet land.
	}
	done.warnings, err = r.pools().Unguard(ctx, rollout)
	switch {
	case errors.Is(err, pool.ErrUnfinished):
		return wait.Pending, nil
	case errors.Is(err, pool.ErrStarting):
		observe.Sleep(ctx, wait.Tick) // The writes for our own lease would start the next try at once.
		return wait.Blocked(status.Blocker{
			Reason: status.ReplacementNotReady, Wait: true, Message: text.Terminal(err.Error()),
			Remedies: []status.Remedy{status.Fix("complete its lifecycle hook, if one holds it")},
		}), nil
	case err != nil:
		return wait.Verdict{}, err
	}
	done.guards = rollout.Guards
	return wait.Done, nil
}

// removeUnlessLifting takes a rollout out of the ledger, unless a call that lifts one of its guards may yet land.
func (r *Steps) removeUnlessLifting(ctx context.Context, rollout *ledger.Rollout) (removed bool, err error) {
	l, err := r.LedgerStore.Update(ctx, func(l *ledger.Ledger) error {
		stored := l.Find(rollout.Key)
		if stored != nil && r.Now().Before(stored.Lifting) {
			return nil
		}
		for _, guard := range rollout.Guards {
			l.PoolChanged(guard.Pool)
		}
		l.Remove(stored)
		return nil
	})
	return err == nil && l.Find(rollout.Key) == nil, err
}

// unmark clears a rollout's marks from every node that the API server says has one.
func (r *Steps) unmark(ctx context.Context, id string) error {
	nodes, err := r.LedgerStore.MarkedNodes(ctx)
	if err != nil {
		return err
	}
	nodes = slices.DeleteFunc(nodes, func(node *corev1.Node) bool { return !slices.Contains(mark.Rollouts(node), id) })
	return r.Sweep(ctx, id, names(nodes))
}

// Sweep clears the marks of a rollout that has ended, from these nodes and from all pods.
func (r *Steps) Sweep(ctx context.Context, id string, nodes []string) error {
	ended := func(l *ledger.Ledger) bool { return l.Ended(id) }
	_, err := marking.EditNodes(ctx, r.Kube, r.LedgerStore, nodes, ended, func(node *corev1.Node) { mark.Clear(node, id) })
	return errors.Join(err, r.PutBackStrays(ctx, id))
}

// adoptLeftoverGuards records the settings that earlier rollouts left switched off in a rollout's pools, so that this
// one restores them as it closes. An evacuation is left out, because lifting its fence must not wait for a pool.
func (r *Steps) adoptLeftoverGuards(ctx context.Context, key ledger.Key) error {
	l, err := r.LedgerStore.Read(ctx)
	if err != nil {
		return err
	}
	rollout := l.Find(key)
	if rollout == nil || !rollout.Working() || rollout.HasFence() {
		return nil
	}
	var found []ledger.Guard
	for _, ref := range rollout.Pools {
		state, err := r.FreshPool(ctx, ref)
		if err != nil {
			continue // Its tags stay, for the next rollout and for doctor.
		}
		for _, hazard := range state.Guards {
			found = append(found, ledger.Guard{Pool: ref, Hazard: hazard})
		}
	}
	_, err = r.LedgerStore.Update(ctx, func(l *ledger.Ledger) error {
		if rollout := l.Find(key); rollout != nil && rollout.Stage != ledger.Closing {
			for _, guard := range found {
				rollout.Guard(guard)
			}
		}
		return nil
	})
	return err
}
