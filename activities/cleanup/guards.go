package cleanup

import (
	"context"
	"slices"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/cluster/observe"
)

// strayGuards returns a rollout that answers for what is still switched off in pools where no rollout
// is open, or nil if there is nothing. A pool's tags name no rollout, so any ID will do. The ledger may be nil.
func strayGuards(ctx context.Context, world *observe.World, id string, stored *ledger.Ledger) *ledger.Rollout {
	rollout := (&rebuild{ledger: ledger.New(), now: world.Now()}).rollout(id)
	refs, _ := world.AllPools(ctx) // What cannot be read keeps its tags, and doctor reports why.
	for _, ref := range refs {
		if stored != nil && slices.Contains(stored.Pools(), ref) {
			continue
		}
		state, err := world.FreshPool(ctx, ref)
		if err != nil || len(state.Guards) == 0 {
			continue
		}
		rollout.Pools = append(rollout.Pools, ref)
		for _, hazard := range state.Guards {
			rollout.Guard(ledger.Guard{Pool: ref, Hazard: hazard})
		}
	}
	if len(rollout.Guards) == 0 {
		return nil
	}
	return rollout
}
