package cloud_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/cloud/cloudtest"
)

const zoneA, zoneB = "us-east-1a", "us-east-1b"

var web = aws.String("web")

// account is a Cloud with one group, web, and real clients that make one attempt.
type account struct {
	*cloud.Cloud
	t       *testing.T
	scaling *autoscaling.Client
	ec2     *ec2.Client

	mu     sync.Mutex
	events []string
}

func newAccount(t *testing.T, pace cloud.Config, g cloud.Group) *account {
	c := cloudtest.Serve(t, pace)
	g.Name, g.Zones, g.Max = "web", []string{zoneA, zoneB}, g.Size+4
	require.NoError(t, c.AddGroup(g))
	settings, err := config.LoadDefaultConfig(t.Context(), config.WithRetryMaxAttempts(1))
	require.NoError(t, err)
	a := &account{Cloud: c, t: t, scaling: autoscaling.NewFromConfig(settings), ec2: ec2.NewFromConfig(settings)}
	c.Observe(func(e cloud.Event) {
		line := fmt.Sprintf("%s by %s in %s, size %d", e.Kind, e.Cause, e.Instance.Zone, a.size())
		a.mu.Lock()
		defer a.mu.Unlock()
		a.events = append(a.events, line)
	})
	return a
}

func (a *account) size() int {
	g, _ := a.Group("web")
	return g.Size
}

func (a *account) seen() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.events)
}

func (a *account) await(what string, done func() bool) {
	a.t.Helper()
	for timeout := time.After(time.Minute); ; {
		changed := a.Changed()
		if done() {
			return
		}
		select {
		case <-changed:
		case <-timeout:
			a.t.Fatalf("waited in vain for %s", what)
		}
	}
}

func (a *account) awaitEvents(want ...string) {
	a.t.Helper()
	a.await("the events", func() bool { return len(a.seen()) >= len(want) })
	assert.Equal(a.t, want, a.seen())
}

func (a *account) launch(token, zone string) (*autoscaling.LaunchInstancesOutput, error) {
	return a.scaling.LaunchInstances(a.t.Context(), &autoscaling.LaunchInstancesInput{
		AutoScalingGroupName: web, ClientToken: &token, AvailabilityZones: []string{zone}, RequestedCapacity: aws.Int32(1),
	})
}

func (a *account) mustLaunch(token, zone string) *autoscaling.LaunchInstancesOutput {
	a.t.Helper()
	out, err := a.launch(token, zone)
	require.NoError(a.t, err)
	return out
}

func (a *account) terminate(id string) error {
	_, err := a.scaling.TerminateInstanceInAutoScalingGroup(a.t.Context(), &autoscaling.TerminateInstanceInAutoScalingGroupInput{
		InstanceId: &id, ShouldDecrementDesiredCapacity: aws.Bool(true),
	})
	return err
}

func (a *account) describe(ids ...string) error {
	_, err := a.ec2.DescribeInstances(a.t.Context(), &ec2.DescribeInstancesInput{InstanceIds: ids})
	return err
}

func TestATokenRepeatsItsAnswerUntilItExpires(t *testing.T) {
	a := newAccount(t, cloud.Config{}, cloud.Group{})
	a.SetNoCapacity(zoneA, true)
	assert.Equal(t, "InsufficientInstanceCapacity", *a.mustLaunch("one", zoneA).Errors[0].ErrorCode)
	a.Heal()
	assert.Empty(t, a.mustLaunch("one", zoneA).Instances, "a failure is repeated too")
	_, err := a.launch("one", zoneB)
	assert.ErrorContains(t, err, "IdempotentParameterMismatch")

	assert.Equal(t, a.mustLaunch("two", zoneA).Instances, a.mustLaunch("two", zoneA).Instances)
	a.ExpireTokens()
	a.mustLaunch("two", zoneA)
	assert.Equal(t, []string{"Launch by Caller in us-east-1a, size 1", "Launch by Caller in us-east-1a, size 2"}, a.seen())
}

func TestLaunchInstancesRefusesSomeGroups(t *testing.T) {
	for _, g := range []cloud.Group{{WarmPool: 1}, {LaunchConfiguration: "old"}, {SpotPercent: 50}} {
		_, err := newAccount(t, cloud.Config{}, g).launch("one", zoneA)
		assert.ErrorContains(t, err, "not supported")
	}
}

func TestARepeatedTerminateDecrementsTwiceAndCostsAnotherInstance(t *testing.T) {
	a := newAccount(t, cloud.Config{}, cloud.Group{Size: 3, Min: 1, TerminationHook: true})
	id := a.Instances()[1].ID
	require.NoError(t, a.Inject(cloud.LostReply, "TerminateInstanceInAutoScalingGroup", 1))
	require.Error(t, a.terminate(id))
	require.NoError(t, a.terminate(id))
	assert.ErrorContains(t, a.terminate(id), "min size")
	a.awaitEvents(
		"Termination by Caller in us-east-1b, size 2",
		"Termination by Caller in us-east-1b, size 1",
		"Termination by ScaleIn in us-east-1a, size 1",
	)

	assert.Equal(t, cloud.TerminatingWait, a.Instances()[1].State)
	require.NoError(t, a.Update("web", func(g *cloud.Group) { g.TerminationHook = false }))
	a.await("the hook to let go", func() bool { return len(a.Instances()) == 1 })
	assert.ErrorContains(t, a.terminate(id), "not found")
}

func TestAGroupRefillsItsEmptiestZone(t *testing.T) {
	a := newAccount(t, cloud.Config{}, cloud.Group{Size: 4})
	require.NoError(t, a.Terminate(a.Instances()[1].ID, false))
	a.awaitEvents("Termination by Outsider in us-east-1b, size 4", "Launch by Refill in us-east-1b, size 4")
}

func TestUnevenZonesAreRebalancedUnlessThatIsSuspended(t *testing.T) {
	a := newAccount(t, cloud.Config{RebalanceAfter: time.Nanosecond, Pending: 300 * time.Millisecond}, cloud.Group{Suspended: []string{"AZRebalance"}})
	a.mustLaunch("one", zoneA)
	a.mustLaunch("two", zoneA)
	a.await("the instances to run", func() bool { return a.Instances()[1].State == cloud.Running })
	launches := a.seen()
	require.Len(t, launches, 2)

	_, err := a.scaling.ResumeProcesses(t.Context(), &autoscaling.ResumeProcessesInput{AutoScalingGroupName: web})
	require.NoError(t, err)
	a.awaitEvents(append(launches, "Launch by Rebalance in us-east-1b, size 2", "Termination by Rebalance in us-east-1a, size 2")...)
}

func TestDescribesTrailTheTruth(t *testing.T) {
	a := newAccount(t, cloud.Config{Lag: time.Hour}, cloud.Group{Size: 2})
	id := a.mustLaunch("one", zoneA).Instances[0].InstanceIds[0]
	shown := func() (desired int32, members int) {
		out, err := a.scaling.DescribeAutoScalingGroups(t.Context(), &autoscaling.DescribeAutoScalingGroupsInput{})
		require.NoError(t, err)
		return *out.AutoScalingGroups[0].DesiredCapacity, len(out.AutoScalingGroups[0].Instances)
	}
	desired, members := shown()
	assert.Equal(t, []int{2, 2}, []int{int(desired), members})
	assert.ErrorContains(t, a.describe(id), "InvalidInstanceID.NotFound")

	a.SetLag(0)
	desired, members = shown()
	assert.Equal(t, []int{3, 3}, []int{int(desired), members})
	assert.NoError(t, a.describe(id))
}

func TestAnOutageFailsWhateverTouchesTheZone(t *testing.T) {
	a := newAccount(t, cloud.Config{}, cloud.Group{Size: 2})
	a.SetOutage(zoneB, true)
	inA, inB := a.Instances()[0].ID, a.Instances()[1].ID
	assert.NoError(t, a.describe(inA))
	assert.ErrorContains(t, a.describe(inA, inB), "Unavailable")
	assert.ErrorContains(t, a.describe(), "Unavailable")
}

func TestListsComeInPagesOfFifty(t *testing.T) {
	a := newAccount(t, cloud.Config{}, cloud.Group{Size: 120})
	var members, machines []int
	for pages := autoscaling.NewDescribeAutoScalingInstancesPaginator(a.scaling, nil); pages.HasMorePages(); {
		page, err := pages.NextPage(t.Context())
		require.NoError(t, err)
		members = append(members, len(page.AutoScalingInstances))
	}
	for pages := ec2.NewDescribeInstancesPaginator(a.ec2, nil); pages.HasMorePages(); {
		page, err := pages.NextPage(t.Context())
		require.NoError(t, err)
		machines = append(machines, len(page.Reservations))
	}
	assert.Equal(t, []int{50, 50, 20}, members)
	assert.Equal(t, members, machines)
}

func TestAPersonCanChangeAGroupThroughTheAPI(t *testing.T) {
	a := newAccount(t, cloud.Config{}, cloud.Group{Size: 2, Refresh: "InProgress"})
	_, err := a.ec2.CreateLaunchTemplateVersion(t.Context(), &ec2.CreateLaunchTemplateVersionInput{
		LaunchTemplateName: web, LaunchTemplateData: &ec2types.RequestLaunchTemplateData{ImageId: aws.String("ami-2")},
	})
	require.NoError(t, err)
	_, err = a.scaling.SetDesiredCapacity(t.Context(), &autoscaling.SetDesiredCapacityInput{AutoScalingGroupName: web, DesiredCapacity: aws.Int32(7)})
	assert.ErrorContains(t, err, "above max value 6")

	_, err = a.scaling.UpdateAutoScalingGroup(t.Context(), &autoscaling.UpdateAutoScalingGroupInput{AutoScalingGroupName: web, MinSize: aws.Int32(3)})
	require.NoError(t, err)
	a.awaitEvents("Launch by Refill in us-east-1a, size 3")
	assert.Equal(t, "ami-2", a.Instances()[2].Image)

	_, err = a.scaling.CancelInstanceRefresh(t.Context(), &autoscaling.CancelInstanceRefreshInput{AutoScalingGroupName: web})
	require.NoError(t, err)
	g, _ := a.Group("web")
	assert.Equal(t, "Cancelled", g.Refresh)
}

func TestMistakesInSetupAreErrors(t *testing.T) {
	a := newAccount(t, cloud.Config{}, cloud.Group{})
	assert.ErrorContains(t, a.Inject(cloud.Throttled, "LaunchInstance", 1), "no action")
	assert.ErrorContains(t, a.Drift("db", "ami-2"), "db not found")
	assert.ErrorContains(t, a.AddGroup(cloud.Group{Name: "db", Zones: []string{"mars-1a"}}), "mars-1a does not exist")
	assert.ErrorContains(t, a.Update("web", func(g *cloud.Group) { g.Version = "9" }), "version 9")
}
