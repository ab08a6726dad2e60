// Package notify tells the policy's receivers when a rollout needs a person, has been stuck for long, or has ended.
//
// Every worker looks for such changes, and starts a workflow for each under an ID that is derived from it. Temporal lets only
// the first start succeed, so a change is sent once however many workers run.
package notify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/operate/roster"
)

const (
	// endedWithin is how long after its end a rollout is still reported, as when no worker ran at the time.
	endedWithin = time.Hour
	// patience bounds one round.
	patience = time.Minute
)

type notifier struct {
	temporal *roster.Inquirer
	cluster  string
	// started has the keys that were due in the last round and have a workflow. It only saves requests.
	started map[string]bool
}

// Run starts the notifications that are due, until ctx ends.
func Run(ctx context.Context, world *observe.World, readPolicy PolicyReader, temporal *roster.Inquirer, log *zap.Logger) {
	n := &notifier{temporal: temporal, cluster: world.ID}
	failing := false
	wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
		p, err := readPolicy()
		if err != nil || len(p.Notifications) == 0 {
			return
		}
		err = n.round(ctx, p.Notifications, time.Now())
		if err != nil && !failing && ctx.Err() == nil {
			log.Warn("cannot start the notifications that are due", zap.Error(err))
		}
		failing = err != nil
	}, 2*world.Interval, 0.2, true)
}

// round starts the notifications that are due for the open rollouts and for those that have just ended.
func (n *notifier) round(ctx context.Context, receivers []policy.Notification, now time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	rollouts, err := n.temporal.Rollouts(ctx, 0, time.Time{})
	if err != nil {
		return err
	}
	recent, err := n.temporal.EveryRollout(ctx, now.Add(-endedWithin))
	if err != nil {
		return err
	}
	rollouts = append(rollouts, slices.DeleteFunc(recent, func(st status.Status) bool { return st.Ended.IsZero() })...)
	started := map[string]bool{}
	var errs []error
	for _, st := range rollouts {
		for _, receiver := range receivers {
			for _, notification := range due(st, receiver, now) {
				if !n.started[notification.Key] {
					err := n.start(ctx, st, call.Delivery{Receiver: receiver.Name, Notification: notification})
					if err != nil {
						errs = append(errs, err)
						continue
					}
				}
				started[notification.Key] = true
			}
		}
	}
	n.started = started
	return errors.Join(errs...)
}

func (n *notifier) start(ctx context.Context, listed status.Status, d call.Delivery) error {
	if d.Notification.Occasion == status.Ended {
		// A list has neither the cause of a failure nor the final counts.
		info, err := n.temporal.Describe(ctx, listed.ID, listed.Run)
		if err != nil || info == nil {
			return err
		}
		result, err := n.temporal.Result(ctx, info)
		if err != nil {
			return err
		}
		d.Notification = newNotification(result, d.Notification.Key, status.Ended)
	}
	_, err := n.temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: listed.ID + ":notify:" + d.Notification.Key, TaskQueue: n.temporal.Name,
		WorkflowIDReusePolicy: enumspb.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE, WorkflowExecutionErrorWhenAlreadyStarted: true,
		StaticSummary: fmt.Sprintf("Tell %s: %s", text.Markdown(d.Receiver), d.Notification.Occasion),
	}, call.NotifyWorkflow, call.Input[call.Delivery]{Cluster: n.cluster, Request: d})
	if _, taken := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); err == nil || taken {
		return nil
	}
	return fmt.Errorf("start a notification about %s: %w", listed.ID, err)
}
