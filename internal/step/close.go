package step

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/ledger"
	"github.com/tidegate/tidegate/internal/mark"
	"github.com/tidegate/tidegate/internal/pool"
	"github.com/tidegate/tidegate/internal/status"
	"github.com/tidegate/tidegate/internal/text"
)

// Close removes a rollout's marks, puts its pools' settings back and takes it out of the ledger. It
// aborts a rollout that still has holds, and waits for them to be undone.
func (r *Runner) Close(ctx context.Context, req Request) (Result, error) {
	key, sets := req.Rollout, r.resizer()
	var warnings []string
	takenOn := false
	result, err := r.wait(ctx, req.Memo, func(ctx context.Context) (verdict, error) {
		if !takenOn {
			takenOn = r.takeOnGuards(ctx, key) == nil // The update below meets any trouble with the ledger too.
		}
		book, err := r.Ledger.Update(ctx, func(book *hold.Book) error {
			beginClosing(book, book.Find(key))
			return nil
		})
		if errors.Is(err, ledger.ErrMissing) {
			return acted, r.Ledger.Ensure(ctx)
		}
		if err != nil {
			return verdict{}, err
		}
		rollout := book.Find(key)
		if rollout == nil {
			return done, nil
		}
		if rollout.Resize.Busy() {
			v, _, err := sets.try(ctx, book, rollout)
			return v, err
		}
		if rollout.Stage != hold.Closing {
			return blocked(status.Blocker{
				Reason: status.TerminationStalled, Wait: true, Message: text.Count(len(rollout.Holds), "hold") + " must be undone first",
				Remedies: []status.Remedy{status.Fix("free the workflows of this rollout's nodes")},
			}), nil
		}

		if err := r.unmark(ctx, key.ID); err != nil {
			return verdict{}, err
		}
		if len(rollout.Guards) > 0 && time.Now().Before(book.Guarding) {
			return verdict{}, nil
		}
		warnings, err = r.unguard(ctx, rollout.Guards)
		if errors.Is(err, pool.ErrStarting) {
			return blocked(status.Blocker{
				Reason: status.ReplacementNotReady, Wait: true, Message: text.Terminal(err.Error()),
				Remedies: []status.Remedy{status.Fix("complete its lifecycle hook, if one holds it")},
			}), nil
		}
		if err != nil {
			return verdict{}, err
		}
		_, err = r.Ledger.Update(ctx, func(book *hold.Book) error {
			for _, guard := range rollout.Guards {
				book.PoolChanged(guard.Pool)
			}
			book.Remove(book.Find(key))
			return nil
		})
		return done, err
	})
	if result.Done {
		result.Warnings = warnings
	}
	return result, err
}

// beginClosing leaves a rollout only those guards that no other rollout needs.
func beginClosing(book *hold.Book, rollout *hold.Rollout) {
	if rollout == nil || rollout.Stage == hold.Closing {
		return
	}
	if len(rollout.Holds) > 0 || rollout.Resize.Busy() {
		rollout.Abort()
		return
	}
	rollout.Stage = hold.Closing
	rollout.Guards = slices.DeleteFunc(rollout.Guards, func(guard hold.Guard) bool {
		for _, heir := range book.Rollouts {
			if heir.Stage != hold.Closing && slices.Contains(heir.Pools, guard.Pool) {
				heir.Guard(guard)
				return true
			}
		}
		return false
	})
}

// unmark clears a rollout's marks from every node that the API server says has one.
func (r *Runner) unmark(ctx context.Context, id string) error {
	nodes, err := r.Ledger.MarkedNodes(ctx)
	if err != nil {
		return err
	}
	nodes = slices.DeleteFunc(nodes, func(node *corev1.Node) bool { return !slices.Contains(mark.Rollouts(node), id) })
	return r.Sweep(ctx, id, names(nodes))
}

// Sweep clears from nodes the marks of a rollout that has ended.
func (r *Runner) Sweep(ctx context.Context, id string, nodes []string) error {
	ended := func(book *hold.Book) bool { return book.Ended(id) }
	_, err := r.editNodes(ctx, nodes, ended, func(node *corev1.Node) { mark.Clear(node, id) })
	return err
}
