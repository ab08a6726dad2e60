package workflows

import (
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/status"
)

// Recover undoes a rollout that was terminated or timed out. It runs as that rollout would after an abort.
func Recover(ctx workflow.Context, in call.RecoverInput) (status.Status, error) {
	r := newRollout(ctx, &rolloutState{Key: in.Rollout, Spec: &in.Spec, Started: workflow.Now(ctx), Opened: true, Abort: true})
	r.singleRun = true
	if in.Spec.Kind.OnSets() {
		return r.run(converter.RawValue{}, resizeSets)
	}
	return r.run(converter.RawValue{}, admitNodes)
}
