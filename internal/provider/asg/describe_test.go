package asg

import (
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/provider/pooltest"
	"github.com/tidegate/tidegate/lab/cloud"
)

func drifts(state *pool.State) (reasons []string) {
	for _, m := range state.Machines {
		reasons = append(reasons, m.Drift)
	}
	return reasons
}

func phases(state *pool.State) (all []pool.Phase) {
	for _, m := range state.Machines {
		all = append(all, m.Phase)
	}
	return all
}

func TestDriftIsSeenByTheVeryNextRead(t *testing.T) {
	const version = "launched from version 1 of launch template web, and the group uses version 2"
	const image = "runs image ami-1, and the group uses ami-2"
	publish := func(w world) { w.aws.Publish("web", "ami-2") }
	adopt := func(w world) { require.NoError(w, w.aws.Drift("web", "ami-2")) }
	edit := func(f func(*cloud.Group)) func(world) { return func(w world) { w.update(f) } }
	mixed := []cloud.Override{{InstanceType: "m5.large"}, {InstanceType: "m6g.large", Template: "arm", Version: "$Latest"}}
	for name, c := range map[string]struct {
		group  cloud.Group
		change func(world)
		want   [2]string
	}{
		"$Latest moves":             {cloud.Group{}, publish, [2]string{version, version}},
		"$Default moves":            {cloud.Group{Version: "$Default"}, adopt, [2]string{version, version}},
		"$Default stays":            {cloud.Group{Version: "$Default"}, publish, [2]string{}},
		"a number moves":            {cloud.Group{Version: "1"}, adopt, [2]string{version, version}},
		"a number stays":            {cloud.Group{Version: "1"}, publish, [2]string{}},
		"no version means $Default": {cloud.Group{}, func(w world) { publish(w); w.update(func(g *cloud.Group) { g.Version = "" }) }, [2]string{}},
		"an image parameter moves":  {cloud.Group{Image: "resolve:ssm:/image", Version: "1"}, func(w world) { w.aws.SetParameter("/image", "ami-2") }, [2]string{image, image}},
		"a policy's template moves": {cloud.Group{Overrides: mixed}, publish, [2]string{version, ""}},
		"an override's template moves": {cloud.Group{Overrides: mixed}, func(w world) { w.aws.Publish("arm", "ami-2") },
			[2]string{"", "launched from version 1 of launch template arm, and the group uses version 2"}},
		"an override gains an image": {cloud.Group{Overrides: mixed}, edit(func(g *cloud.Group) { g.Overrides[0].Image = "ami-2" }), [2]string{image, ""}},
		"a type leaves the policy":   {cloud.Group{Overrides: mixed}, edit(func(g *cloud.Group) { g.Overrides[0].InstanceType = "m7i.large" }), [2]string{}},
		"an override's template leaves": {cloud.Group{Overrides: mixed}, edit(func(g *cloud.Group) { g.Overrides = g.Overrides[:1] }),
			[2]string{"", "launched from launch template arm, and the group uses launch template web"}},
		"another launch configuration": {cloud.Group{LaunchConfiguration: "old"}, edit(func(g *cloud.Group) { g.LaunchConfiguration = "new" }),
			[2]string(slices.Repeat([]string{"launched from launch configuration old, and the group uses launch configuration new"}, 2))},
		"a template replaces a launch configuration": {cloud.Group{LaunchConfiguration: "old"}, edit(func(g *cloud.Group) { g.LaunchConfiguration = "" }),
			[2]string(slices.Repeat([]string{"launched from launch configuration old, and the group uses launch template web"}, 2))},
	} {
		t.Run(name, func(t *testing.T) {
			c.group.Size = 2
			w := newWorld(t, c.group)
			require.Equal(t, []string{"", ""}, drifts(w.state()))
			c.change(w)
			assert.Equal(t, c.want[:], drifts(w.state()))
		})
	}
}

func TestAnInstanceWithNoNumberedVersionIsJudgedByWhatIsKnown(t *testing.T) {
	recipes := []recipe{{template: templateRef{"lt-1", "web", "2"}, image: "ami-2"}}
	aliased := types.Instance{LaunchTemplate: &types.LaunchTemplateSpecification{LaunchTemplateId: aws.String("lt-1"), Version: aws.String("$Latest")}}
	reason, _ := drift(aliased, "ami-2", recipes)
	assert.Empty(t, reason)
	reason, _ = drift(aliased, "ami-1", recipes)
	assert.Equal(t, "runs image ami-1, and the group uses ami-2", reason)
	reason, _ = drift(types.Instance{}, "ami-2", recipes)
	assert.Equal(t, "launched from no launch template, and the group uses launch template web", reason)
}

func TestALargeGroupIsReadWholeAndThenCheaply(t *testing.T) {
	w := newWorld(t, cloud.Group{Size: 1000, Version: "1"})
	w.p.recheck = time.Hour
	instances, machines := w.aws.Instances(), w.state().Machines
	require.Len(t, machines, 1000)
	var nodes []*corev1.Node
	for n, m := range machines {
		require.True(t, instances[n].Launched.Equal(m.Created), "launch time of %s", m.ID)
		nodes = append(nodes, node(m.ProviderID))
	}
	require.NoError(t, w.aws.AddGroup(cloud.Group{Name: "db", Zones: []string{zoneA}, Size: 1, Max: 1}))
	nodes = append(nodes, node(w.aws.Instances()[1000].ProviderID()))
	list := func() {
		names, err := w.p.List(t.Context(), nodes)
		require.NoError(t, err)
		assert.Equal(t, []string{"db", "web"}, names)
	}
	list()

	before := len(w.aws.Calls(cloud.AnyAction))
	list()
	w.state()
	var actions []string
	for _, call := range w.aws.Calls(cloud.AnyAction)[before:] {
		actions = append(actions, call.Action)
	}
	assert.Equal(t, []string{"DescribeAutoScalingGroups", "DescribeInstanceRefreshes"}, actions)
}

func TestPhasesFollowTheMachines(t *testing.T) {
	w := newWorld(t, cloud.Group{Size: 4, WarmPool: 2, TerminationHook: true, Suspended: []string{"Launch"}})
	w.p.recheck = 0
	all := w.aws.Instances()
	require.NoError(t, w.aws.SetState(all[0].ID, cloud.Stopped))
	require.NoError(t, w.aws.Terminate(all[1].ID, false))
	require.NoError(t, w.aws.SetState(all[2].ID, cloud.Standby))
	state := w.state()
	assert.Equal(t, []pool.Phase{pool.Off, pool.Terminating, pool.Running, pool.Running}, phases(state))
	assert.Equal(t, 2, state.Unfilled)
	assert.Equal(t, []string{"new nodes come from the warm pool, whose instances may themselves be drifted", "instances on standby or detaching cannot be terminated: " + all[2].ID}, state.Warnings)

	w.p.recheck = time.Hour
	require.NoError(t, w.aws.SetState(all[0].ID, cloud.Running))
	assert.Equal(t, pool.Running, w.state().Machines[0].Phase, "Off must never be remembered")
}

func TestAZoneOutageHidesOnlyThatZone(t *testing.T) {
	w := newWorld(t, cloud.Group{Image: "resolve:ssm:/image"})
	for _, i := range w.aws.Instances() {
		require.NoError(t, w.aws.SetState(i.ID, cloud.Stopped))
	}
	w.aws.SetParameter("/image", "ami-2")
	w.state()
	w.aws.SetOutage(zoneC, true)
	const image = "runs image ami-1, and the group uses ami-2"

	state := w.state()
	assert.Equal(t, []pool.Phase{pool.Running, pool.Off, pool.Off}, phases(state))
	assert.Equal(t, []string{image, image, image}, drifts(state), "images that were learnt before")
	assert.Empty(t, state.Warnings)

	state = w.restarted().state()
	assert.Equal(t, []pool.Phase{pool.Running, pool.Off, pool.Off}, phases(state))
	assert.Equal(t, []string{"", image, image}, drifts(state))
	assert.Equal(t, []string{"the image, and so the drift, of 1 instance in us-east-1c is unknown: " +
		"DescribeInstances: The server is overloaded and can't handle the request. (Unavailable)"}, state.Warnings)
}

func TestAnInstanceThatEC2DoesNotKnowYetHidesNoOther(t *testing.T) {
	w := newWorld(t, cloud.Group{})
	c, err := w.p.connect(t.Context())
	require.NoError(t, err)
	known := w.aws.Instances()[0].ID
	found, err := c.ec2InstancesByID(t.Context(), []string{"i-0abc", known, "i-0def"})
	require.NoError(t, err)
	assert.Len(t, found, 1)
	assert.Equal(t, "ami-1", found[known].image)
}

func TestRivalsComeWithRemedies(t *testing.T) {
	const about = " --auto-scaling-group-name web "
	for name, c := range map[string]struct {
		group cloud.Group
		want  []pool.Rival
	}{
		"a finished refresh":       {cloud.Group{Refresh: "Successful"}, nil},
		"an idle node group":       {cloud.Group{Nodegroup: "ACTIVE"}, nil},
		"a harmless suspension":    {cloud.Group{Suspended: []string{"ScheduledActions"}}, nil},
		"a node group's stale tag": {cloud.Group{Tags: map[string]cloud.Tag{"eks:cluster-name": {Value: "lab"}, "eks:nodegroup-name": {Value: "gone"}}}, nil},
		"an updating node group":   {cloud.Group{Nodegroup: "UPDATING"}, []pool.Rival{{Message: "EKS managed node group web is UPDATING", Remedy: "wait for EKS to finish"}}},
		"a deletion":               {cloud.Group{Deleting: true}, []pool.Rival{{Message: "the group is being deleted (Delete in progress)", Remedy: "wait for it to go, or abort"}}},
		"an operator": {cloud.Group{Operator: "ecs.amazonaws.com"}, []pool.Rival{{
			Message: "the group is managed by ecs.amazonaws.com, and AWS lets nobody else change it",
			Remedy:  "abort, and make the change through that service",
		}}},
		"a refresh": {cloud.Group{Refresh: "Baking"}, []pool.Rival{{
			Message: "instance refresh 00000000-0000-4000-8000-000000000001 is Baking",
			Remedy:  "wait for it to end, or cancel it: aws autoscaling cancel-instance-refresh" + about + "--region us-east-1",
		}}},
		"no terminations": {cloud.Group{Suspended: []string{"Terminate"}}, []pool.Rival{{
			Message: "the group's Terminate process is suspended",
			Remedy:  "find out who suspended it, then resume it: aws autoscaling resume-processes" + about + "--scaling-processes Terminate --region us-east-1",
		}}},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, newWorld(t, c.group).state().Rivals) })
	}
}

func TestBoundsQuoteTheGroupsName(t *testing.T) {
	state := newWorld(t, cloud.Group{Name: "web $(x) & <it's>", Min: 1, Max: 3}).state()
	const command = `aws autoscaling update-auto-scaling-group --auto-scaling-group-name 'web $(x) & <it'\''s>' `
	assert.Equal(t, pool.Bound{Limit: "maximum size 3, desired capacity 3", Remedy: "raise the maximum: " + command + "--max-size 4 --region us-east-1"}, state.Ceiling)
	assert.Equal(t, pool.Bound{Room: 2, Limit: "minimum size 1, desired capacity 3", Remedy: "lower the minimum: " + command + "--min-size 0 --region us-east-1"}, state.Floor)
}

func TestOtherWaysOfLosingNodesAreWarnings(t *testing.T) {
	assert.Equal(t, []string{
		"Capacity Rebalancing is on, so AWS may replace Spot instances without a drain",
		"the maximum instance lifetime is 24h0m0s, so AWS replaces older instances without a drain",
	}, newWorld(t, cloud.Group{CapacityRebalance: true, MaxInstanceLifetime: 24 * time.Hour}).state().Warnings)
}

func TestAWeightedGroupCountsNodesAndTakesNoOrder(t *testing.T) {
	w := newWorld(t, cloud.Group{Size: 8, Min: 1, Max: 16, Overrides: []cloud.Override{{InstanceType: "m5.xlarge", Weight: 4}}})
	state := w.state()
	assert.Len(t, state.Machines, 2)
	assert.Equal(t, []int{0, 2, 1}, []int{state.Unfilled, state.Ceiling.Room, state.Floor.Room})
	require.Contains(t, state.NoLaunch, "weights")
	for _, blind := range []bool{false, true} {
		order := pooltest.NewOrder(state, zoneA)
		order.Blind = blind
		assert.Equal(t, pool.Launch{Declined: state.NoLaunch}, w.launch(order))
	}
	assert.Equal(t, 8, w.settings().Size)
}
