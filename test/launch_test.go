package test_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

func group(nodes int, edit func(*cloud.Group)) []cloud.Group {
	g := lab.WebGroup(nodes, 0)
	edit(&g)
	return []cloud.Group{g}
}

func TestABadImageTouchesNoOldNodeAndPausesAfterMaxFailures(t *testing.T) {
	for image, trouble := range map[string]string{
		lab.ImageNeverJoins:    "has not joined the cluster",
		lab.ImageBrokenDaemons: "its DaemonSet pod default/agent-",
	} {
		t.Run(image, func(t *testing.T) {
			c := newCluster(t, labtest.Options{Nodes: 3})
			c.Deploy(workload.DaemonSet("agent"))
			old := c.NodeNames()
			c.Referee.Immovable()
			require.NoError(t, c.Cloud.Drift("web", image))
			cordons := c.mostOfNodes(func(nodes []*corev1.Node) int {
				return len(slices.DeleteFunc(nodes, func(n *corev1.Node) bool { return !cordoned(n) || !slices.Contains(old, n.Name) }))
			})
			r := c.replace("pauseAfter: 2s\nreadyTimeout: 8s\nbudget: {maxDisrupted: 2}")

			r.pause(status.ReplacementNotReady)
			p := r.paused(status.TooManyFailures)
			assert.Contains(t, p.Message, trouble)
			assert.False(t, p.AutoResume)
			// The rollout can learn of the failures before its nodes report that their undoing has begun.
			c.Eventually(func(t *assert.CollectT) { assert.Len(t, c.Cloud.Instances(), 3, "the failed instances are removed") })
			c.WaitNodes(3)
			assert.ElementsMatch(t, old, c.NodeNames())
			assert.Zero(t, c.Report().Evictions)
			assert.Zero(t, cordons())

			c.Drift()
			r.send(status.SignalResume, "")
			assert.GreaterOrEqual(t, r.ends(status.Completed).Progress.Failed, 2)
			c.requireReplaced(old)
		})
	}
}

func TestASpareThatTheGroupEndsLeavesItNoLarger(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	require.NoError(t, c.Cloud.Drift("web", lab.ImageNeverJoins))
	r := c.replace("maxFailures: 1\npauseAfter: 1s")
	spare := strings.TrimPrefix(r.pause(status.ReplacementNotReady).Objects[0], "instance/")

	require.NoError(t, c.Cloud.Terminate(spare, false))

	assert.Contains(t, r.paused(status.TooManyFailures).Message, "was terminated by something else")
	r.send(status.SignalAbort, "")
	r.ends(status.Aborted)
	c.requireSize(3)
}

func TestBadRefillsStopTerminateOnlyAtItsBudget(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	old := c.NodeNames()
	require.NoError(t, c.Cloud.Drift("web", lab.ImageNeverJoins))
	r := c.replace("strategy: TerminateOnly\nreadyTimeout: 4s\nmaxFailures: 1")

	r.paused(status.TooManyFailures)
	c.requireCounts(0, 1)

	c.Drift()
	r.send(status.SignalResume, "")
	r.ends(status.Completed)
	c.requireReplaced(old)
}

func TestAZoneWithoutCapacityStopsNoOther(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 6})
	old := c.NodeNames()
	c.Cloud.SetNoCapacity(lab.ZoneA, true)
	c.Drift()
	r := c.replace("maxFailures: 1")

	s := r.until("the other zones", func(s status.Status) bool { return s.Progress.Done == 4 && s.Phase == status.Paused })
	p := pauseOf(s, status.LaunchFailed)
	assert.Contains(t, p.Objects, "zone/"+lab.ZoneA)
	assert.Contains(t, p.Message, "InsufficientInstanceCapacity")
	assert.Zero(t, s.Progress.Failed)

	c.Cloud.SetNoCapacity(lab.ZoneA, false)
	r.send(status.SignalResume, "")
	r.ends(status.Completed)
	c.requireCounts(6, 6)
	c.requireReplaced(old)
}

func TestGroupsThatLaunchInstancesRefusesAreRolledBySize(t *testing.T) {
	for name, edit := range map[string]func(*cloud.Group){
		"a launch configuration": func(g *cloud.Group) { g.LaunchConfiguration = "web-1" },
		"Spot mixed with On-Demand": func(g *cloud.Group) {
			g.Overrides, g.SpotPercent = []cloud.Override{{InstanceType: "m5.large"}, {InstanceType: "m6i.large"}}, 50
		},
		"a reason that nothing shows": func(g *cloud.Group) { g.RefuseLaunchInstances = true },
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, labtest.Options{Groups: group(3, edit), Cloud: cloud.Config{Lag: 300 * time.Millisecond}})
			c.Deploy(workload.Deployment("web", 3), workload.MaxUnavailable("web", "1"))
			old := c.NodeNames()
			c.limit(2, 2)
			c.Drift()
			c.Eventually(func(t *assert.CollectT) {
				assert.Contains(t, c.Tidegate("plan", "replace", "--pool", "asg/web").Stdout, old[0], "the group's answers trail the drift")
			})

			if g, _ := c.Cloud.Group("web"); !g.RefuseLaunchInstances {
				assert.Contains(t, c.Tidegate("plan", "replace", "--pool", "asg/web", "-o", "json").Stdout, "AZRebalance stays suspended")
			}

			c.replace("budget: {maxDisrupted: 2}").ends(status.Completed)

			report := c.Report()
			assert.Contains(t, []int{3, 4}, report.Terminations, "a new node in a full zone is replaced too")
			assert.Equal(t, report.Terminations, report.Launches+report.Refills)
			c.requireReplaced(old)
			assert.Equal(t, map[string]int{lab.ZoneA: 1, lab.ZoneB: 1, lab.ZoneC: 1}, c.Zones())
		})
	}
}

// lastInZone gives the only node of zone c a pod whose volume is there.
func lastInZone(c *cluster) string {
	last := c.NodeNames()[2]
	require.Equal(c.t, lab.ZoneC, c.Node(last).Labels[corev1.LabelTopologyZone])
	c.DeployOn(last, workload.StatefulSet("db", 1))
	c.Referee.Immovable(last)
	return last
}

func TestTheLastNodeForAZonalVolumeIsNotDrainedForALaunchElsewhere(t *testing.T) {
	t.Run("when that is known", func(t *testing.T) {
		c := newCluster(t, labtest.Options{Nodes: 3})
		last := lastInZone(c)
		c.UpdateGroup("web", func(g *cloud.Group) { g.Zones, g.Suspended = []string{lab.ZoneA, lab.ZoneB}, []string{"AZRebalance"} })
		c.Drift()
		assert.Contains(t, c.Tidegate("plan", "replace", "--pool", "asg/web").Exits(2).Stdout, "default/db-0 would have nowhere to go")
		r := c.replace("")

		p := r.paused(status.PodsUnschedulable)
		assert.Equal(t, last, p.Node)
		c.requireCounts(2, 2)
		r.send(status.SignalSkip, `{"node": %q}`, last)
		r.ends(status.Partial)
		c.RequireClean()
	})

	t.Run("when the group chooses", func(t *testing.T) {
		c := newCluster(t, labtest.Options{Groups: group(3, func(g *cloud.Group) { g.LaunchConfiguration = "web-1" })})
		last := lastInZone(c)
		c.Referee.Immovable()
		c.Cloud.SetNoCapacity(lab.ZoneC, true)
		c.Drift()
		assert.Contains(t, c.Tidegate("plan", "replace", "--pool", "asg/web").OK(), "chooses the zone")
		r := c.replace("nodes: [%s]", last)

		assert.Contains(t, r.paused(status.PodsUnschedulable).Objects, "pod/default/db-0")
		assert.False(t, cordoned(c.Node(last)))
		r.send(status.SignalAbort, "")
		r.ends(status.Aborted)
		assert.Zero(t, c.Report().Evictions)
		c.WaitNodes(3)
		c.RequireClean()
	})
}

func TestATemplateThatMovesInMidRunIsNotChased(t *testing.T) {
	c := newCluster(t, labtest.Options{Groups: group(3, func(g *cloud.Group) {
		g.Overrides = []cloud.Override{{InstanceType: "m5.large"}, {InstanceType: "m6i.large"}}
	})})
	pdb := workload.MinAvailable("pg", "1")
	c.Deploy(workload.Deployment("pg", 1), pdb)
	c.Cloud.Publish("web", "ami-2")
	r := c.replace("")

	r.paused(status.PDBBlocked)
	c.Cloud.Publish("web", "ami-3")
	c.relax(pdb)

	assert.Equal(t, status.Progress{Total: 3, Done: 3}, r.ends(status.Completed).Progress)
	c.WaitNodes(3)
	var images []string
	for _, name := range c.NodeNames() {
		images = append(images, c.Instance(name).Image)
	}
	assert.ElementsMatch(t, []string{"ami-2", "ami-2", "ami-3"}, images)
}

func TestAGroupsOwnUpdateIsWaitedFor(t *testing.T) {
	c := newCluster(t, labtest.Options{Groups: group(3, func(g *cloud.Group) { g.Refresh, g.Nodegroup = "InProgress", "ACTIVE" })})
	old := c.NodeNames()
	c.Drift()
	r := c.replace("budget: {maxDisrupted: 3}")

	assert.Contains(t, r.paused(status.CompetingController).Message, "instance refresh")
	c.UpdateGroup("web", func(g *cloud.Group) { g.Nodegroup = "UPDATING" })
	c.Eventually(func(t *assert.CollectT) { assert.GreaterOrEqual(t, len(c.Cloud.Calls("DescribeNodegroup")), 3) })
	c.UpdateGroup("web", func(g *cloud.Group) { g.Refresh = "Successful" })
	c.outlast()
	r.paused(status.CompetingController)
	c.requireCounts(0, 0)

	c.UpdateGroup("web", func(g *cloud.Group) { g.Nodegroup = "ACTIVE" })
	r.ends(status.Completed)
	c.requireReplaced(old)
}

func TestADeadTargetTakesTheSurgeFromAnIdleSpare(t *testing.T) {
	for name, dead := range map[string]int{"in the spare's zone": 3, "in another zone": 1} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, labtest.Options{Nodes: 4})
			old := c.NodeNames()
			// The spare is held back by its DaemonSet pod until the other target has died.
			c.Deploy(workload.DaemonSet("agent"))
			c.Kubectl("patch", "daemonset", "agent", "-p", `{"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}, "template": {"metadata": {"annotations": {"`+kubelet.Ready+`": "false"}}}}}`).OK()
			c.Kubectl("annotate", "node", old[dead], "karpenter.sh/do-not-disrupt=true").OK()
			c.limit(1, 1)
			c.Drift()
			r := c.replace("nodes: [%s, %s]\nbudget: {maxDisrupted: 1}", old[0], old[dead])
			c.WaitNodes(5)

			require.NoError(t, c.Cloud.SetState(c.Instance(old[dead]).ID, cloud.Stopped))
			c.WaitNode(old[dead], func(n *corev1.Node) bool { return !kubelet.NodeReady(n) })
			c.Kubectl("delete", "daemonset", "agent").OK()
			r.reach(status.Cordoning)
			c.Kubectl("annotate", "node", old[dead], "karpenter.sh/do-not-disrupt-").OK()

			assert.Equal(t, 2, r.ends(status.Completed).Progress.Done)
			c.WaitNodes(4)
			assert.NotContains(t, c.NodeNames(), old[0])
			assert.NotContains(t, c.NodeNames(), old[dead])
			assert.Equal(t, map[string]int{lab.ZoneA: 2, lab.ZoneB: 1, lab.ZoneC: 1}, c.Zones())
			c.RequireClean()
		})
	}
}

func TestAnAbortFindsItsSpareThoughEC2CouldNotSayWhichInstanceIsNew(t *testing.T) {
	for name, added := range map[string]int{"alone": 0, "beside an autoscaler's unfilled place": 1} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, labtest.Options{Groups: group(3, func(g *cloud.Group) { g.LaunchConfiguration = "web-1" })})
			old := c.NodeNames()
			require.NoError(t, c.Cloud.Inject(cloud.Throttled, "DescribeInstances", cloud.Always))
			r := c.replace("select: All\npauseAfter: 1s\nbudget: {maxDisrupted: 1}")
			c.WaitNodes(4)
			for _, zone := range []string{lab.ZoneA, lab.ZoneB, lab.ZoneC} {
				c.Cloud.SetNoCapacity(zone, true)
			}
			raise := func(g *cloud.Group) { g.Size += added }
			c.Referee.Expect("web", raise)
			require.NoError(t, c.Cloud.Update("web", raise))

			r.send(status.SignalAbort, "")
			r.until("the undo waits", func(s status.Status) bool {
				return strings.Contains(pauseOf(s, status.LaunchFailed).Message, "cannot tell yet when it was launched")
			})
			c.Heal()

			r.ends(status.Aborted)
			c.requireSize(3 + added)
			assert.Subset(t, c.NodeNames(), old)
		})
	}
}
