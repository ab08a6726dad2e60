package asg

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/tidegate/tidegate/internal/mark"
)

const (
	// rebalance is a group's one hazard: it evens out zones by ending instances without a drain.
	rebalance = "AZRebalance"
	// guardTag marks a group on which we, and nobody else, suspended it. The IAM policy names this key.
	guardTag = mark.Prefix + "suspended"
)

func (g group) guarded() bool {
	_, ok := g.tag(guardTag)
	return ok
}

// Guard tags the group and then suspends AZRebalance, so that a suspension of ours is never unmarked.
// One that somebody else made stays theirs.
func (p *Provider) Guard(ctx context.Context, name, hazard string) error {
	return p.withHazard(ctx, "suspend", name, hazard, func(c *clients, g group) error {
		if g.suspended(rebalance) {
			return nil
		}
		if _, err := c.scaling.CreateOrUpdateTags(ctx, &autoscaling.CreateOrUpdateTagsInput{Tags: guardTags(name)}); err != nil {
			return err
		}
		if _, err := c.scaling.SuspendProcesses(ctx, &autoscaling.SuspendProcessesInput{AutoScalingGroupName: &name, ScalingProcesses: []string{rebalance}}); err != nil {
			return err
		}
		p.awaitGroup(ctx, c, name, func(g group) bool { return g.guarded() && g.suspended(rebalance) })
		return nil
	})
}

// Unguard resumes AZRebalance and then removes the tag. It leaves a group without the tag alone, and
// has nothing to do for one that no longer exists.
func (p *Provider) Unguard(ctx context.Context, name, hazard string) error {
	return ignoreNotFound(p.withHazard(ctx, "resume", name, hazard, func(c *clients, g group) error {
		if !g.guarded() {
			return nil
		}
		if _, err := c.scaling.ResumeProcesses(ctx, &autoscaling.ResumeProcessesInput{AutoScalingGroupName: &name, ScalingProcesses: []string{rebalance}}); err != nil {
			return err
		}
		if _, err := c.scaling.DeleteTags(ctx, &autoscaling.DeleteTagsInput{Tags: guardTags(name)}); err != nil {
			return err
		}
		p.awaitGroup(ctx, c, name, func(g group) bool { return !g.guarded() && !g.suspended(rebalance) })
		return nil
	}))
}

func (p *Provider) withHazard(ctx context.Context, verb, name, hazard string, f func(*clients, group) error) error {
	return p.run(ctx, verb+" "+hazard+" on", name, func(c *clients) error {
		if hazard != rebalance {
			return fmt.Errorf("a group's only hazard is %s", rebalance)
		}
		return p.busy.with(ctx, guardTag+"/"+name, func() error {
			g, err := c.group(ctx, name, settingsOnly)
			if err != nil {
				return err
			}
			return f(c, g)
		})
	})
}

func guardTags(name string) []types.Tag {
	return []types.Tag{{
		ResourceType:      aws.String("auto-scaling-group"),
		ResourceId:        &name,
		Key:               aws.String(guardTag),
		Value:             aws.String(rebalance),
		PropagateAtLaunch: aws.Bool(false),
	}}
}
