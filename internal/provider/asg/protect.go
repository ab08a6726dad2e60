package asg

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/tidegate/tidegate/internal/api/pool"
)

// protectionsPerCall is AWS's limit for SetInstanceProtection.
const protectionsPerCall = 50

func (g group) protectsNew() bool { return aws.ToBool(g.NewInstancesProtectedFromScaleIn) }

// protectable reports whether AWS lets an instance's protection be changed now.
func protectable(i types.Instance) bool {
	return slices.Contains([]string{"InService", "EnteringStandby", "Standby"}, string(i.LifecycleState))
}

// unprotected returns the instances that lack protection and can be given it.
func (g group) unprotected() []string {
	var ids []string
	for _, i := range g.Instances {
		if protectable(i) && !aws.ToBool(i.ProtectedFromScaleIn) {
			ids = append(ids, aws.ToString(i.InstanceId))
		}
	}
	return ids
}

func (g group) fullyProtected() bool { return g.protectsNew() && len(g.unprotected()) == 0 }

// protectedByUs returns the instances that we protected. Only those in service can be unprotected now.
func (g group) protectedByUs(record protectionRecord) (inService, starting []string) {
	for _, i := range g.Instances {
		id := aws.ToString(i.InstanceId)
		switch {
		case !aws.ToBool(i.ProtectedFromScaleIn) || !record.owns(id):
		case protectable(i):
			inService = append(inService, id)
		case phase(string(i.LifecycleState)) == pool.Starting:
			starting = append(starting, id)
		}
	}
	return inService, starting
}

// protect keeps a lowered desired capacity from ending any instance. The record goes first, so that no
// protection of ours is unmarked. Arrivals inherit theirs from the group, which needs no live worker.
func (p *Provider) protect(ctx context.Context, c *clients, g group) error {
	if g.fullyProtected() {
		return nil
	}
	if tags := g.protectionTagsToWrite(); len(tags) > 0 {
		if _, err := c.scaling.CreateOrUpdateTags(ctx, &autoscaling.CreateOrUpdateTagsInput{Tags: tags}); err != nil {
			return err
		}
		p.awaitGroup(ctx, c, g.name, func(g group) bool { return len(g.protectionTags()) > 0 })
	}
	if !g.protectsNew() {
		if err := c.protectNew(ctx, g.name, true); err != nil {
			return err
		}
	}
	if err := c.setProtection(ctx, g.name, g.unprotected(), true); err != nil {
		return err
	}
	// The writes stand whether or not they show in time.
	_, _ = p.awaitInstances(ctx, c, g.name, group.fullyProtected)
	return nil
}

// unprotect reverses protect, unless AWS would then end an instance.
func (p *Provider) unprotect(ctx context.Context, c *clients, g group) error {
	record := g.protectionRecord()
	if !record.exists {
		return nil
	}
	if g.excess() > 0 {
		return pool.StillNeededError{Warning: fmt.Sprintf(
			"%s/%s stays protected from scale-in: it has %d instances and a desired capacity of %d, so AWS would end some without a drain. "+
				"Run `%s`, and then `tidegate cleanup` with this rollout's ID", Kind, g.name, g.filled(), g.desired, g.keepAllCommand())}
	}
	if record.settingIsOurs && g.protectsNew() {
		if err := c.protectNew(ctx, g.name, false); err != nil {
			return err
		}
		// This reading has every instance that inherited the setting.
		var err error
		g, err = p.awaitInstances(ctx, c, g.name, func(g group) bool { return !g.protectsNew() })
		if err != nil {
			return err
		}
	}
	inService, starting := g.protectedByUs(record)
	if err := c.setProtection(ctx, g.name, inService, false); err != nil {
		return err
	}
	if len(starting) > 0 {
		return fmt.Errorf("%w, and AWS lifts the protection of %s only once it is in service", pool.ErrStarting, starting[0])
	}
	progressed := len(inService) > 0
	// A reading that had the protections and lacked the record would take them for somebody else's.
	if _, err := p.awaitInstances(ctx, c, g.name, func(g group) bool {
		left, _ := g.protectedByUs(record)
		return len(left) == 0
	}); err != nil {
		return unfinishedOr(err, progressed)
	}
	if _, err := c.scaling.DeleteTags(ctx, &autoscaling.DeleteTagsInput{Tags: g.protectionTags()}); err != nil {
		return unfinishedOr(err, progressed)
	}
	p.awaitGroup(ctx, c, g.name, func(g group) bool { return len(g.protectionTags()) == 0 })
	return nil
}

// awaitInstances returns the first reading with instances that shows a write, or else the last one.
func (p *Provider) awaitInstances(ctx context.Context, c *clients, name string, shows func(group) bool) (g group, err error) {
	_, err = p.await(ctx, func(ctx context.Context) (_ bool, err error) {
		g, err = c.group(ctx, name, withInstances)
		return err == nil && shows(g), err
	})
	return g, err
}

func (c *clients) protectNew(ctx context.Context, name string, protected bool) error {
	_, err := c.scaling.UpdateAutoScalingGroup(ctx, &autoscaling.UpdateAutoScalingGroupInput{
		AutoScalingGroupName: &name, NewInstancesProtectedFromScaleIn: &protected,
	})
	return err
}

func (c *clients) setProtection(ctx context.Context, name string, ids []string, protected bool) error {
	progressed := false
	for batch := range slices.Chunk(ids, protectionsPerCall) {
		_, err := c.scaling.SetInstanceProtection(ctx, &autoscaling.SetInstanceProtectionInput{
			AutoScalingGroupName: &name, InstanceIds: batch, ProtectedFromScaleIn: &protected,
		})
		if err != nil {
			return unfinishedOr(err, progressed)
		}
		progressed = true
	}
	return nil
}

// unfinishedOr returns pool.ErrUnfinished for a time-out that came after some progress, and otherwise err.
func unfinishedOr(err error, progressed bool) error {
	if progressed && errors.Is(err, context.DeadlineExceeded) {
		return pool.ErrUnfinished
	}
	return err
}
