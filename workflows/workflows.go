// Package workflows holds tidegate's Temporal workflows. They keep intent and progress, and leave
// every fact about the cluster to activities. A change to what they do needs workflow.GetVersion.
package workflows

import (
	"time"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
)

const (
	// maxEvents keeps a run short enough to replay quickly and to read in the UI.
	maxEvents = 2000
	// heartbeatTimeout is how long the death of a worker holds a step up.
	heartbeatTimeout = 15 * time.Second
	// Temporal demands a limit on an attempt. A step that reaches it is retried, and loses nothing.
	attemptTimeout = 30 * 24 * time.Hour
)

// Register adds every workflow to a worker, which must also have the Interceptor.
func Register(registry worker.WorkflowRegistry) {
	for _, kind := range spec.Kind("").Choices() {
		registry.RegisterWorkflowWithOptions(rolloutWorkflow, workflow.RegisterOptions{Name: string(kind)})
	}
	registry.RegisterWorkflowWithOptions(nodeWorkflow, workflow.RegisterOptions{Name: call.NodeWorkflow})
	registry.RegisterWorkflowWithOptions(recoverRollout, workflow.RegisterOptions{Name: call.RecoverWorkflow})
	registry.RegisterWorkflowWithOptions(claimTaskQueue, workflow.RegisterOptions{Name: call.ClaimWorkflow})
}

// rolloutWorkflow is all four kinds, which differ only in their main step and in the holds that it
// gives them. The input is raw because the default converter would ignore a misspelt field. People
// pass only that; carried comes from continue-as-new.
func rolloutWorkflow(ctx workflow.Context, input converter.RawValue, carried *rolloutState) (status.Status, error) {
	r := newRollout(ctx, carried)
	return r.run(input, r.admitAll)
}

// recoverRollout is the end of a rollout, run on behalf of one that was terminated or timed out.
func recoverRollout(ctx workflow.Context, in call.RecoverInput) (status.Status, error) {
	r := newRollout(ctx, &rolloutState{Key: in.Rollout, Spec: &in.Spec, Started: workflow.Now(ctx), Opened: true, Abort: true})
	r.brief = true
	return r.run(converter.RawValue{}, r.admitAll)
}

func claimTaskQueue(ctx workflow.Context) error {
	return workflow.Await(ctx, func() bool { return false })
}

// execute runs an activity, and retries it until it gives a result or ctx ends.
func execute[In, Out any](ctx workflow.Context, cluster string, a call.Activity[In, Out], summary string, request In) (Out, error) {
	options := workflow.GetActivityOptions(ctx)
	options.TaskQueue, options.Summary = workflow.GetInfo(ctx).TaskQueueName, summary
	options.StartToCloseTimeout, options.HeartbeatTimeout = attemptTimeout, heartbeatTimeout
	options.RetryPolicy = &temporal.RetryPolicy{InitialInterval: 200 * time.Millisecond, MaximumInterval: 5 * time.Second}
	if a.Waits {
		options.TaskQueue = call.WaitQueue(options.TaskQueue)
	}
	var out Out
	err := workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), a.Name, call.Input[In]{Cluster: cluster, Request: request}).Get(ctx, &out)
	return out, err
}

// historyIsLong reports whether it is time to continue as new.
func historyIsLong(ctx workflow.Context) bool {
	info := workflow.GetInfo(ctx)
	return info.GetContinueAsNewSuggested() || info.GetCurrentHistoryLength() > maxEvents
}
