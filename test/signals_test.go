package test_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

func yamlList(items []string) string { return "[" + strings.Join(items, ", ") + "]" }

// stickInMidDrain fills a node so that its drain moves one pod to the spare and then waits for
// another, which will not stop until the test lets it.
func (c *cluster) stickInMidDrain(node string) (unstick func()) {
	c.t.Helper()
	c.DeployOn(node, workload.Deployment("mover", 1), workload.Deployment("slow", 1))
	slow := c.Pods("slow")[0]
	c.Annotate(slow, kubelet.StopAfter, "1h")
	return func() { c.Annotate(slow, kubelet.StopAfter, "") }
}

func TestAbortInMidDrainPutsEverythingBack(t *testing.T) {
	for name, abort := range map[string]func(*rollout){
		"by signal": func(r *rollout) { r.send(status.SignalAbort, `{"by": "ops", "reason": "wrong image"}`) },
		"by Cancel": func(r *rollout) { require.NoError(r.c.t, r.c.Temporal.CancelWorkflow(r.c.Context(), r.id, "")) },
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, labtest.Options{Nodes: 3})
			old := c.NodeNames()
			c.stickInMidDrain(old[0])
			c.DeployOn(old[1], workload.Deployment("stuck", 1))
			c.Annotate(c.Pods("stuck")[0], kubelet.StopAfter, "1h")
			c.Kubectl("cordon", old[1]).OK()
			c.Drift()
			r := c.replace("nodes: %s\nbudget: {maxDisrupted: 2}\npauseAfter: 1s", yamlList(old))
			r.until("two stuck drains", func(s status.Status) bool {
				return len(s.Pauses) == 2 && s.Pauses[0].Reason == status.PodsTerminating && s.Pauses[1].Reason == status.PodsTerminating
			})
			// Leave the pods that have moved no other place than the spares and the nodes they came from.
			c.WaitPods("mover", 1, kubelet.PodReady)
			require.NotContains(t, old, c.Pods("mover")[0].Spec.NodeName)

			abort(r)

			s := r.ends(status.Aborted)
			assert.Zero(t, s.Progress.Done)
			assert.Equal(t, status.SignalAbort, s.Signals[0].Name)
			c.WaitNodes(3)
			assert.ElementsMatch(t, old, c.NodeNames(), "only the spares are terminated")
			c.requireCounts(2, 2)
			c.WaitPods("mover", 1, kubelet.PodReady)
			assert.False(t, cordoned(c.Node(old[0])))
			assert.True(t, cordoned(c.Node(old[1])), "a cordon that was there before stays")
			c.RequireClean()
		})
	}
}

func TestPauseStopsAllNewWorkUntilResume(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	old := c.NodeNames()
	unstick := c.stickInMidDrain(old[0])
	c.Drift()
	r := c.replace("nodes: [%s, %s]\npauseAfter: 1s\nbudget: {maxDisrupted: 1}", old[0], old[1])
	r.pause(status.PodsTerminating)

	r.send(status.SignalPause, `{"by": "ops", "reason": "incident"}`)
	before := c.Report()
	unstick()
	p := r.paused(status.Requested)
	assert.Equal(t, "the rollout was paused by ops: incident", p.Message)
	assert.False(t, p.AutoResume)
	c.outlast()
	c.requireCounts(before.Launches, before.Terminations)
	assert.Equal(t, before.Evictions, c.Report().Evictions)

	r.send(status.SignalResume, "")
	assert.Equal(t, 2, r.ends(status.Completed).Progress.Done)
	c.RequireClean()
}

func TestPauseHoldsBackALaunchAndAnEvictionThatHaveBecomePossible(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	old := c.NodeNames()
	pdb := workload.MinAvailable("pg", "1")
	c.DeployOn(old[0], workload.Deployment("pg", 1), pdb)
	c.DeployOn(old[1], workload.Deployment("web", 1), workload.MaxUnavailable("web", "1"))
	c.DeployOn(old[2], workload.Deployment("peer", 1))
	// The peer shares web's PDB, and uses it up.
	peer := c.Pods("peer")[0]
	c.Kubectl("patch", "pdb", "web", "--type=merge", "-p",
		`{"spec": {"selector": {"matchLabels": null, "matchExpressions": [{"key": "`+workload.AppLabel+`", "operator": "In", "values": ["web", "peer"]}]}}}`).OK()
	c.Drift()
	// It fails only once the rollout is open, or web's node would be known to be stuck, and never be cordoned.
	c.Kubectl("annotate", "node", old[1], "karpenter.sh/do-not-disrupt=true").OK()
	r := c.replace("nodes: [%s, %s]\npauseAfter: 1s\nbudget: {maxDisrupted: 2}\nstartFirst: Never", old[0], old[1])
	r.paused(status.DoNotDisrupt)
	c.Annotate(peer, kubelet.Ready, "false")
	c.Kubectl("wait", "pdb/web", "--for=jsonpath={.status.disruptionsAllowed}=0").OK()
	c.Kubectl("annotate", "node", old[1], "karpenter.sh/do-not-disrupt-").OK()
	r.reach(status.Draining)
	r.until("both nodes blocked", func(s status.Status) bool { return s.Phase == status.Paused && len(s.Pauses) == 2 })

	r.send(status.SignalPause, "")
	r.paused(status.Requested)
	before := c.Report()
	c.relax(pdb)
	c.Annotate(peer, kubelet.Ready, "")
	c.WaitPods("peer", 1, kubelet.PodReady)
	c.outlast()
	c.requireCounts(before.Launches, 0)
	assert.Zero(t, c.Report().Evictions)

	r.send(status.SignalResume, "")
	r.ends(status.Completed)
	assert.GreaterOrEqual(t, c.Report().Evictions, 2)
}

func TestAnApprovalThatComesTwiceAllowsNothingMore(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	old := c.NodeNames()
	c.DeployOn(old[0], workload.Pod("first"))
	c.DeployOn(old[1], workload.Pod("second"))
	c.Drift()
	r := c.replace("")
	p := r.paused(status.ApprovalRequired)
	c.Referee.AllowEviction(strings.TrimPrefix(p.Objects[0], "pod/"))
	r.approve(p)
	r.until("the other node's pause alone", func(s status.Status) bool {
		return s.Progress.Done == 1 && len(s.Pauses) == 1 && s.Pauses[0].ID != p.ID
	})

	assert.Contains(t, r.signal(status.SignalApprove, `{"pause": "`+p.ID+`"}`).Cause, "not an open pause")
	c.outlast()
	assert.Equal(t, 1, c.Report().Evictions)
}

func TestSkipReturnsANodeToServiceAndEndsPartial(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	old := c.NodeNames()
	c.stickInMidDrain(old[0])
	c.DeployOn(old[1], workload.Deployment("pg", 1), workload.MinAvailable("pg", "1"))
	c.Drift()
	r := c.replace("pauseAfter: 1s\nbudget: {maxDisrupted: 2}")
	r.paused(status.PodsTerminating)

	// A node's own workflow passes signals on.
	record := r.signalThrough(r.reach(status.Draining).WorkflowID, status.SignalSkip, `{"node": "`+old[0]+`"}`)
	require.True(t, record.Accepted, record.Cause)
	r.send(status.SignalSkip, `{"node": %q}`, r.paused(status.PDBBlocked).Node)

	assert.Equal(t, status.Progress{Total: 3, Done: 1, Skipped: 2}, r.ends(status.Partial).Progress)
	c.WaitNodes(3)
	assert.False(t, cordoned(c.Node(old[0])))
	assert.False(t, cordoned(c.Node(old[1])))
	c.RequireClean()
}

func TestNoSignalIsDroppedUnseen(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	c.Drift()
	r := c.replace("budget: {maxSurge: 0}")
	p := r.paused(status.SurgeLimit)

	for _, tt := range []struct {
		name           status.Signal
		payload, cause string
	}{
		{"resume", `{"budget": {"maxSurg": 1}}`, "maxSurge"},
		{"resume", `{"budget": {"maxDisrupted": 0}}`, "maxDisrupted"},
		{"resume", `{"budget": `, ""},
		{"resume", `[1]`, ""},
		{"resum", ``, "resume"},
		{"approve", ``, "pause"},
		{"approve", `{"pause": "p99"}`, "not an open pause"},
		{"approve", `{"pause": "` + p.ID + `"}`, "asks for no approval"},
		{"skip", `{"node": "nowhere"}`, "not a node that this rollout still has to do"},
		{"restore", ``, "only an evacuation"},
		{"pause", `{"reason": "` + strings.Repeat("x", 100_000) + `"}`, "16 KiB"},
	} {
		record := r.signal(tt.name, tt.payload)
		assert.False(t, record.Accepted, "%s %.40s", tt.name, tt.payload)
		assert.NotEmpty(t, record.Cause)
		assert.Contains(t, record.Cause, tt.cause)
	}
	c.requireCounts(0, 0)

	// Signals that wait for a worker keep their order, whatever their names.
	require.NoError(t, c.Workers[0].Stop())
	for _, name := range []string{"resume", "pause", "resume", "pause"} {
		require.NoError(t, c.Temporal.SignalWorkflow(c.Context(), r.id, "", name, nil))
	}
	require.NoError(t, c.Workers[0].Start(c.Context()))
	s := r.until("all four", func(s status.Status) bool { return len(s.Signals) == 15 })
	assert.Equal(t, status.SignalPause, s.Signals[14].Name)
	r.paused(status.Requested)
}

func TestTemporalsOwnCommandsAreEnough(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	old := c.NodeNames()
	c.Drift()
	c.TemporalCLI("workflow", "start", "--task-queue", "tidegate", "--type", "ReplaceNodes", "--workflow-id", "web-ami",
		"--input", `{"pools": ["asg/web"], "budget": {"maxDisrupted": "100%", "maxSurge": 0}}`).OK()
	r := &rollout{c, "web-ami"}

	c.Eventually(func(t *assert.CollectT) {
		found := c.TemporalCLI("workflow", "list", "--query", "TidegatePhase = 'Paused' AND TidegateReason = 'SurgeLimit' AND TidegateRollout = 'web-ami'")
		assert.Contains(t, found.Stdout, "web-ami")
	})
	assert.Contains(t, c.TemporalCLI("workflow", "describe", "-w", "web-ami").OK(), "so no replacement can be launched", "the memo has the leading pause")
	assert.Contains(t, c.TemporalCLI("workflow", "metadata", "-w", "web-ami").OK(), "send the signal `resume` with `{\"budget\":{\"maxSurge\":1}}`")

	var answer struct {
		QueryResult []status.Status `json:"queryResult"`
	}
	require.NoError(t, json.Unmarshal([]byte(c.TemporalCLI("workflow", "query", "-w", "web-ami", "--name", "status", "-o", "json").OK()), &answer))
	remedy := answer.QueryResult[0].Pauses[0].Remedies[0]
	input, err := json.Marshal(remedy.Input)
	require.NoError(t, err)
	c.TemporalCLI("workflow", "signal", "-w", "web-ami", "--name", string(remedy.Signal), "--input", string(input)).OK()

	r.ends(status.Completed)
	c.requireReplaced(old)
}

func TestABadSpecFailsBeforeAnyChange(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	c.Drift()
	node := c.NodeNames()[0]
	for spec, cause := range map[string]string{
		`{pools: [asg/web], stratgy: TerminateOnly}`:    "strategy",
		`{pools: [asg/wbe]}`:                            `asg/wbe does not exist; did you mean "asg/web"?`,
		`{pools: [asg/web], budget: {maxDisrupted: 0}}`: "maxDisrupted",
		`{pools: [asg/web], nodes: [` + node + `x]}`:    `did you mean "` + node,
		`{pools: [asg/web], nodeSelector: team=none}`:   "matches no node",
		`{pools: [asg/web], checks: [kafka]}`:           "kafka",
		`{pools: [asg/web], cluster: another}`:          "cluster",
		`{kind: ScaleDownNodes, pools: [asg/web]}`:      "kind",
		`{}`:     "pools",
		`"text"`: "",
	} {
		_, err := c.start("bad", "ReplaceNodes", spec).result()
		require.ErrorContains(t, err, "InvalidSpec", spec)
		assert.ErrorContains(t, err, cause, spec)
	}
	c.requireCounts(0, 0)
	assert.Empty(t, c.Cloud.Calls("SuspendProcesses"))
	c.RequireClean()
}
