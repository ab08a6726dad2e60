package hold

import (
	"cmp"
	"slices"

	"github.com/tidegate/tidegate/internal/pool"
)

// Claimed returns the IDs of a pool's members that the ledger already accounts for.
func (b *Book) Claimed(ref pool.Ref) map[string]bool {
	claimed := map[string]bool{}
	claim := func(m Member) {
		if m.Pool == ref && m.ID != "" {
			claimed[m.ID] = true
		}
	}
	for _, r := range b.Rollouts {
		for _, h := range r.Holds {
			claim(h.Member)
			claim(h.Spare)
		}
		for _, m := range r.Fence.Added {
			claim(m)
		}
	}
	return claimed
}

// Pair gives each hold that awaits a member of this pool one new member that nobody has claimed.
// Holds and members are matched oldest to oldest, so that an early hold never takes the only
// member that is new enough for a later one.
func (b *Book) Pair(state *pool.State) map[*Hold]pool.Member {
	var waiting []*Hold
	for _, h := range b.Holds {
		if h.Spare.Pool == state.Ref && h.AwaitsMember() {
			waiting = append(waiting, h)
		}
	}
	if len(waiting) == 0 {
		return nil
	}
	slices.SortStableFunc(waiting, func(a, b *Hold) int { return a.Newest.Compare(b.Newest) })

	pairs := map[*Hold]pool.Member{}
	for _, m := range b.Newcomers(state, waiting[0]) {
		if len(waiting) > 0 && m.Created.After(waiting[0].Newest) {
			pairs[waiting[0]], waiting = m, waiting[1:]
		}
	}
	return pairs
}

// Newcomers returns the unclaimed, live members launched since the hold last looked, oldest first.
func (b *Book) Newcomers(state *pool.State, h *Hold) []pool.Member {
	claimed := b.Claimed(state.Ref)
	var members []pool.Member
	for _, m := range state.Members {
		if m.Created.After(h.Newest) && m.Phase != pool.Terminating && !claimed[m.ID] {
			members = append(members, m)
		}
	}
	slices.SortFunc(members, func(a, b pool.Member) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID))
	})
	return members
}
