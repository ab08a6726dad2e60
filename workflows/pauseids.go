package workflows

import (
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/tidegate/tidegate/internal/api/status"
)

// A pause gets a new ID when its cause comes back, or passes from the rollout to one of its nodes. An approve that a person
// has copied must still work then, so the rollout shows such a pause under the first ID that its cause had.

// maxPauseIDs bounds the IDs that a rollout remembers.
const maxPauseIDs = 200

// pauseID is the ID of a pause that can be approved, with the key of its cause.
type pauseID struct {
	ID  string `json:"id"`
	Key string `json:"key"`
	// First is the ID that the same cause had before, and under which it is still shown.
	First string `json:"first,omitempty"`
	// Since is when the pause with this ID began.
	Since time.Time `json:"since,omitzero"`
}

// rememberPauseIDs records the IDs of the new pauses that can be approved.
func (r *rollout) rememberPauseIDs() {
	for _, p := range r.reportedPauses() {
		known := slices.ContainsFunc(r.PauseIDs, func(old pauseID) bool { return old.ID == p.ID })
		if p.Consent == "" || known {
			continue
		}
		added := pauseID{ID: p.ID, Key: p.Key, Since: p.Since}
		first := slices.IndexFunc(r.PauseIDs, func(old pauseID) bool { return old.Key == p.Key && old.First == "" })
		if first >= 0 && workflow.GetVersion(r.ctx, "a-cause-keeps-its-id", workflow.DefaultVersion, 1) == 1 {
			added.First = r.PauseIDs[first].ID
		}
		r.PauseIDs = append(r.PauseIDs, added)
	}
	r.PauseIDs = r.PauseIDs[max(0, len(r.PauseIDs)-maxPauseIDs):]
}

// allPauses is reportedPauses, each under the first ID that its cause had.
func (r *rollout) allPauses() []pause {
	all := r.reportedPauses()
	for i, p := range all {
		id := r.shownAs(p.ID)
		if id == p.ID {
			continue
		}
		all[i].Pause = p.Renamed(id)
		// The question has stood since it was first asked, and nobody is notified of it again.
		first := slices.IndexFunc(r.PauseIDs, func(known pauseID) bool { return known.ID == id })
		if p.Reason == status.ApprovalRequired && first >= 0 {
			all[i].Since = r.PauseIDs[first].Since
		}
	}
	return all
}

// shownAs returns the ID under which people see the pause that has this one.
func (r *rollout) shownAs(id string) string {
	for _, known := range r.PauseIDs {
		if known.ID == id && known.First != "" {
			return known.First
		}
	}
	return id
}
