package workflows

import (
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
)

// ScaleStatefulSets resizes StatefulSets. Their members leave one at a time, so one activity does all
// the work and there are no child workflows.
func ScaleStatefulSets(ctx workflow.Context, input converter.RawValue, carried *rolloutState) (status.Status, error) {
	return newRollout(ctx, carried).run(input, resizeSets)
}

func init() {
	rolloutWorkflows[spec.ScaleStatefulSets] = ScaleStatefulSets
}

var resizeSets = mainStep{call.Resize, "Add, empty and remove members as the budget allows"}
