package asg

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/text"
)

const (
	// rebalance is the process that evens out zones by ending instances without a drain.
	rebalance = pool.Rebalance
	// guardTag marks a group on which we, and nobody else, suspended it. The IAM policy names this key.
	guardTag = mark.Prefix + "suspended"
)

// Guard suspends AZRebalance, or protects the group's instances from scale-in.
func (p *Provider) Guard(ctx context.Context, name, hazard string) error {
	if hazard == pool.ScaleIn {
		return p.withGroup(ctx, "set scale-in protection in", name, p.protect)
	}
	return p.withRebalance(ctx, "suspend", name, hazard, p.suspend)
}

// Unguard takes back what the group's tags say that Guard has set. It has nothing to do for a group
// that no longer exists.
func (p *Provider) Unguard(ctx context.Context, name, hazard string) error {
	if hazard == pool.ScaleIn {
		return ignoreNotFound(p.withGroup(ctx, "lift scale-in protection in", name, p.unprotect))
	}
	return ignoreNotFound(p.withRebalance(ctx, "resume", name, hazard, p.resume))
}

type groupChange func(context.Context, *clients, group) error

func (p *Provider) withRebalance(ctx context.Context, verb, name, hazard string, change groupChange) error {
	if hazard != rebalance {
		return fmt.Errorf("%s/%s has no hazard %s", Kind, name, hazard)
	}
	return p.withGroup(ctx, verb+" "+hazard+" on", name, change)
}

func (p *Provider) withGroup(ctx context.Context, action, name string, change groupChange) error {
	return p.run(ctx, action, name, func(c *clients) error {
		return p.busy.with(ctx, guardTag+"/"+name, func() error {
			g, err := c.group(ctx, name, withInstances)
			if err != nil {
				return err
			}
			return change(ctx, c, g)
		})
	})
}

func (g group) guarded() bool {
	_, ok := g.tag(guardTag)
	return ok
}

// suspend tags the group and then suspends AZRebalance, so that a suspension of ours is never unmarked.
// One that somebody else made stays theirs.
func (p *Provider) suspend(ctx context.Context, c *clients, g group) error {
	if g.suspended(rebalance) {
		return nil
	}
	tags := []types.Tag{groupTag(g.name, guardTag, rebalance)}
	if _, err := c.scaling.CreateOrUpdateTags(ctx, &autoscaling.CreateOrUpdateTagsInput{Tags: tags}); err != nil {
		return err
	}
	if _, err := c.scaling.SuspendProcesses(ctx, &autoscaling.SuspendProcessesInput{AutoScalingGroupName: &g.name, ScalingProcesses: []string{rebalance}}); err != nil {
		return err
	}
	p.awaitGroup(ctx, c, g.name, func(g group) bool { return g.guarded() && g.suspended(rebalance) })
	return nil
}

// resume resumes AZRebalance and then removes the tag, unless AWS would then end an instance.
func (p *Provider) resume(ctx context.Context, c *clients, g group) error {
	if !g.guarded() {
		return nil
	}
	if uneven := g.uneven(); uneven != "" && g.suspended(rebalance) {
		return pool.StillNeededError{Warning: fmt.Sprintf(
			"%s stays suspended in %s/%s: its zones are uneven (%s), so AWS would end a node without a drain. "+
				"The next rollout that ends with even zones resumes it; to do that yourself, run `%s`", rebalance, Kind, g.name, uneven, g.resumeCommand())}
	}
	if _, err := c.scaling.ResumeProcesses(ctx, &autoscaling.ResumeProcessesInput{AutoScalingGroupName: &g.name, ScalingProcesses: []string{rebalance}}); err != nil {
		return err
	}
	if _, err := c.scaling.DeleteTags(ctx, &autoscaling.DeleteTagsInput{Tags: []types.Tag{groupTag(g.name, guardTag, rebalance)}}); err != nil {
		return err
	}
	p.awaitGroup(ctx, c, g.name, func(g group) bool { return !g.guarded() && !g.suspended(rebalance) })
	return nil
}

func (g group) resumeCommand() string {
	return g.command("resume-processes", "--scaling-processes", rebalance)
}

// uneven lists the instances in each zone if AZRebalance would move one: two zones differ by more than
// one instance, or an instance is in a zone that the group no longer has. Otherwise it returns "".
func (g group) uneven() string {
	units := map[string]int{}
	for _, zone := range g.AvailabilityZones {
		units[zone] = 0
	}
	for _, i := range g.Instances {
		if fills(i) {
			units[aws.ToString(i.AvailabilityZone)] += weight(i.WeightedCapacity)
		}
	}
	counts := slices.Collect(maps.Values(units))
	stranded := len(units) > len(g.AvailabilityZones)
	if len(counts) == 0 || !stranded && slices.Max(counts)-slices.Min(counts) <= g.heaviest() {
		return ""
	}
	var zones []string
	for _, zone := range slices.Sorted(maps.Keys(units)) {
		words := fmt.Sprintf("%d in %s", units[zone], text.Terminal(zone))
		if !slices.Contains(g.AvailabilityZones, zone) {
			words += ", which the group no longer has"
		}
		zones = append(zones, words)
	}
	return strings.Join(zones, "; ")
}

func groupTag(name, key, value string) types.Tag {
	return types.Tag{
		ResourceType:      aws.String("auto-scaling-group"),
		ResourceId:        &name,
		Key:               &key,
		Value:             &value,
		PropagateAtLaunch: aws.Bool(false),
	}
}
