package workflows

import (
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
)

// maxNames bounds what a rollout remembers of the pauses that it has shown.
const maxNames = 200

// name is an ID under which a pause with something to approve has been shown.
type name struct {
	ID  string `json:"id"`
	Key string `json:"key"`
	// First is the ID that the same cause had before, and under which it is still shown.
	First string `json:"first,omitempty"`
}

// keepNames lets a cause keep its ID when it comes back, or passes from the rollout to one of its nodes.
func (r *rollout) keepNames() {
	for _, p := range r.reportedPauses() {
		if p.Consent == "" || slices.ContainsFunc(r.Names, func(n name) bool { return n.ID == p.ID }) {
			continue
		}
		added := name{ID: p.ID, Key: p.Key}
		earlier := slices.IndexFunc(r.Names, func(n name) bool { return n.Key == p.Key && n.First == "" })
		if earlier >= 0 && workflow.GetVersion(r.ctx, "a-cause-keeps-its-id", workflow.DefaultVersion, 1) == 1 {
			added.First = r.Names[earlier].ID
		}
		r.Names = append(r.Names, added)
	}
	r.Names = r.Names[max(0, len(r.Names)-maxNames):]
}

// allPauses is reportedPauses, each under the first ID that its cause had.
func (r *rollout) allPauses() []pause {
	all := r.reportedPauses()
	for i, p := range all {
		if id := r.shownAs(p.ID); id != p.ID {
			all[i].Pause = p.Renamed(id)
		}
	}
	return all
}

func (r *rollout) shownAs(id string) string {
	if i := slices.IndexFunc(r.Names, func(n name) bool { return n.ID == id && n.First != "" }); i >= 0 {
		return r.Names[i].First
	}
	return id
}

// toApprove returns the pauses that an approve names, or else why it is rejected whole.
func (r *rollout) toApprove(payload status.Payload) (approved []pause, cause string) {
	open := r.allPauses()
	for _, id := range payload.PauseIDs() {
		i := slices.IndexFunc(open, func(p pause) bool { return p.ID == r.shownAs(id) })
		if i < 0 {
			return nil, fmt.Sprintf("%q is not an open pause of this rollout", id)
		}
		if open[i].Consent == "" {
			return nil, fmt.Sprintf("the pause %s (%s) asks for no approval; see its remedies", id, open[i].Reason)
		}
		approved = append(approved, open[i])
	}
	return approved, ""
}

// approvals returns what the record of an approve keeps of its pauses.
func approvals(pauses []pause) []status.Approval {
	var kept []status.Approval
	for _, p := range pauses {
		kept = append(kept, status.Approval{Pause: p.ID, Reason: p.Reason, Node: p.Node, Message: text.Clip(p.Message, 200), Allowed: p.Allows()})
	}
	return kept
}
