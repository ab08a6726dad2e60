package test_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/promtest"
	"github.com/tidegate/tidegate/lab/workload"
)

// says waits until a pause of this reason has a message that contains the words.
func (r *rollout) says(reason status.Reason, words string) status.Pause {
	r.c.t.Helper()
	return pauseOf(r.until(string(reason)+" with "+words, func(s status.Status) bool {
		return strings.Contains(pauseOf(s, reason).Message, words)
	}), reason)
}

func TestACanarySoaksAndThenWaitsForApproveAndNotForResume(t *testing.T) {
	const soak = 3 * time.Second
	c := newCluster(t, labtest.Options{Nodes: 3})
	old := c.NodeNames()
	c.Drift()
	r := c.replace("budget: {maxDisrupted: 3}\ncanary: {nodes: 1, soak: %s, approval: true}", soak)

	s := r.until("the soak", func(s status.Status) bool { return strings.Contains(s.Message, "soaks") || len(s.Pauses) > 0 })
	p := r.paused(status.ApprovalRequired)
	assert.Equal(t, status.Progress{Total: 3, Active: 1}, s.Progress)
	assert.GreaterOrEqual(t, p.Since.Sub(r.reach(status.Kept).Since), soak)
	assert.False(t, p.AutoResume)
	r.send(status.SignalResume, "")
	c.outlast()
	c.requireCounts(1, 0)

	r.approve(p)
	r.ends(status.Completed)
	c.requireReplaced(old)
}

func TestMaxZonesKeepsTheNodesInFlightInOneZone(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 4})
	old := c.NodeNames()
	zones := c.mostOfNodes(func(nodes []*corev1.Node) int {
		inFlight := map[string]bool{}
		for _, node := range nodes {
			if cordoned(node) {
				inFlight[node.Labels[corev1.LabelTopologyZone]] = true
			}
		}
		return len(inFlight)
	})
	c.Drift()

	c.replace("budget: {maxDisrupted: 100%%, maxZones: 1}").ends(status.Completed)

	assert.Equal(t, 1, zones())
	assert.Equal(t, 2, c.Report().PeakSurge, "the two nodes of one zone go together, and no more")
	c.requireReplaced(old)
}

func TestARequiredCheckHoldsEachNodeUntilPrometheusReturnsASample(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	old := c.NodeNames()
	unstick := c.stickInMidDrain(old[0])
	var lagging atomic.Int32
	lagging.Store(2)
	prometheus := promtest.Start(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "under_replicated", lagging.Load()) })
	const policy = `checks: [{name: kafka, requiredFor: pool=web, prometheus: {url: %q, query: "sum(under_replicated) == 0"}}]`
	c.setPolicy(fmt.Sprintf(policy, "http://"+labtest.ClosedAddress(t)))
	c.Drift()
	r := c.replace("budget: {maxDisrupted: 1}")

	assert.NotContains(t, r.says(status.CheckFailed, "cannot reach Prometheus").Message, "127.0.0.1")
	c.setPolicy(fmt.Sprintf(policy, prometheus))
	c.outlast()
	c.requireCounts(0, 0)

	lagging.Store(0)
	c.WaitNode(old[0], cordoned)
	lagging.Store(1)
	c.Eventually(func(t *assert.CollectT) {
		assert.Contains(t, c.Tidegate("plan", "replace", "--pool", "asg/web").Stdout, "no sample")
	})
	unstick()
	p := r.says(status.CheckFailed, "the query returned no sample")
	assert.True(t, p.AutoResume)
	r.until("the first node's end", func(s status.Status) bool { return s.Progress.Done == 1 })
	assert.False(t, cordoned(c.Node(old[1])))

	lagging.Store(0)
	r.ends(status.Completed)
	c.requireReplaced(old)
}

func TestAFreezeStopsWorkInFlightWithTemporalDownOrUp(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2, OwnTemporal: true})
	old := c.NodeNames()
	unstick := c.stickInMidDrain(old[0])
	c.Drift()
	r := c.replace("budget: {maxDisrupted: 1}")
	c.Eventually(func(t *assert.CollectT) { assert.Equal(t, 2, c.Report().Evictions) })
	r.until("a named wait", func(s status.Status) bool {
		return len(s.Nodes) == 1 && strings.Contains(s.Nodes[0].WaitingFor, "slow")
	})

	// The drain's activity runs on without Temporal until a heartbeat fails, and meets a new pod to evict.
	c.KillTemporal()
	c.Tidegate("freeze", "--reason", "incident").OK()
	c.Deploy(workload.Job("late", boundTo(old[0])))

	c.RestartTemporal()
	assert.Regexp(t, `^every rollout is frozen by \S+: incident$`, r.paused(status.Frozen).Message)
	c.outlast()
	assert.Equal(t, 2, c.Report().Evictions)
	c.finish("late")
	unstick()
	c.outlast()
	c.requireCounts(1, 0)
	assert.False(t, cordoned(c.Node(old[1])))

	c.Tidegate("unfreeze").OK()
	r.ends(status.Completed)
	c.requireReplaced(old)
}

func TestForceNeedsThePolicyAndDeletesOnlyAPodThatBlocks(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	node := c.NodeNames()[0]
	c.DeployOn(node, workload.StatefulSet("pg", 1), workload.MinAvailable("pg", "1"), workload.StatefulSet("other", 1))
	r := c.replace("select: All\nnodes: [%s]", node)
	r.paused(status.PDBBlocked)
	force := func(pod string) status.SignalRecord {
		return r.signal(status.SignalForce, fmt.Sprintf(`{"pod": "default/%s", "reason": "agreed with its owner", "by": "ops"}`, pod))
	}

	assert.Equal(t, "force needs allowForce: true in the policy", force("pg-0").Cause)
	c.setPolicy("allowForce: true")
	c.outlast()
	assert.Equal(t, `"default/other-0" is not a pod that blocks this rollout`, force("other-0").Cause)
	c.Referee.AllowDeletion("default/pg-0")
	require.True(t, force("pg-0").Accepted)

	s := r.ends(status.Completed)
	assert.Equal(t, status.Payload{Pod: "default/pg-0", Reason: "agreed with its owner", By: "ops"}, s.Signals[2].Input)
	assert.Equal(t, 1, c.Report().Evictions, "the other pod was evicted")
	c.RequireClean()
}

func TestThePolicyTakesEffectLive(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	old := c.NodeNames()
	// It opened an hour ago in its own time zone, and would be shut if that were read as UTC.
	zone, err := time.LoadLocation("Asia/Tokyo")
	require.NoError(t, err)
	opened := time.Now().In(zone).Add(-time.Hour)
	window := fmt.Sprintf("budgets:\n- {name: trading-hours, maxDisrupted: 0, schedule: \"%d %d * * *\", duration: 2h, timeZone: Asia/Tokyo}", opened.Minute(), opened.Hour())
	c.setPolicy("budgets:\n- name: cluster\n  maxDisruptd: 1")
	c.Drift()
	r := c.replace("budget: {maxDisrupted: 100%%}")

	assert.Contains(t, r.paused(status.Misconfigured).Message, "line 3")
	c.setPolicy(window)
	p := r.paused(status.BudgetExhausted)
	assert.Equal(t, []string{"budget/trading-hours"}, p.Objects)
	assert.Contains(t, p.Message, "its window ends at "+opened.Add(2*time.Hour).Truncate(time.Minute).UTC().Format(time.RFC3339))
	r.send(status.SignalResume, `{"budget": {"maxDisrupted": 2}}`)
	c.outlast()
	c.requireCounts(0, 0)

	c.Kubectl("delete", "configmap", "tidegate-policy", "-n", "tidegate").OK()
	r.ends(status.Completed)
	c.requireReplaced(old)
}
