package asg

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/provider/awscall"
)

// raise sets the desired capacity to one more than the order saw. An absolute size is safe to repeat.
func (p *Provider) raise(ctx context.Context, c *clients, name string, order pool.Order) (pool.Launch, error) {
	launches, err := c.launchesSince(ctx, name, order.Placed)
	// The group is read last, to keep the gap before the write short.
	g, groupErr := c.group(ctx, name, withInstances)
	if err := cmp.Or(groupErr, err); err != nil {
		return pool.Launch{}, err
	}
	// An activity's cause is AWS's only record that the size went up, once it has come down again.
	ourRaise := fmt.Sprintf("desired capacity from %d to %d.", order.Size, order.Size+1)
	switch {
	case g.desired > order.Size && g.unfilled() > 0 && len(launches) > 0 && failed(launches[0]):
		return pool.Launch{Declined: awscall.Quote("", cmp.Or(aws.ToString(launches[0].StatusMessage), "the launch failed"))}, nil
	case g.desired > order.Size:
		return pool.Launch{}, nil
	case g.excess() > 0 && g.filled() > order.Size:
		return pool.Launch{}, nil // The order may have been filled before somebody lowered the size.
	case g.desired < order.Size:
		return pool.Launch{Declined: fmt.Sprintf("the desired capacity fell from %d to %d after the order was made", order.Size, g.desired)}, nil
	case slices.ContainsFunc(launches, func(a types.Activity) bool { return strings.Contains(aws.ToString(a.Cause), ourRaise) }):
		return pool.Launch{Declined: fmt.Sprintf("the desired capacity was raised to %d and has been lowered again", order.Size+1)}, nil
	case g.noLaunch() != "":
		return pool.Launch{Declined: g.noLaunch()}, nil
	case g.desired >= g.max:
		return pool.Launch{Declined: "the group is full: " + g.ceiling().Limit, AtCeiling: true}, nil
	}
	err = p.resize(ctx, c, name, order.Size+1)
	if awscall.Code(err) == "ValidationError" && aboveMaximum.MatchString(awscall.Words(err)) {
		return pool.Launch{Declined: awscall.Words(err), AtCeiling: true}, nil
	}
	return pool.Launch{}, err
}

// lower takes back an order that is still unfilled. The group first gets the time that it needs to show
// a launch. An instance that starts later still is protected, like the others, so AWS ends none.
func (p *Provider) lower(ctx context.Context, c *clients, name string, order pool.Order) error {
	g, err := p.awaitInstances(ctx, c, name, func(g group) bool { return g.desired > order.Size && g.unfilled() == 0 })
	if err != nil || g.desired != order.Size+1 || g.unfilled() == 0 || order.Size < g.min {
		return err
	}
	return p.resize(ctx, c, name, order.Size)
}

// resize makes one attempt, since a retry would write a size that was decided on an older read.
func (p *Provider) resize(ctx context.Context, c *clients, name string, size int) error {
	_, err := c.scaling.SetDesiredCapacity(ctx, &autoscaling.SetDesiredCapacityInput{
		AutoScalingGroupName: &name,
		DesiredCapacity:      aws.Int32(int32(size)),
	}, oneAttempt)
	if mayHaveActed(err) {
		p.awaitGroup(ctx, c, name, func(g group) bool { return g.desired == size })
	}
	return err
}

// launchesSince returns a group's attempts to launch an instance: the unfinished ones, then the newest first.
func (c *clients) launchesSince(ctx context.Context, name string, since time.Time) ([]types.Activity, error) {
	since = since.Truncate(time.Millisecond) // As AWS does.
	var launches []types.Activity
	pages := autoscaling.NewDescribeScalingActivitiesPaginator(c.scaling, &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &name})
	for recent := true; recent && pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		// Unfinished activities come first whatever their age, so only a page's last says when to stop.
		for _, a := range page.Activities {
			recent = !aws.ToTime(a.StartTime).Before(since)
			if recent && addsInstance(aws.ToString(a.Description)) {
				launches = append(launches, a)
			}
		}
	}
	return launches, nil
}

func addsInstance(description string) bool {
	return strings.HasPrefix(description, "Launching") && !strings.Contains(description, "into warm pool")
}

func failed(a types.Activity) bool {
	return a.StatusCode == types.ScalingActivityStatusCodeFailed || a.StatusCode == types.ScalingActivityStatusCodeCancelled
}
