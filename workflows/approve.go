package workflows

import (
	"fmt"
	"slices"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
)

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
