package ledger

import (
	"slices"

	"github.com/tidegate/tidegate/internal/api/pool"
)

// Refilled reports whether a pool that has lost one of a hold's machines kept its size, and so brings
// another. That is not known while the only sign of it may be another hold's unrecorded launch.
func (l *Ledger) Refilled(state *pool.State, h *Hold) (refilled, known bool) {
	if state.OnDemand {
		return false, true
	}
	newcomers := l.Newcomers(state, h)
	arrivals := state.Unfilled + len(newcomers)
	// owed arrivals are certainly other holds', and doubtful ones may be.
	owed, doubtful := 0, 0
	for _, other := range l.Holds {
		if other == h || other.Replacement.Pool != state.Ref || !other.AwaitsMachine() {
			continue
		}
		switch {
		case other.Route.AwaitsRefill() && other.Terminated != "":
			// A refill that came before this hold last looked is not among the arrivals.
			if machine, paired := l.Pair(state)[other]; !paired || h.isNew(machine) {
				owed++
			}
		case other.Route.AwaitsRefill() || other.Order.Blind || state.Unfilled > 0 || slices.ContainsFunc(newcomers, other.mayHaveLaunched):
			doubtful++
		}
	}
	refilled = arrivals > owed+doubtful
	return refilled, refilled || arrivals <= owed
}

// mayHaveLaunched reports whether a machine may be the answer to an order whose reply is not recorded.
// The pool itself names that machine, so no other hold may take it meanwhile.
func (h *Hold) mayHaveLaunched(m pool.Machine) bool {
	return h.Order != nil && !h.Order.Blind && h.Replacement.ID == "" && h.Order.Zone == m.Zone && h.isNew(m)
}
