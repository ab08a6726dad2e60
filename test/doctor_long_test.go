//go:build long

package test_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/operate/render"
	"github.com/tidegate/tidegate/lab/karpenter"
	"github.com/tidegate/tidegate/lab/labtest"
)

// suggested returns the command in the fix of a check's first problem.
func (c *cluster) suggested(check string, env ...string) string {
	c.t.Helper()
	findings := printedJSON[render.Diagnosis](c.t, typeLine(c.Lab, doctor, env...)).Findings
	i := slices.IndexFunc(findings, func(f render.Finding) bool { return f.Check == check && f.Fix != "" })
	require.NotEqual(c.t, -1, i, "no problem with %s in %+v", check, findings)
	_, command, _ := strings.Cut(findings[i].Fix, ": ")
	return command
}

func (c *cluster) awaitFinding(line string, env ...string) {
	c.t.Helper()
	c.Eventually(func(t *assert.CollectT) { assert.Contains(t, typeLine(c.Lab, "doctor", env...).Stdout, line) })
}

// awaitPolling waits until doctor sees the worker. One that has just become ready may not have polled Temporal yet.
func (c *cluster) awaitPolling() {
	c.t.Helper()
	c.awaitFinding("OK       workers")
}

func TestDoctorsCommandsMendTemporal(t *testing.T) {
	t.Parallel()
	c := &cluster{labtest.New(t, labtest.Options{Nodes: 1}), t}
	c.TemporalCLI("operator", "search-attribute", "create", "--name", status.PhaseAttribute, "--type", "Int").OK()
	c.awaitFinding("TidegatePhase has the type Int")
	c.paste(c.suggested("search-attributes")+" --yes", "temporal").OK()
	c.awaitFinding("lacks TidegatePhase, ")
	c.paste(c.suggested("search-attributes"), "temporal").OK()
	c.awaitFinding("OK       search-attributes")

	c.TemporalCLI("workflow", "start", "--type", "ClaimTaskQueue", "--task-queue", "tidegate", "--workflow-id", "tidegate-queue:tidegate", "--memo", `cluster="other"`).OK()
	c.awaitFinding("the task queue tidegate serves the cluster other")
	c.paste(c.suggested("workers"), "temporal").OK()
	c.StartWorker()
	c.awaitPolling()
	diagnose(t, typeLine(c.Lab, doctor))
}

func TestDoctorFindsWhatALostLedgerOrTemporalHasLeft(t *testing.T) {
	c, installWebhook := newSteeredCluster(t)
	installWebhook()
	c.Drift()
	c.replace("canary: {nodes: 1, approval: true}").paused(status.ApprovalRequired)
	c.awaitFinding("OK       webhook: the API server reaches it")
	diagnose(t, typeLine(c.Lab, doctor))
	c.awaitFinding("the rollout web was started in another Temporal namespace", "TEMPORAL_NAMESPACE=default")

	c.Workers[0].Kill()
	c.Kubectl("patch", "configmap", "tidegate-ledger", "-n", "tidegate", "-p", `{"data": {"ledger.json": "{"}}`).OK()
	noTemporal := "TEMPORAL_ADDRESS=" + labtest.ClosedAddress(t)
	down := []string{"Failed temporal", "Skipped search-attributes", "Skipped workers", "Failed webhook: reach the webhook"}
	diagnose(t, typeLine(c.Lab, doctor, noTemporal), append(down, "Failed ledger: .* is damaged", "Skipped leftovers")...)
	c.Kubectl("delete", "configmap", "tidegate-ledger", "-n", "tidegate").OK()
	diagnose(t, typeLine(c.Lab, doctor, noTemporal), append(down,
		"Failed leftovers: the rollout web is not in the ledger", "Failed leftovers: tidegate has suspended AZRebalance in asg/web",
		"Failed leftovers: tidegate has protected asg/web from scale-in")...)
	c.paste(c.suggested("leftovers", noTemporal), "tidegate").OK()
	diagnose(t, typeLine(c.Lab, doctor, noTemporal), down...)
	c.RequireClean()
}

func TestDoctorNeedsNoAWSForKarpenterAndEndsItsRivalry(t *testing.T) {
	c := newNodePoolCluster(t, karpenter.Pool{Nodes: 1})
	c.awaitPolling()
	const noAWS = "AWS_PROFILE=absent"
	c.patchNodePool(`{"disruption":{"budgets":[{"nodes":"10%"}]}}`)
	diagnose(t, typeLine(c.Lab, doctor, noAWS), "Warning controllers: rollouts of nodepool/web would pause: Karpenter replaces")
	c.paste(c.suggested("controllers", noAWS), "kubectl").OK()
	diagnose(t, typeLine(c.Lab, doctor, noAWS))
}
