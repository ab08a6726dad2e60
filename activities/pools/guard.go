// Package pools keeps the cloud from ending machines while rollouts work on its pools.
package pools

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/cluster/observe"
)

// Keeper guards the pools of one cluster.
type Keeper struct{ *wait.Loop }

// Guard switches off what in a rollout's pools would end machines behind its back, and repairs their
// sizes. It reports whether all of that is off by now.
func (r Keeper) Guard(ctx context.Context, l *ledger.Ledger, rollout *ledger.Rollout, sight *observe.Sight) (safe bool, err error) {
	safe = true
	for _, ref := range rollout.Pools {
		guarded, err := r.GuardPool(ctx, rollout.Key, sight, ref, func(state *pool.State) []string { return l.GuardsDue(rollout, state) })
		if err == nil && l.Freeze == nil && l.JudgeSize(sight.Pool(ref), r.Now()) == ledger.SizeRepairable {
			err = r.RepairSize(ctx, sight, ref)
		}
		if err != nil {
			return false, err
		}
		safe = safe && guarded
	}
	return safe, nil
}

// GuardPool switches off the hazards of one pool that are due. It returns true only if there were none.
func (r Keeper) GuardPool(ctx context.Context, key ledger.Key, sight *observe.Sight, ref pool.Ref, due func(*pool.State) []string) (safe bool, err error) {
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
		if err := r.guardOne(ctx, key, ledger.Guard{Pool: ref, Hazard: hazard}); err != nil {
			return false, err
		}
	}
	return len(hazards) == 0, nil
}

func (r Keeper) guardOne(ctx context.Context, key ledger.Key, guard ledger.Guard) error {
	provider, err := r.Provider(guard.Pool)
	if err != nil {
		return err
	}
	callCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ledger.CallTimeout)
	defer cancel()
	var earlier, lease time.Time
	_, err = r.LedgerStore.Update(ctx, func(l *ledger.Ledger) error {
		rollout := l.Find(key)
		if rollout == nil || !rollout.Working() {
			return wait.ErrChanged
		}
		if err := awaitLift(l, guard); err != nil {
			return err
		}
		rollout.Guard(guard)
		l.PoolChanged(guard.Pool)
		earlier, lease = l.Guarding, r.Now().Add(ledger.CallLease)
		l.Guarding = lease
		return nil
	})
	if err != nil {
		return err
	}
	err = provider.Guard(callCtx, guard.Pool.Name(), guard.Hazard)
	if errors.Is(err, pool.ErrUnfinished) {
		return nil // The pool still shows the hazard, so the next try goes on. The lease stays.
	}
	if !answeredInTime(callCtx, err) {
		return err
	}
	// This call has been answered. One that an earlier attempt made keeps its lease.
	ctx, cancel = wait.Finishing(ctx)
	defer cancel()
	_, recordErr := r.LedgerStore.Update(ctx, func(l *ledger.Ledger) error {
		if l.Guarding.Equal(lease) {
			l.Guarding = earlier
		}
		return nil
	})
	return errors.Join(err, recordErr)
}

// answeredInTime reports whether nothing more can come of a call to Guard or Unguard, so that its lease can end early.
// One that used up its time might have returned before its writes showed in the pool.
func answeredInTime(callCtx context.Context, err error) bool {
	_, stillNeeded := errors.AsType[pool.StillNeededError](err)
	answered := err == nil || stillNeeded || errors.Is(err, pool.ErrRefused) || errors.Is(err, pool.ErrStarting) || errors.Is(err, pool.ErrNotFound)
	end, _ := callCtx.Deadline()
	return answered && time.Now().Before(end)
}

// liftPatience is how long a rollout waits for a closing one before that is a pause. It outlasts a few leases.
const liftPatience = 3 * ledger.CallLease

// awaitLift returns an error that names the closing rollout, if one may yet switch this hazard on again.
func awaitLift(l *ledger.Ledger, guard ledger.Guard) error {
	i := slices.IndexFunc(l.Rollouts, func(r *ledger.Rollout) bool { return r.Stage == ledger.Closing && slices.Contains(r.Guards, guard) })
	if i < 0 {
		return nil
	}
	message := text.Terminal(fmt.Sprintf("rollout %s is still putting back the settings of %s", l.Rollouts[i].ID, guard.Pool))
	return wait.PauseError{Err: errors.New(message), Patience: liftPatience, Blocker: status.Blocker{
		Reason: status.CompetingController, Wait: true, Message: message,
		Remedies: []status.Remedy{status.Fix("clear what that rollout's status shows, or run tidegate cleanup for it if its workflow has ended")},
	}}
}

// RepairSize puts back a size that an outsider has lowered under our surge. The write is an absolute
// number, so it takes a lease that keeps our launches and terminations out meanwhile.
func (r Keeper) RepairSize(ctx context.Context, sight *observe.Sight, ref pool.Ref) error {
	provider, err := r.Provider(ref)
	if err != nil {
		return err
	}
	state, err := sight.Refresh(ctx, ref)
	if err != nil {
		return err
	}
	callCtx, cancel := context.WithTimeout(ctx, ledger.CallTimeout)
	defer cancel()
	lease := r.Now().Add(ledger.CallLease)
	_, err = r.LedgerStore.Update(ctx, func(l *ledger.Ledger) error {
		if l.Freeze != nil || l.JudgeSize(state, r.Now()) != ledger.SizeRepairable {
			return wait.ErrChanged
		}
		l.SetRepair(ref, ledger.Repair{Calling: lease})
		return nil
	})
	if err != nil {
		return err
	}

	raised, err := provider.KeepAll(callCtx, ref.Name(), state.Size, state.Excess)
	if err != nil && !errors.Is(err, pool.ErrRefused) {
		return err // The write may yet land, so the lease stays.
	}
	var repair ledger.Repair
	if raised {
		repair.Done = r.Now()
		r.Log.Warn("put back a size that something else had lowered", zap.String("pool", string(ref)), zap.Int("size", state.Size), zap.Int("excess", state.Excess))
	}
	ctx, cancel = wait.Finishing(ctx)
	defer cancel()
	_, recordErr := r.LedgerStore.Update(ctx, func(l *ledger.Ledger) error {
		if l.Repairs[ref].Calling.Equal(lease) {
			l.SetRepair(ref, repair)
		}
		l.PoolChanged(ref)
		return nil
	})
	return errors.Join(err, recordErr)
}
