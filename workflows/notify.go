package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/tidegate/tidegate/internal/api/call"
)

// Notify delivers one notification, and tries for an hour. It is no part of the rollout, so it cannot hold that up.
func Notify(ctx workflow.Context, in call.Input[call.Delivery]) error {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		TaskQueue: call.WaitQueue(workflow.GetInfo(ctx).TaskQueueName), Summary: "Send the notification",
		ScheduleToCloseTimeout: time.Hour, HeartbeatTimeout: call.HeartbeatTimeout,
		RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Second, MaximumInterval: time.Minute},
	})
	return workflow.ExecuteActivity(ctx, call.Deliver.Name, in).Get(ctx, nil)
}
