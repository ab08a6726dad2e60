// Package activities exposes tidegate's steps to Temporal.
package activities

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"

	"github.com/tidegate/tidegate/activities/node"
	"github.com/tidegate/tidegate/activities/rollout"
	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/cluster/observe"
)

// heartbeatEvery returns a period that is well inside a step's heartbeat timeout.
func heartbeatEvery(timeout time.Duration) time.Duration {
	if timeout >= call.RestingHeartbeatTimeout {
		return timeout / 3
	}
	return time.Second // The SDK sends fewer than it is given.
}

// registry is where one cluster's activities go.
type registry struct {
	main, waits worker.ActivityRegistry
	cluster     string
}

// Register adds every activity to the worker of its task queue. deliver sends a notification.
func Register(main, waits worker.ActivityRegistry, loop *wait.Loop, deliver func(context.Context, call.Delivery) (struct{}, error)) {
	r := registry{main, waits, loop.ID}
	rollouts, nodes := &rollout.Steps{Loop: loop}, &node.Steps{Loop: loop}
	add(r, call.Prepare, r.prepare)
	add(r, call.ReadSignal, readSignal)
	add(r, call.Reject, reject)
	add(r, call.Control, rollouts.Control)
	add(r, call.Open, rollouts.Open)
	add(r, call.Admit, rollouts.Admit)
	add(r, call.Resize, rollouts.Resize)
	add(r, call.Close, rollouts.Close)

	add(r, call.AwaitJobs, nodes.AwaitJobs)
	add(r, call.Launch, nodes.Launch)
	add(r, call.AwaitUsable, nodes.AwaitUsable)
	add(r, call.Cordon, nodes.Cordon)
	add(r, call.Drain, nodes.Drain)
	add(r, call.Settle, nodes.Settle)
	add(r, call.Detach, nodes.Detach)
	add(r, call.Keep, nodes.Keep)
	add(r, call.Terminate, nodes.Terminate)
	add(r, call.AwaitRefill, nodes.AwaitRefill)
	add(r, call.Maintain, nodes.Maintain)
	add(r, call.ReturnToService, nodes.ReturnToService)
	add(r, call.Release, nodes.Release)
	add(r, call.Undo, nodes.Undo)
	add(r, call.BeforeDrain, nodes.BeforeDrain)
	add(r, call.AfterDrain, nodes.AfterDrain)
	add(r, call.AfterReplace, nodes.AfterReplace)

	add(r, call.Deliver, deliver)
	main.RegisterActivityWithOptions(sendReport, activity.RegisterOptions{Name: call.SendReport})
}

func add[In, Out any](r registry, a call.Activity[In, Out], run func(context.Context, In) (Out, error)) {
	on := r.main
	if a.Waits {
		on = r.waits
	}
	on.RegisterActivityWithOptions(func(ctx context.Context, in call.Input[In]) (out Out, err error) {
		if in.Cluster != "" && in.Cluster != r.cluster {
			return out, fmt.Errorf("this worker serves the cluster %s, and the rollout belongs to %s", r.cluster, in.Cluster)
		}
		ctx, stop := alive(ctx)
		defer stop()
		out, err = run(ctx, in.Request)
		return out, sortError(ctx, err)
	}, activity.RegisterOptions{Name: a.Name})
}

var errStopping = errors.New("the worker is stopping")

// alive heartbeats until stop is called. Its context also ends when the worker stops, so that
// another worker takes the step over at once.
func alive(parent context.Context) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		ticker := time.NewTicker(heartbeatEvery(activity.GetInfo(parent).HeartbeatTimeout))
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				activity.RecordHeartbeat(parent)
			case <-activity.GetWorkerStopChannel(parent):
				cancel(errStopping)
				return
			case <-ctx.Done():
				return
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// sortError is the one place that decides what Temporal retries: all but a fault in the spec.
func sortError(ctx context.Context, err error) error {
	if observe.IsBadSpec(err) {
		return temporal.NewNonRetryableApplicationError(err.Error(), call.InvalidSpec, nil)
	}
	// A wait that is cut short is routine, and is kept out of the error logs and metrics.
	if err != nil && ctx.Err() != nil {
		return temporal.NewApplicationErrorWithOptions(context.Cause(ctx).Error(), "Interrupted",
			temporal.ApplicationErrorOptions{Category: temporal.ApplicationErrorCategoryBenign})
	}
	return err
}

// prepare checks the rollout's ID and decodes its spec.
// The result is in the history, so a later default never changes a rollout.
func (r registry) prepare(ctx context.Context, raw call.RawSpec) (spec.Spec, error) {
	if err := call.CheckIDLength(activity.GetInfo(ctx).WorkflowExecution.ID); err != nil {
		return spec.Spec{}, observe.BadSpec(err)
	}
	s, err := spec.Decode([]byte(raw.Text), raw.Kind)
	if err == nil && s.Cluster != "" && s.Cluster != r.cluster {
		err = fmt.Errorf("cluster: the spec is for %s, and this task queue serves %s", s.Cluster, r.cluster)
	}
	s.Cluster = r.cluster
	return s, observe.BadSpec(err)
}

// readSignal is an activity so that a later release, which may accept more, replays the same verdict.
func readSignal(_ context.Context, raw call.RawSignal) (call.Signal, error) {
	payload, err := spec.DecodeSignal(raw.Name, []byte(raw.Text))
	signal := call.Signal{Payload: payload}
	if err != nil {
		signal.Fault = err.Error()
	}
	return signal, nil
}

// reject always fails, since a failed activity is the only thing that the UI's timeline draws in red.
func reject(_ context.Context, cause string) (struct{}, error) {
	return struct{}{}, temporal.NewApplicationErrorWithOptions(cause, "SignalRejected",
		temporal.ApplicationErrorOptions{NonRetryable: true, Category: temporal.ApplicationErrorCategoryBenign})
}
