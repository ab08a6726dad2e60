//go:build long

package test_test

import (
	"flag"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

var screenshot = flag.String("screenshot", "", "write the README's picture of the Temporal UI to this file")

func TestARolloutIsReadAndSteeredInTheTemporalUI(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	old := c.NodeNames()
	unstick := c.stickInMidDrain(old[0])
	c.DeployOn(old[1], workload.StatefulSet("db", 1), workload.MinAvailable("db", "1"))
	c.Drift()
	r := c.replace("budget: {maxDisrupted: 1}\npauseAfter: 2s")
	b := c.newBrowser(t)
	lingering, pdb := r.paused(status.PodsTerminating), r.pause(status.PDBBlocked)
	node := r.reach(status.Draining)

	b.open(node.WorkflowID)
	b.draws("PodsTerminating on "+old[0], "Started")
	b.send(status.SignalApprove, `{"pause": "p99"}`)
	b.draws("The signal approve was rejected", "Failed")
	b.open(node.WorkflowID)
	details := b.nodeDetails()
	assert.Regexp(t, `for the rollout web\s+The signal approve was rejected: "p99" is not an open pause`, details)
	assert.Contains(t, details, "Its replacement is "+node.Replacement)
	assert.Contains(t, details, "default/mover-")

	unstick()
	r.until("the first node's end", func(s status.Status) bool { return s.Progress.Done == 1 })
	b.open(r.id)
	b.draws(fmt.Sprintf("Paused (%s): PodsTerminating on %s", lingering.ID, old[0]), "Canceled")
	b.draws(fmt.Sprintf("Paused (%s): PDBBlocked on %s: PDB default/db needs 1 healthy pod", pdb.ID, old[1]), "Started")
	b.draws("The signal approve was rejected", "Failed")
	b.photograph(*screenshot)

	offered := b.send(status.SignalSkip, fmt.Sprintf(`{"node": %q, "by": "ops"}`, old[1]))
	assert.Equal(t, []string{"Custom", "abort", "approve", "force", "pause", "resume", "skip"}, offered)
	left := r.ends(status.Partial).Left
	assert.Equal(t, []status.Left{{Node: old[1], Cause: "skipped by ops at PDBBlocked: " + pdb.Message}}, left)
	b.open(r.id)
	b.draws("Replace "+old[0], "Completed")
	b.draws("Replace "+old[1], "Canceled")
	b.draws("Left "+old[1]+": skipped by ops at PDBBlocked", "Canceled")
}

func TestTheDocsFilterFindsRolloutsAndLeavesOutTerminatedOnes(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 1})
	c.Deploy(workload.Pod("debug"))
	c.Drift()
	c.start("terminated", "ReplaceNodes", "pools: [asg/web]").paused(status.ApprovalRequired)
	require.NoError(t, c.Temporal.TerminateWorkflow(c.Context(), "terminated", "", "a test"))
	c.Eventually(func(t *assert.CollectT) { assert.Empty(t, c.Leftovers()) })
	c.start("waiting", "ReplaceNodes", "pools: [asg/web]").paused(status.ApprovalRequired)
	page, err := os.ReadFile("../docs/signals.md")
	require.NoError(t, err)
	filters := regexp.MustCompile(`(?m)^WorkflowType .*`).FindAllString(string(page), -1)
	require.Len(t, filters, 2)

	b := c.newBrowser(t)
	for _, filter := range filters {
		c.Eventually(func(t *assert.CollectT) {
			listed, err := c.Temporal.ListWorkflow(c.Context(), &workflowservice.ListWorkflowExecutionsRequest{Query: filter})
			require.NoError(t, err)
			require.Len(t, listed.GetExecutions(), 1)
		})
		run(b, chromedp.Navigate(c.UI()+"?query="+url.QueryEscape(filter)))
		b.shows("waiting")
		assert.NotContains(t, run(b, chromedp.Text("table")), "terminated")
	}
}

func TestAStepThatHasBeenPausedForAWhileSendsRareHeartbeats(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 1, Patience: 8 * time.Minute})
	unstick := c.stickInMidDrain(c.NodeNames()[0])
	c.Drift()
	r := c.replace("pauseAfter: 1s")
	r.paused(status.PodsTerminating)

	for _, workflow := range []string{r.id, r.reach(status.Draining).WorkflowID} {
		var beats []time.Time
		c.Eventually(func(t *assert.CollectT) {
			described, err := c.Temporal.DescribeWorkflow(c.Context(), workflow, "")
			require.NoError(t, err)
			for _, step := range described.RawResponse.GetPendingActivities() {
				resting := step.GetActivityOptions().GetHeartbeatTimeout().AsDuration() == call.RestingHeartbeatTimeout
				beat := step.GetLastHeartbeatTime()
				if resting && beat != nil && (len(beats) == 0 || beat.AsTime().After(beats[0])) {
					beats = append(beats, beat.AsTime())
				}
			}
			assert.Len(t, beats, 2)
		})
		assert.LessOrEqual(t, int(24*time.Hour/beats[1].Sub(beats[0])), 3000, "heartbeats a day of %s", workflow)
	}

	unstick()
	r.ends(status.Completed)
}
