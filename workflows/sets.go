package workflows

import (
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/spec"
)

// mainStep returns the activity that a rollout repeats until it is done, with its summary. Members
// of StatefulSets leave one at a time, so they need no workflows of their own.
func (r *rollout) mainStep() (call.Activity[call.AdmitRequest, call.Admitted], string) {
	if r.kind() == spec.ScaleStatefulSets {
		return call.Resize, "Add, empty and remove members as the budget allows"
	}
	return call.Admit, "Admit nodes as the budget allows"
}
