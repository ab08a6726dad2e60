package step

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/mark"
	"github.com/tidegate/tidegate/internal/pool"
	"github.com/tidegate/tidegate/internal/snapshot"
)

// takeOnGuards makes a rollout that is about to close answer for what earlier ones had to leave switched
// off in its pools. An evacuation is left out, because lifting its fence must not wait for a pool.
func (r *Runner) takeOnGuards(ctx context.Context, key hold.Key) error {
	book, err := r.Ledger.Read(ctx)
	if err != nil {
		return err
	}
	rollout := book.Find(key)
	if rollout == nil || !rollout.Working() || rollout.Fence.Zone != "" {
		return nil
	}
	var found []hold.Guard
	for _, ref := range rollout.Pools {
		state, err := r.FreshPool(ctx, ref)
		if err != nil {
			continue // Its tags stay, for the next rollout and for doctor.
		}
		for _, hazard := range state.Guards {
			found = append(found, hold.Guard{Pool: ref, Hazard: hazard})
		}
	}
	_, err = r.Ledger.Update(ctx, func(book *hold.Book) error {
		if rollout := book.Find(key); rollout != nil && rollout.Stage != hold.Closing {
			for _, guard := range found {
				rollout.Guard(guard)
			}
		}
		return nil
	})
	return err
}

// unguard switches hazards on again. It returns a warning for each that must stay off.
func (r *Runner) unguard(ctx context.Context, guards []hold.Guard) (warnings []string, err error) {
	var errs []error
	for _, guard := range guards {
		err := r.unguardOne(ctx, guard)
		if needed, ok := errors.AsType[pool.StillNeededError](err); ok {
			warnings = append(warnings, needed.Warning)
		} else if !errors.Is(err, pool.ErrNotFound) {
			errs = append(errs, err)
		}
	}
	return warnings, errors.Join(errs...)
}

func (r *Runner) unguardOne(ctx context.Context, guard hold.Guard) error {
	provider, err := r.Provider(guard.Pool)
	if err != nil {
		return err
	}
	shift := ""
	if guard.Hazard == pool.Rebalance {
		shift = r.zonalShift(ctx)
	}
	if shift == "" {
		return provider.Unguard(ctx, guard.Pool.Name(), guard.Hazard)
	}

	warning := fmt.Sprintf("%s stays suspended in %s: %s. The next rollout that ends with even zones and no shift resumes it", guard.Hazard, guard.Pool, shift)
	state, err := r.FreshPool(ctx, guard.Pool)
	if err == nil {
		if !slices.Contains(state.Guards, guard.Hazard) {
			return nil // Somebody else suspended it first.
		}
		if slices.Contains(state.Hazards, guard.Hazard) {
			return provider.Unguard(ctx, guard.Pool.Name(), guard.Hazard) // Only the tag is left.
		}
		warning += "; to do that yourself, run `" + state.ResumeCommand + "`"
	}
	return pool.StillNeededError{Warning: warning}
}

// zonalShift says, from a fresh read, why a zonal shift may be active. It returns "" if none is.
func (r *Runner) zonalShift(ctx context.Context) string {
	zone := ""
	r.Cache.Read(func(c *snapshot.Cluster) {
		nodes := c.Nodes()
		if i := slices.IndexFunc(nodes, mark.Shifted); i >= 0 {
			zone = snapshot.Zone(nodes[i])
		}
	})
	if zone == "" && r.Shifts {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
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
