package workflows

import "go.temporal.io/sdk/workflow"

// ClaimTaskQueue stays open and does nothing. Its memo binds a task queue to one cluster.
func ClaimTaskQueue(ctx workflow.Context) error {
	return workflow.Await(ctx, func() bool { return false })
}
