package hold

import (
	"cmp"
	"slices"
	"time"

	"github.com/tidegate/tidegate/internal/pool"
)

// claimed returns the IDs of a pool's members that the ledger already accounts for.
func (b *Book) claimed(ref pool.Ref) map[string]bool {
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

	free := b.unclaimed(state, waiting[0].Newest)
	for _, h := range waiting {
		free = slices.DeleteFunc(free, h.mayHaveLaunched)
	}
	pairs := map[*Hold]pool.Member{}
	for _, h := range waiting {
		if i := slices.IndexFunc(free, h.isNew); i >= 0 && (h.Order == nil || h.Order.Blind) {
			pairs[h] = free[i]
			free = slices.Delete(free, i, i+1)
		}
	}
	return pairs
}

// Newcomers returns the unclaimed, live members launched since the hold last looked, oldest first.
func (b *Book) Newcomers(state *pool.State, h *Hold) []pool.Member {
	return slices.DeleteFunc(b.unclaimed(state, h.Newest), func(m pool.Member) bool { return !h.isNew(m) })
}

// Undated returns the unclaimed, live members that may be new to the hold, but whose age the pool cannot tell.
func (b *Book) Undated(state *pool.State, h *Hold) []pool.Member {
	claimed := b.claimed(state.Ref)
	return slices.DeleteFunc(slices.Clone(state.Members), func(m pool.Member) bool {
		return !m.Created.IsZero() || m.Phase == pool.Terminating || claimed[m.ID] || slices.Contains(h.Known, m.ID)
	})
}

func (h *Hold) isNew(m pool.Member) bool {
	return m.Created.After(h.Newest) && !slices.Contains(h.Known, m.ID)
}

func (b *Book) unclaimed(state *pool.State, after time.Time) []pool.Member {
	claimed := b.claimed(state.Ref)
	var members []pool.Member
	for _, m := range state.Members {
		if m.Created.After(after) && m.Phase != pool.Terminating && !claimed[m.ID] {
			members = append(members, m)
		}
	}
	slices.SortFunc(members, func(a, b pool.Member) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID))
	})
	return members
}

// Settle tells the other holds that a spare is about to lose its claim, so that none of them takes
// it for the new member that it is owed.
func (b *Book) Settle(spare Member, created time.Time) {
	for _, h := range b.Holds {
		switch {
		case h.Spare == spare || h.Member.Pool != spare.Pool && h.Spare.Pool != spare.Pool:
		case h.AwaitsMember() || created.IsZero():
			// Its own member may be older than this one.
			h.Known = slices.Concat(h.Known, []string{spare.ID})
		default:
			h.Saw(created)
		}
	}
}

// Saw raises Newest.
func (h *Hold) Saw(created time.Time) {
	if created.After(h.Newest) {
		h.Newest = created
	}
}
