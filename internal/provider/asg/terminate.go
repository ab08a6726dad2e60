package asg

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/provider/awscall"
)

// Terminate ends one instance of the group. If the reply is lost, it reports what the group then shows.
func (p *Provider) Terminate(ctx context.Context, name, instance string, shrink bool) (terminated bool, err error) {
	err = p.run(ctx, "terminate "+instance+" in", name, func(c *clients) error {
		return p.busy.with(ctx, instance, func() (err error) {
			terminated, err = p.terminate(ctx, c, name, instance, shrink)
			return err
		})
	})
	return terminated, err
}

func (p *Provider) terminate(ctx context.Context, c *clients, name, instance string, shrink bool) (bool, error) {
	state, err := c.liveState(ctx, name, instance)
	if err != nil || state == "" {
		return false, err
	}
	if setAside(state) {
		// It does not count towards the desired capacity, so a decrement would cost another instance.
		return false, fmt.Errorf("%w: the instance is in state %s; return it to service or end it yourself", pool.ErrRefused, state)
	}

	_, err = c.scaling.TerminateInstanceInAutoScalingGroup(ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
		InstanceId:                     &instance,
		ShouldDecrementDesiredCapacity: &shrink,
	}, oneAttempt)
	if mayHaveActed(err) {
		// A cancelled attempt waits too, or its successor would look before the group shows the change.
		ending, _ := p.await(context.WithoutCancel(ctx), func(ctx context.Context) (bool, error) {
			state, err := c.liveState(ctx, name, instance)
			return err == nil && state == "", err
		})
		if ending || err == nil {
			return true, nil
		}
	}
	if awscall.Code(err) == "ValidationError" {
		switch words := awscall.Words(err); {
		case strings.Contains(words, "not found"):
			return false, nil
		case strings.Contains(words, "min size"):
			return false, fmt.Errorf("%w: the group is at its minimum size; lower the minimum first", pool.ErrRefused)
		}
	}
	return false, err
}

// liveState returns an instance's lifecycle state, or "" if it is terminating, gone or in another group.
func (c *clients) liveState(ctx context.Context, name, instance string) (string, error) {
	instances, err := c.instances(ctx, instance)
	m := instances[instance]
	state := aws.ToString(m.LifecycleState)
	if err != nil || aws.ToString(m.AutoScalingGroupName) != name || phase(state) == "" || phase(state) == pool.Terminating {
		return "", err
	}
	return state, nil
}

func oneAttempt(o *autoscaling.Options) { o.Retryer = aws.NopRetryer{} }

// mayHaveActed reports whether a write succeeded, or ended in a way that leaves it open.
func mayHaveActed(err error) bool {
	reply, ok := errors.AsType[*awshttp.ResponseError](err)
	return !ok || reply.HTTPStatusCode() < http.StatusBadRequest || reply.HTTPStatusCode() >= http.StatusInternalServerError
}
