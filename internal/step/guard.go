package step

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/observe"
	"github.com/tidegate/tidegate/internal/pool"
)

// guard switches off what in a rollout's pools would end members behind its back, and repairs their
// sizes. It reports whether all of that is off by now.
func (r *Runner) guard(ctx context.Context, book *hold.Book, rollout *hold.Rollout, sight *observe.Sight) (safe bool, err error) {
	safe = true
	for _, ref := range rollout.Pools {
		guarded, err := r.guardPool(ctx, rollout.Key, sight, ref, func(state *pool.State) []string { return book.GuardsDue(rollout, state) })
		if err == nil && book.Freeze == nil && book.JudgeSize(sight.Pool(ref), time.Now()) == hold.SizeRepairable {
			err = r.repairSize(ctx, sight, ref)
		}
		if err != nil {
			return false, err
		}
		safe = safe && guarded
	}
	return safe, nil
}

// guardPool switches off the hazards of one pool that are due. It reports whether there were none.
func (r *Runner) guardPool(ctx context.Context, key hold.Key, sight *observe.Sight, ref pool.Ref, due func(*pool.State) []string) (safe bool, err error) {
	if sight.Pool(ref) == nil || len(due(sight.Pool(ref))) == 0 {
		return true, nil
	}
	// What is switched off is later switched on again, so an old reading will not do.
	state, err := sight.Refresh(ctx, ref)
	if err != nil {
		return false, err
	}
	hazards := due(state)
	for _, hazard := range hazards {
		if err := r.guardOne(ctx, key, hold.Guard{Pool: ref, Hazard: hazard}); err != nil {
			return false, err
		}
	}
	return len(hazards) == 0, nil
}

func (r *Runner) guardOne(ctx context.Context, key hold.Key, guard hold.Guard) error {
	provider, err := r.Provider(guard.Pool)
	if err != nil {
		return err
	}
	callCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	var earlier, lease time.Time
	_, err = r.Ledger.Update(ctx, func(book *hold.Book) error {
		rollout := book.Find(key)
		// A rollout that is closing would switch it on again after we have switched it off.
		if rollout == nil || !rollout.Working() || slices.ContainsFunc(book.Rollouts, func(o *hold.Rollout) bool {
			return o.Stage == hold.Closing && slices.Contains(o.Guards, guard)
		}) {
			return errChanged
		}
		rollout.Guard(guard)
		book.PoolChanged(guard.Pool)
		earlier, lease = book.Guarding, time.Now().UTC().Add(callLease)
		book.Guarding = lease
		return nil
	})
	if err != nil {
		return err
	}
	err = provider.Guard(callCtx, guard.Pool.Name(), guard.Hazard)
	if err != nil && !errors.Is(err, pool.ErrRefused) {
		return err
	}
	// This call has been answered. One that an earlier attempt made keeps its lease.
	ctx, cancel = finishing(ctx)
	defer cancel()
	_, recordErr := r.Ledger.Update(ctx, func(book *hold.Book) error {
		if book.Guarding.Equal(lease) {
			book.Guarding = earlier
		}
		return nil
	})
	return errors.Join(err, recordErr)
}
