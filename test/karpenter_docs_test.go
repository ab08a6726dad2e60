//go:build long

package test_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/karpenter"
)

// documented returns the command that begins with these words on the Karpenter page.
func documented(t *testing.T, beginning string) string {
	t.Helper()
	page, err := os.ReadFile("../docs/karpenter.md")
	require.NoError(t, err)
	match := regexp.MustCompile(`(?m)^ *(` + regexp.QuoteMeta(beginning) + `(?:.*\\\n)*.*)$`).FindSubmatch(page)
	require.NotNil(t, match, "the page has no command %q", beginning)
	return string(match[1])
}

func TestKarpenterPageLeadsToAFirstRollout(t *testing.T) {
	c := newNodePoolCluster(t, karpenter.Pool{Nodes: 1})
	c.fill(1)
	old := c.NodeNames()
	c.patchNodePool(`{"template":{"spec":{"expireAfter":"720h","terminationGracePeriod":"1h"}}}`)
	c.Drift()

	c.paste(documented(t, "kubectl patch"), "kubectl").OK()
	plan := c.paste(documented(t, "tidegate plan"), "tidegate").OK()
	assert.Contains(t, plan, "expireAfter is 720h")
	assert.Contains(t, plan, "terminationGracePeriod is 1h")
	c.paste(documented(t, "tidegate start"), "tidegate").OK()
	c.requireCounts(1, 1)
	c.requireCurrent(1, old)
}

func TestKarpenterScheduleReplacesWhateverHasDriftedOnEachRun(t *testing.T) {
	c := newNodePoolCluster(t, karpenter.Pool{Nodes: 1})
	c.fill(1)
	c.paste(documented(t, "temporal schedule create"), "temporal").OK()
	schedule := c.Temporal.ScheduleClient().GetHandle(c.Context(), "web-drift")

	// The schedule's own clock may add a run at any time, so the nodes are what is counted.
	run := func() {
		var before, after *client.ScheduleDescription
		c.Eventually(func(t *assert.CollectT) {
			var err error
			before, err = schedule.Describe(c.Context())
			require.NoError(t, err)
			assert.Empty(t, before.Info.RunningWorkflows)
		})
		c.paste(documented(t, "temporal schedule trigger"), "temporal").OK()
		c.Eventually(func(t *assert.CollectT) {
			var err error
			after, err = schedule.Describe(c.Context())
			require.NoError(t, err)
			assert.Greater(t, after.Info.NumActions, before.Info.NumActions)
		})
		id := after.Info.RecentActions[len(after.Info.RecentActions)-1].StartWorkflowResult.WorkflowID
		(&rollout{c, id}).ends(status.Completed)
		c.Eventually(func(t *assert.CollectT) { assert.Contains(t, c.Tidegate("list").Stdout, id) })
	}

	run()
	c.requireCounts(0, 0)
	for round := 1; round <= 2; round++ {
		old := c.NodeNames()
		c.Drift()
		run()
		c.requireCounts(round, round)
		c.requireCurrent(1, old)
	}
}
