// Package workflows holds tidegate's Temporal workflows. They keep intent and progress, and leave
// every fact about the cluster to activities. A change to what they do needs workflow.GetVersion.
package workflows

import (
	"cmp"
	"time"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
)

const (
	// maxEvents keeps a run short enough to replay quickly and to read in the UI.
	maxEvents = 2000
	// Temporal demands a limit on an attempt. A step that reaches it is retried, and loses nothing.
	attemptTimeout = 30 * 24 * time.Hour
)

// rolloutWorkflow is the workflow of one kind of rollout. The input is raw because the default converter
// would ignore a misspelt field. People pass only the input; carried comes from continue-as-new.
type rolloutWorkflow func(ctx workflow.Context, input converter.RawValue, carried *rolloutState) (status.Status, error)

// The file of each kind enters its workflow and the routes of its nodes here.
var (
	rolloutWorkflows = map[spec.Kind]rolloutWorkflow{}
	routes           = map[ledger.Route]route{}
)

// Register adds every workflow to a worker, which must also have the Interceptor.
func Register(registry worker.WorkflowRegistry) {
	for _, kind := range spec.Kinds() {
		registry.RegisterWorkflowWithOptions(rolloutWorkflows[kind], workflow.RegisterOptions{Name: string(kind)})
	}
	registry.RegisterWorkflowWithOptions(Node, workflow.RegisterOptions{Name: call.NodeWorkflow})
	registry.RegisterWorkflowWithOptions(Recover, workflow.RegisterOptions{Name: call.RecoverWorkflow})
	registry.RegisterWorkflowWithOptions(Notify, workflow.RegisterOptions{Name: call.NotifyWorkflow})
	registry.RegisterWorkflowWithOptions(ClaimTaskQueue, workflow.RegisterOptions{Name: call.ClaimWorkflow})
}

// execute runs an activity, and retries it until it gives a result or ctx ends.
func execute[In, Out any](ctx workflow.Context, cluster string, a call.Activity[In, Out], summary string, request In) (Out, error) {
	options := workflow.GetActivityOptions(ctx)
	options.TaskQueue, options.Summary = workflow.GetInfo(ctx).TaskQueueName, summary
	options.StartToCloseTimeout, options.HeartbeatTimeout = attemptTimeout, cmp.Or(options.HeartbeatTimeout, call.HeartbeatTimeout)
	options.RetryPolicy = quickRetries()
	if a.Waits {
		options.TaskQueue = call.WaitQueue(options.TaskQueue)
	}
	var out Out
	input := call.Input[In]{Cluster: cluster, Request: request}
	err := workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), a.Name, input).Get(ctx, &out)
	return out, err
}

func quickRetries() *temporal.RetryPolicy {
	return &temporal.RetryPolicy{InitialInterval: 200 * time.Millisecond, MaximumInterval: 5 * time.Second}
}

// restIf gives the context's activities a long heartbeat timeout if resting is set, so that they heartbeat rarely.
func restIf(ctx workflow.Context, resting bool) workflow.Context {
	if resting {
		return workflow.WithHeartbeatTimeout(ctx, call.RestingHeartbeatTimeout)
	}
	return ctx
}

// historyIsLong reports whether it is time to continue as new.
func historyIsLong(ctx workflow.Context) bool {
	info := workflow.GetInfo(ctx)
	return info.GetContinueAsNewSuggested() || info.GetCurrentHistoryLength() > maxEvents
}
