package test_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

func TestAWaitIsNamedAndApprovalsAreAskedForWhileNodesStillMove(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 4})
	old := c.NodeNames()
	unstick := c.stickInMidDrain(old[0])
	c.DeployOn(old[2], workload.Pod("debug-a"))
	c.DeployOn(old[3], workload.Pod("debug-b"))
	c.Drift()
	r := c.replace("budget: {maxDisrupted: 1}")
	s := r.until("a named wait", func(s status.Status) bool {
		return slices.ContainsFunc(s.Nodes, func(n status.Node) bool { return strings.Contains(n.WaitingFor, "was evicted") })
	})
	assert.Equal(t, status.Running, s.Phase)
	require.Len(t, s.Pauses, 2)
	assert.Contains(t, c.Tidegate("status", r.id).OK(), "was evicted")

	unasked := c.Tidegate("approve", r.id, "--all").Exits(1)
	assert.Contains(t, unasked.Stdout, "default/debug-b has no controller")
	assert.Contains(t, unasked.Stderr, "nothing was approved")
	assert.Contains(t, c.Tidegate("approve", r.id, s.Pauses[0].ID, "p99").Exits(1).Stderr, `"p99" is not an open pause`)

	r.send(status.SignalPause, "")
	r.paused(status.Requested)
	assert.Equal(t, s.Pauses[0], r.pause(status.ApprovalRequired), "a paused rollout can still be approved")
	r.send(status.SignalResume, "")
	assert.Equal(t, s.Pauses[0].ID, r.pause(status.ApprovalRequired).ID)

	c.Referee.AllowEviction("default/debug-*")
	c.Tidegate("approve", r.id, "--all", "--yes").OK()
	unstick()
	signals := r.ends(status.Completed).Signals
	approved := signals[len(signals)-1].Approved
	require.Len(t, approved, 2)
	assert.Equal(t, status.Approval{
		Pause: s.Pauses[0].ID, Reason: status.ApprovalRequired, Node: old[2],
		Message: "default/debug-a has no controller, so nothing would recreate it", Allowed: "evict it for good",
	}, approved[0])
}

func TestOwnersAndReceiversAreToldOnceHoweverManyWorkersRun(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2, Workers: 2})
	old := c.NodeNames()
	var mu sync.Mutex
	var got []status.Notification
	failedOnce := false
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if !failedOnce {
			failedOnce = true
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		var n status.Notification
		assert.NoError(t, json.NewDecoder(request.Body).Decode(&n))
		got = append(got, n)
	}))
	defer receiver.Close()
	heard := func(want ...status.Occasion) {
		c.Eventually(func(t *assert.CollectT) {
			mu.Lock()
			defer mu.Unlock()
			var occasions []status.Occasion
			for _, n := range got {
				occasions = append(occasions, n.Occasion)
			}
			assert.ElementsMatch(t, want, occasions)
		})
	}
	c.Kubectl("-n", "tidegate", "create", "secret", "generic", "pager", "--from-literal=url="+receiver.URL).OK()
	c.Kubectl("-n", "tidegate", "create", "secret", "generic", "down", "--from-literal=url=http://"+labtest.ClosedAddress(t)).OK()
	c.setPolicy("notifications: [{name: pager, format: JSON, secret: pager, stuckAfter: 1s}, {name: down, format: Slack, secret: down}]")
	pdb := workload.MinAvailable("db", "1")
	c.DeployOn(old[0], workload.StatefulSet("db", 1), pdb)
	c.DeployOn(old[1], workload.Pod("debug"))
	c.Drift()

	r := c.replace("")
	heard(status.NeedsPerson, status.Stuck)
	c.Eventually(func(t *assert.CollectT) {
		assert.Contains(t, c.Kubectl("describe", "pdb", "db").OK(), "Rollout web is paused on the node "+old[0]+": PDB default/db needs 1 healthy pod")
	})
	c.outlast()
	heard(status.NeedsPerson, status.Stuck)
	r.approve(r.pause(status.ApprovalRequired))
	c.relax(pdb)
	r.ends(status.Completed)
	heard(status.NeedsPerson, status.Stuck, status.Ended)
	assert.Equal(t, status.Progress{Total: 2, Done: 2}, got[2].Progress)
}

func TestAReportHasEachNodePauseApprovalAndDowntimeOfAnEarlierRolloutToo(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	old := c.NodeNames()
	c.DeployOn(old[0], workload.StatefulSet("db", 1), workload.Deployment("solo", 1))
	c.DeployOn(old[1], workload.Pod("debug"))
	c.Drift()
	r := c.replace("")
	pause := r.paused(status.ApprovalRequired)
	assert.Contains(t, c.Tidegate("report", r.id).OK(), "is still open")
	r.send(status.SignalApprove, `{"pause": %q, "by": "<ops>"}`, pause.ID)
	run := r.ends(status.Completed).Run
	c.replace("").ends(status.Completed)
	c.Eventually(func(t *assert.CollectT) { assert.Contains(t, c.Tidegate("list", "--all").OK(), run) })
	assert.Empty(t, printedJSON[status.Report](t, c.Tidegate("report", r.id, "-o", "json").Exits(0)).Nodes)

	report := printedJSON[status.Report](t, c.Tidegate("report", r.id, "--run", run, "-o", "json").Exits(0))
	require.Len(t, report.Nodes, 2)
	first := report.Nodes[0]
	assert.Equal(t, old[0], first.Name)
	assert.Contains(t, c.NodeNames(), first.Replacement)
	assert.Equal(t, 2, first.Evicted)
	var steps []status.Step
	for _, s := range first.Steps {
		steps = append(steps, s.Step)
	}
	assert.Equal(t, []status.Step{status.Launching, status.Cordoning, status.Draining, status.Settling, status.Terminating}, steps)
	require.Len(t, first.Downtime, 1, "the Deployment's successor started first")
	assert.Equal(t, "statefulset/default/db", first.Downtime[0].Workload)
	assert.Equal(t, first.Steps[4].Began, first.Downtime[0].Ended)
	assert.Equal(t, "by the signal approve from <ops>", report.Pauses[len(report.Pauses)-1].Outcome)

	page := c.Tidegate("report", r.id, "--run", run, "-o", "html").OK()
	assert.Contains(t, page, "by &lt;ops&gt; was accepted: evict it for good")
	assert.NotContains(t, page, "<ops>")
	assert.Contains(t, c.Tidegate("report", r.id, "--run", "nonsense").Exits(1).Stderr, `the run "nonsense"`)
}

func TestAnAdmissionRefusalIsNamedAsTheCauseOfEachWait(t *testing.T) {
	const refusal = ".*: no pod can be created: .*violates PodSecurity"
	for name, c := range map[string]struct {
		deploy   func(c *cluster, node string)
		messages []string
	}{
		"a member that is down, and a PDB": {func(c *cluster, node string) {
			c.DeployOn(node, workload.StatefulSet("db", 1), workload.Deployment("api", 2), workload.MaxUnavailable("api", "1"))
		}, []string{"StatefulSet default/db has 0 of 1 pod ready, so it is down" + refusal, "PDB default/api needs" + refusal}},
		"a DaemonSet": {func(c *cluster, _ string) { c.Deploy(workload.DaemonSet("agent")) }, []string{"DaemonSet default/agent" + refusal}},
	} {
		t.Run(name, func(t *testing.T) {
			lab := newCluster(t, labtest.Options{Nodes: 1})
			c.deploy(lab, lab.NodeNames()[0])
			lab.Kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted").OK()
			lab.Drift()

			r := lab.replace("pauseAfter: 1s")

			for _, message := range c.messages {
				says := func(p status.Pause) bool { return regexp.MustCompile(message).MatchString(p.Message) }
				r.until(message, func(s status.Status) bool { return slices.ContainsFunc(s.Pauses, says) })
			}
		})
	}
}
