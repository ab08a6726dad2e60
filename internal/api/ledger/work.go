package ledger

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// Work is the record of what a node rollout has left to do. The marks on nodes only follow it, since
// anything may remove a mark or a Node.
type Work struct {
	// Recorded is unset in a rollout that an earlier release opened, until its marks have been read.
	Recorded bool `json:"recorded,omitempty"`
	// Targets are the machines that are still to be replaced or removed, or the names of the nodes still to be maintained.
	Targets Entries `json:"targets,omitempty"`
	// Selected are the names of all the nodes that a maintenance set out to do. Its own budget counts those.
	Selected Entries `json:"selected,omitempty"`
	// Emptied are the Nodes that an evacuation is done with. Every other Node of its zone is a target.
	Emptied Entries `json:"emptied,omitempty"`
	// Skipped are the targets that a person has told us to leave.
	Skipped Entries `json:"skipped,omitempty"`
	// Planned is the number of targets at the start.
	Planned int `json:"planned,omitempty"`
	// OtherDrifted counts the drifted machines that were not selected at the start. It leaves out those still joining, so that the result warns of them.
	OtherDrifted int `json:"otherDrifted,omitempty"`
}

// Evacuated reports whether an evacuation has emptied or skipped a Node.
func (w Work) Evacuated(uid types.UID) bool {
	entry := NodeEntry(uid)
	return w.Emptied.Has(entry) || w.Skipped.Has(entry)
}

// Removes reports whether the rollout has yet to end a machine: a target, or one that a restore takes back.
func (r *Rollout) Removes(m Machine) bool {
	if r.HasFence() {
		return r.Stage == Restoring && slices.Contains(r.Fence.Added, m)
	}
	return r.Work.Targets.Has(m.Entry())
}

// SkipMachine leaves a target that has no Node, and so can have no hold.
func (r *Rollout) SkipMachine(m Machine) {
	r.finish(&Hold{Machine: m}, Skipped)
	r.Tally.Skipped++
}

// finish takes a hold's node out of the work that is left.
func (r *Rollout) finish(h *Hold, outcome Outcome) {
	r.Fence.Added = slices.DeleteFunc(r.Fence.Added, func(m Machine) bool { return m == h.Machine })
	entry := h.Machine.Entry()
	if h.Route.ReturnsNode() {
		entry = NameEntry(h.Node)
	}
	r.Work.Targets = r.Work.Targets.Without(entry)
	if h.Route.UnderFence() {
		entry = NodeEntry(h.UID)
	}
	if outcome == Skipped {
		r.Work.Skipped = r.Work.Skipped.With(entry)
	} else if h.Route.UnderFence() {
		r.Work.Emptied = r.Work.Emptied.With(entry)
	}
}
