package test_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

var evenZones = map[string]int{lab.ZoneA: 3, lab.ZoneB: 3, lab.ZoneC: 3}

func TestReplacesEveryDriftedNodeAndLeavesNothingBehind(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 9, PodReady: 200 * time.Millisecond})
	c.Deploy(
		workload.DaemonSet("agent"),
		workload.Deployment("web", 9, workload.SpreadNodes()), workload.MaxUnavailable("web", "1"),
		workload.Deployment("api", 6, workload.SpreadZones()), workload.MinAvailable("api", "50%"),
		workload.StatefulSet("db", 3, workload.SpreadZones()), workload.MaxUnavailable("db", "1"),
	)
	old := c.NodeNames()
	before, _ := c.Cloud.Group("web")
	c.limit(2, 2)
	c.Drift()

	s := c.replace("budget: {maxDisrupted: 2}").ends(status.Completed)

	assert.Equal(t, status.Progress{Total: 9, Done: 9}, s.Progress)
	c.requireCounts(9, 9)
	assert.LessOrEqual(t, c.Report().PeakNodes, 11)
	c.requireReplaced(old)
	assert.Equal(t, evenZones, c.Zones())
	after, _ := c.Cloud.Group("web")
	assert.Equal(t, []int{before.Size, before.Min, before.Max}, []int{after.Size, after.Min, after.Max})
	assert.Empty(t, after.Suspended)

	again := c.replace("").ends(status.Completed)
	assert.Zero(t, again.Progress.Total, "nothing is drifted any more")
	_, err := c.replace("expectWork: true").result()
	assert.ErrorContains(t, err, "expectWork is set, and no node of asg/web is selected")
}

func TestTerminateOnlyRollsAFullPoolAtItsMaximum(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 9, MaxSize: 9, NodeCPU: 2, Boot: time.Second})
	// Each pod needs a node to itself, so every evicted one waits for a refill.
	c.Deploy(
		workload.StatefulSet("db", 3, workload.CPU("1500m"), workload.SpreadZones()), workload.MaxUnavailable("db", "1"),
	)
	c.Deploy(
		workload.Deployment("web", 3, workload.CPU("1500m")), workload.MaxUnavailable("web", "1"),
		workload.Deployment("api", 3, workload.CPU("1500m")), workload.MaxUnavailable("api", "1"),
	)
	old := c.NodeNames()
	c.limit(2, 0)
	c.Drift()

	c.replace("strategy: TerminateOnly\nbudget: {maxDisrupted: 2}").ends(status.Completed)

	c.requireCounts(0, 9)
	report := c.Report()
	assert.Equal(t, 9, report.PeakNodes)
	assert.LessOrEqual(t, report.PeakDisrupted, 2, "a slot is free only once its refill is usable")
	c.requireReplaced(old)
	assert.Equal(t, evenZones, c.Zones())
}

func TestAGroupAtItsMaximumPausesUntilThatIsRaised(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3, MaxSize: 3})
	old := c.NodeNames()
	c.Drift()
	r := c.replace("")

	p := r.paused(status.SurgeLimit)
	assert.Contains(t, p.Message, "maximum size 3")
	require.Len(t, p.Remedies, 2)
	assert.Contains(t, p.Remedies[0].Text, "--max-size")
	assert.Contains(t, p.Remedies[1].Text, "TerminateOnly")
	c.outlast()
	c.requireCounts(0, 0)

	c.UpdateGroup("web", func(g *cloud.Group) { g.Max = 4 })
	r.ends(status.Completed)
	c.requireReplaced(old)
}

func TestZeroSurgePausesUntilResumeRaisesIt(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	old := c.NodeNames()
	c.limit(2, 1)
	c.Drift()
	r := c.replace("budget: {maxDisrupted: 2, maxSurge: 0}")

	p := r.paused(status.SurgeLimit)
	assert.Equal(t, "the rollout's budget allows 0 extra nodes (maxSurge: 0), so no replacement can be launched", p.Message)
	assert.False(t, p.AutoResume)
	c.requireCounts(0, 0)

	r.send(status.SignalResume, `{"budget": {"maxSurge": 1}}`)
	assert.Contains(t, string(r.ends(status.Completed).Spec), `"maxSurge":1`)
	c.requireReplaced(old)
}

func TestANodeUnderAnImpossiblePDBGoesLastAndCostsNothing(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	old := c.NodeNames()
	pdb := workload.MinAvailable("pg", "1")
	c.DeployOn(old[0], workload.StatefulSet("pg", 1), pdb)
	c.Referee.Immovable(old[0])
	c.Drift()
	r := c.replace("")

	p := r.paused(status.PDBBlocked)
	assert.Equal(t, old[0], p.Node)
	assert.Equal(t, []string{"pod/default/pg-0", "poddisruptionbudget/default/pg"}, p.Objects)
	assert.Equal(t, "PDB default/pg needs 1 healthy pod and default/pg-0 is the only one, so it can never allow this eviction", p.Message)
	assert.True(t, p.AutoResume)
	c.outlast()
	c.requireCounts(2, 2)
	assert.False(t, cordoned(c.Node(old[0])))

	c.Referee.Immovable()
	c.relax(pdb)
	r.ends(status.Completed)
	c.requireReplaced(old)
}

func TestDoNotDisruptHoldsANodeForAsLongAsItApplies(t *testing.T) {
	const key = "karpenter.sh/do-not-disrupt"
	c := newCluster(t, labtest.Options{Nodes: 3})
	old := c.NodeNames()
	c.DeployOn(old[0], workload.Deployment("batch", 1, workload.Annotate(key, "true")))
	c.DeployOn(old[1], workload.Deployment("warmup", 1, workload.Annotate(key, "30m")))
	c.Kubectl("annotate", "node", old[2], key+"=true").OK()
	c.Drift()
	r := c.replace("budget: {maxDisrupted: 3}")

	s := r.until("three pauses", func(s status.Status) bool { return len(s.Pauses) == 3 })
	for _, p := range s.Pauses {
		assert.Equal(t, status.DoNotDisrupt, p.Reason)
	}
	assert.Equal(t, status.Paused, s.Phase)
	c.requireCounts(0, 0)

	c.Annotate(c.Pods("batch")[0], key, "")
	c.Annotate(c.Pods("warmup")[0], key, "3s")
	c.Kubectl("annotate", "node", old[2], key+"-").OK()
	r.ends(status.Completed)
	c.requireReplaced(old)
}

func TestAWaitForAPDBBecomesAPauseThatNamesTheUnreadyReplica(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	c.Deploy(workload.StatefulSet("db", 3, workload.Parallel(), workload.SpreadZones()), workload.MaxUnavailable("db", "1"))
	pods := c.Pods("db")
	c.Annotate(pods[2], kubelet.Ready, "false")
	c.WaitPods("db", 2, kubelet.PodReady)
	c.Drift()
	started := time.Now()
	r := c.replace("nodes: [%s]\npauseAfter: 3s", pods[0].Spec.NodeName)

	p := r.paused(status.PDBBlocked)
	assert.GreaterOrEqual(t, p.Since.Sub(started), 3*time.Second, "a mere wait is no pause before pauseAfter")
	assert.Equal(t, "PDB default/db needs 2 healthy pods and has 2, so default/db-0 cannot be evicted: default/db-2 is not ready", p.Message)
	assert.Equal(t, []string{"pod/default/db-0", "poddisruptionbudget/default/db", "pod/default/db-2"}, p.Objects)

	c.Annotate(pods[2], kubelet.Ready, "")
	r.ends(status.Completed)
	c.requireCounts(1, 1)
	c.RequireClean()
}

func TestTerminateOnlySaysBeforeAnyEvictionThatItCouldNeverFinish(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2, NodeCPU: 2})
	c.Deploy(workload.Deployment("web", 4, workload.CPU("900m")), workload.MaxUnavailable("web", "1"))
	c.Drift()
	r := c.replace("strategy: TerminateOnly")

	assert.Contains(t, r.paused(status.PDBBlocked).Message, "this drain can never finish")
	assert.Zero(t, c.Report().Evictions)
	assert.Zero(t, c.Report().PeakDisrupted)
	assert.Contains(t, c.Tidegate("plan", "replace", "--pool", "asg/web", "--strategy", "TerminateOnly").Exits(2).Stdout, "can never finish")

	r.send(status.SignalAbort, "")
	r.ends(status.Aborted)
	c.RequireClean()
}

func TestTwoRolloutsOnTwoWorkersShareOneBudget(t *testing.T) {
	for name, tt := range map[string]struct{ policy, spec string }{
		"in their specs":            {spec: "budget: {maxDisrupted: 3}"},
		"in the policy":             {policy: "budgets: [{name: cluster, maxDisrupted: 3, maxSurge: 3}]", spec: "budget: {maxDisrupted: 100%}"},
		"when they terminate first": {spec: "budget: {maxDisrupted: 3}\nstrategy: TerminateOnly"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, labtest.Options{Nodes: 12, MaxSize: 30, Workers: 2, Boot: time.Second})
			c.Deploy(workload.Deployment("web", 12, workload.SpreadNodes()), workload.MaxUnavailable("web", "50%"))
			c.setPolicy(tt.policy)
			old := c.NodeNames()
			c.limit(3, 3)
			c.Drift()
			// They overlap on four nodes, and each has four to itself.
			rollouts := []*rollout{
				c.start("first", "ReplaceNodes", "pools: [asg/web]\nnodes: "+yamlList(old[:8])+"\n"+tt.spec),
				c.start("second", "ReplaceNodes", "pools: [asg/web]\nnodes: "+yamlList(old[4:])+"\n"+tt.spec),
			}

			rollouts[1].until("its first node", func(s status.Status) bool { return s.Progress.Done+s.Progress.Active > 0 })
			first := rollouts[0].until("an answer", func(status.Status) bool { return true })
			assert.False(t, first.Phase.Final(), "the second rollout advances before the first has ended")
			for _, r := range rollouts {
				assert.Equal(t, 8, r.ends(status.Completed).Progress.Done)
			}
			report := c.Report()
			assert.Equal(t, 12, report.Terminations, "no node is taken twice")
			assert.Equal(t, 12, report.Launches+report.Refills)
			c.requireReplaced(old)
		})
	}
}
