package ledger

import (
	"slices"

	"github.com/tidegate/tidegate/internal/api/pool"
)

// GuardsDue returns the hazards of a pool that a rollout must switch off, or take on record, before it works there.
func (l *Ledger) GuardsDue(r *Rollout, state *pool.State) []string {
	var due []string
	for _, hazard := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(state.Hazards, state.Guards)))) {
		guard := Guard{Pool: state.Ref, Hazard: hazard}
		recordedBy := func(o *Rollout) bool { return slices.Contains(o.Guards, guard) }
		// One that is off and on no rollout's record was left by an earlier rollout, or by a lost ledger.
		settled := slices.ContainsFunc(l.Rollouts, recordedBy)
		if hazard == pool.ScaleIn {
			// An evacuation has every pool in its list, and changes the size only of those that it launches in.
			launches := slices.ContainsFunc(r.Holds, func(h *Hold) bool { return h.Replacement.Pool == state.Ref })
			if r.HasFence() && !launches && !recordedBy(r) {
				continue
			}
			// Another rollout's record will not do, as that one may be lifting the protection just now.
			settled = recordedBy(r)
		}
		if !settled || slices.Contains(state.Hazards, hazard) {
			due = append(due, hazard)
		}
	}
	return due
}
