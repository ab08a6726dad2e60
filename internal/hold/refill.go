package hold

import (
	"slices"

	"github.com/tidegate/tidegate/internal/pool"
)

// Refilled reports whether a pool that has lost one of a hold's machines kept its size, and so brings
// another. That is not known while the only sign of it may be another hold's unrecorded launch.
func (b *Book) Refilled(state *pool.State, h *Hold) (refilled, known bool) {
	if state.OnDemand {
		return false, true
	}
	newcomers := b.Newcomers(state, h)
	arrivals := state.Unfilled + len(newcomers)
	// owed arrivals are certainly other holds', and doubtful ones may be.
	owed, doubtful := 0, 0
	for _, other := range b.Holds {
		if other == h || other.Spare.Pool != state.Ref || !other.AwaitsMember() {
			continue
		}
		switch {
		case other.Route == Refill && other.Terminated != "":
			// A refill that came before this hold last looked is not among the arrivals.
			if machine, paired := b.Pair(state)[other]; !paired || h.isNew(machine) {
				owed++
			}
		case other.Route == Refill || other.Order.Blind || state.Unfilled > 0 || slices.ContainsFunc(newcomers, other.mayHaveLaunched):
			doubtful++
		}
	}
	refilled = arrivals > owed+doubtful
	return refilled, refilled || arrivals <= owed
}

// mayHaveLaunched reports whether a machine may be the answer to an order whose reply is not recorded.
// The pool itself names that machine, so no other hold may take it meanwhile.
func (h *Hold) mayHaveLaunched(m pool.Member) bool {
	return h.Order != nil && !h.Order.Blind && h.Spare.ID == "" && h.Order.Zone == m.Zone && h.isNew(m)
}
