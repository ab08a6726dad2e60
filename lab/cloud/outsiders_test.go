package cloud_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/lab/cloud"
)

func (a *account) protect(instances []cloud.Instance) error {
	in := &autoscaling.SetInstanceProtectionInput{AutoScalingGroupName: web, ProtectedFromScaleIn: aws.Bool(true)}
	for _, i := range instances {
		in.InstanceIds = append(in.InstanceIds, i.ID)
	}
	_, err := a.scaling.SetInstanceProtection(a.t.Context(), in)
	return err
}

func TestScaleInTakesOnlyUnprotectedInstances(t *testing.T) {
	a := newAccount(t, cloud.Config{}, cloud.Group{Size: 3})
	old := a.Instances()
	require.NoError(t, a.protect(old[:2]))

	require.NoError(t, a.Update("web", func(g *cloud.Group) { g.Size = 0 }))

	a.await("the scale-in", func() bool { return len(a.Instances()) == 2 })
	assert.Len(t, a.seen(), 1)
	assert.Equal(t, []string{old[0].ID, old[1].ID}, []string{a.Instances()[0].ID, a.Instances()[1].ID})
}

func TestProtectionIsSetOnFiftyInstancesInServiceAtMost(t *testing.T) {
	a := newAccount(t, cloud.Config{Pending: time.Hour}, cloud.Group{Size: 51})
	require.ErrorContains(t, a.protect(a.Instances()), "Between 1 and 50")
	require.NoError(t, a.protect(a.Instances()[:50]))

	require.NoError(t, a.Update("web", func(g *cloud.Group) { g.Size, g.ProtectNew = 52, true }))
	a.await("the launch", func() bool { return len(a.Instances()) == 52 })
	require.ErrorContains(t, a.protect(a.Instances()[50:]), "is not in InService")
	assert.False(t, a.Instances()[50].Protected, "a refused call changes nothing")
	assert.True(t, a.Instances()[51].Protected, "a new instance inherits the group's setting")
}

func TestProtectionDoesNotStopRebalancing(t *testing.T) {
	a := newAccount(t, cloud.Config{RebalanceAfter: time.Nanosecond}, cloud.Group{Size: 3, ProtectNew: true})
	require.NoError(t, a.Terminate(a.Instances()[1].ID, true))

	a.await("the rebalance", func() bool { return len(a.seen()) == 3 })
	assert.Equal(t, "Termination by Rebalance in us-east-1a, size 2", a.seen()[2])
}

func TestAStaleAutoscalerWritesAnOldSize(t *testing.T) {
	a := newAccount(t, cloud.Config{}, cloud.Group{Size: 2})
	require.NoError(t, a.StartStaleAutoscaler("web", time.Second))
	require.NoError(t, a.Update("web", func(g *cloud.Group) { g.Size = 3 }))

	a.await("the scale-in", func() bool { return len(a.seen()) >= 2 })
	assert.Equal(t, "Termination by ScaleIn in us-east-1a, size 2", a.seen()[1])
}

func TestEKSTakesAShiftedZoneOutOfAManagedGroup(t *testing.T) {
	a := newAccount(t, cloud.Config{}, cloud.Group{Size: 2, Nodegroup: "ACTIVE"})
	settings := func() cloud.Group {
		g, _ := a.Group("web")
		return g
	}

	a.SetShifts(cloud.Shift{Zone: zoneA})
	a.await("the shift", func() bool { return len(settings().Zones) == 1 })
	assert.Equal(t, []string{zoneB}, settings().Zones)
	assert.Equal(t, []string{"AZRebalance"}, settings().Suspended)

	a.SetShifts()
	a.await("its end", func() bool { return len(settings().Zones) == 2 })
	assert.Empty(t, settings().Suspended)
}
