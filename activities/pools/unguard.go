package pools

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// Unguard switches a closing rollout's hazards on again. It returns a warning for each that must stay off.
func (r Keeper) Unguard(ctx context.Context, rollout *ledger.Rollout) (warnings []string, err error) {
	var errs []error
	for _, guard := range rollout.Guards {
		err := r.unguardOne(ctx, rollout.Key, guard)
		if needed, ok := errors.AsType[pool.StillNeededError](err); ok {
			warnings = append(warnings, needed.Warning)
		} else if !errors.Is(err, pool.ErrNotFound) {
			errs = append(errs, err)
		}
	}
	return warnings, errors.Join(errs...)
}

func (r Keeper) unguardOne(ctx context.Context, key ledger.Key, guard ledger.Guard) error {
	provider, err := r.Provider(guard.Pool)
	if err != nil {
		return err
	}
	shift := ""
	if guard.Hazard == pool.Rebalance {
		shift = r.zonalShift(ctx)
	}
	if shift == "" {
		return r.liftUnlessClosed(ctx, key, provider, guard)
	}

	warning := fmt.Sprintf("%s stays suspended in %s: %s. The next rollout that ends with even zones and no shift resumes it", guard.Hazard, guard.Pool, shift)
	state, err := r.FreshPool(ctx, guard.Pool)
	if err == nil {
		if !slices.Contains(state.Guards, guard.Hazard) {
			return nil // Somebody else suspended it first.
		}
		if slices.Contains(state.Hazards, guard.Hazard) {
			return r.liftUnlessClosed(ctx, key, provider, guard) // Only the tag is left.
		}
		warning += "; to do that yourself, run `" + state.ResumeCommand + "`"
	}
	return pool.StillNeededError{Warning: warning}
}

// liftUnlessClosed lifts a guard, unless another attempt has closed the rollout: the guard may then be a later
// rollout's. Its lease keeps other attempts from closing the rollout while the call may still land.
func (r Keeper) liftUnlessClosed(ctx context.Context, key ledger.Key, provider pool.Provider, guard ledger.Guard) error {
	callCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ledger.CallTimeout)
	defer cancel()
	var earlier, lease time.Time
	_, err := r.LedgerStore.Update(ctx, func(l *ledger.Ledger) error {
		rollout := l.Find(key)
		if rollout == nil {
			return wait.ErrChanged
		}
		earlier, lease = rollout.Lifting, r.Now().Add(ledger.CallLease)
		rollout.Lifting = lease
		return nil
	})
	if err != nil {
		return err
	}
	err = provider.Unguard(callCtx, guard.Pool.Name(), guard.Hazard)
	if !answeredInTime(callCtx, err) {
		return err
	}
	// A call that another attempt made keeps its lease.
	ctx, cancel = wait.Finishing(ctx)
	defer cancel()
	_, recordErr := r.LedgerStore.Update(ctx, func(l *ledger.Ledger) error {
		if rollout := l.Find(key); rollout != nil && rollout.Lifting.Equal(lease) {
			rollout.Lifting = earlier
		}
		return nil
	})
	return errors.Join(err, recordErr)
}

// zonalShift says, from a fresh read, why a zonal shift may be active. It returns "" if none is.
func (r Keeper) zonalShift(ctx context.Context) string {
	zone := ""
	r.Cache.Read(func(c *snapshot.Cluster) {
		nodes := c.Nodes()
		if i := slices.IndexFunc(nodes, mark.Shifted); i >= 0 {
			zone = snapshot.Zone(nodes[i])
		}
	})
	if zone == "" && r.Shifts {
		ctx, cancel := context.WithTimeout(ctx, ledger.CallTimeout)
		defer cancel()
		shifts, err := r.Zones.Impaired(ctx)
		if err != nil {
			return "a zonal shift may be active, and that cannot be checked (" + err.Error() + ")"
		}
		if len(shifts) > 0 {
			zone = shifts[0].Zone
		}
	}
	if zone == "" {
		return ""
	}
	return "a zonal shift away from " + zone + " is active"
}
