package test_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

// awaitUndone waits until the ledger has no rollout, and checks that nothing else is left either.
func (c *cluster) awaitUndone(nodes []string) {
	c.t.Helper()
	c.Eventually(func(t *assert.CollectT) {
		ledger, err := c.Kube.CoreV1().ConfigMaps("tidegate").Get(c.Context(), "tidegate-ledger", metav1.GetOptions{})
		if assert.NoError(t, err) {
			assert.NotContains(t, ledger.Data["ledger.json"], "rollouts")
		}
	})
	c.WaitNodes(len(nodes))
	assert.ElementsMatch(c.t, nodes, c.NodeNames())
	c.RequireClean()
}

func TestLostRepliesAndThrottlingCostNoSecondLaunchOrDecrement(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3, Cloud: cloud.Config{TokenLife: 1}})
	old := c.NodeNames()
	c.Drift()
	require.NoError(t, c.Cloud.Inject(cloud.LostReply, "LaunchInstances", 2))
	require.NoError(t, c.Cloud.Inject(cloud.LostReply, "TerminateInstanceInAutoScalingGroup", 2))
	require.NoError(t, c.Cloud.Inject(cloud.Throttled, "DescribeAutoScalingGroups", 4))

	c.replace("budget: {maxDisrupted: 3}").ends(status.Completed)

	c.requireCounts(3, 3)
	c.requireReplaced(old)
}

func TestACloudThatFailsIsAPauseAndKeepsNoNodeOutOfService(t *testing.T) {
	t.Run("when it will not terminate", func(t *testing.T) {
		c := newCluster(t, labtest.Options{Nodes: 1})
		c.Drift()
		require.NoError(t, c.Cloud.Inject(cloud.Throttled, "TerminateInstanceInAutoScalingGroup", cloud.Always))
		r := c.replace("")
		assert.Contains(t, r.paused(status.Unavailable).Message, "terminate")
		c.Cloud.Heal()
		r.ends(status.Completed)
		c.requireCounts(1, 1)
	})
	t.Run("when it cannot be read during an abort", func(t *testing.T) {
		c := newCluster(t, labtest.Options{Nodes: 3})
		old := c.NodeNames()
		c.stickInMidDrain(old[0])
		c.Drift()
		r := c.replace("pauseAfter: 1s")
		r.paused(status.PodsTerminating)
		require.NoError(t, c.Cloud.Inject(cloud.Denied, cloud.AnyAction, cloud.Always))
		r.paused(status.Misconfigured)

		r.send(status.SignalAbort, "")
		c.WaitNode(old[0], func(n *corev1.Node) bool { return !cordoned(n) })
		c.Cloud.Heal()
		r.ends(status.Aborted)
		c.awaitUndone(old)
	})
}

func TestTerminatingAWorkflowLeavesNothingBehind(t *testing.T) {
	stuck := func(t *testing.T) (*cluster, *rollout, []string) {
		c := newCluster(t, labtest.Options{Nodes: 3})
		old := c.NodeNames()
		c.stickInMidDrain(old[0])
		c.Drift()
		r := c.replace("pauseAfter: 1s\nnodes: [%s]", old[0])
		r.paused(status.PodsTerminating)
		return c, r, old
	}

	t.Run("the rollout's, in mid-drain", func(t *testing.T) {
		c, r, old := stuck(t)
		require.NoError(t, c.Temporal.TerminateWorkflow(c.Context(), r.id, "", "test"))
		c.awaitUndone(old)
	})
	t.Run("a node's, in mid-drain", func(t *testing.T) {
		c, r, old := stuck(t)
		require.NoError(t, c.Temporal.TerminateWorkflow(c.Context(), r.reach(status.Draining).WorkflowID, "", "test"))
		r.ends(status.Partial)
		c.awaitUndone(old)
	})
	t.Run("the rollout's, paused with no hold", func(t *testing.T) {
		c := newCluster(t, labtest.Options{Nodes: 1})
		c.Deploy(workload.Deployment("pg", 1), workload.MinAvailable("pg", "1"))
		c.Drift()
		r := c.replace("")
		r.paused(status.PDBBlocked)
		require.NoError(t, c.Temporal.TerminateWorkflow(c.Context(), r.id, "", "test"))
		c.awaitUndone(c.NodeNames())
	})
}

func TestALostLedgerAdmitsNothingUntilCleanupRepairsIt(t *testing.T) {
	for name, lose := range map[string][]string{
		"deleted": {"delete", "configmap", "tidegate-ledger"},
		"damaged": {"patch", "configmap", "tidegate-ledger", "-p", `{"data": {"ledger.json": "{"}}`},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, labtest.Options{Nodes: 3})
			old := c.NodeNames()
			unstick := c.stickInMidDrain(old[0])
			c.Drift()
			r := c.replace("pauseAfter: 1s")
			r.paused(status.PodsTerminating)

			c.Kubectl(append([]string{"-n", "tidegate"}, lose...)...).OK()
			assert.Contains(t, r.paused(status.Misconfigured).Message, "tidegate-ledger")
			unstick()
			assert.Contains(t, c.Tidegate("cleanup", r.id, "--dry-run").OK(), "put "+old[0]+" back in service")
			c.requireCounts(1, 0)

			c.Tidegate("cleanup", r.id).OK()
			r.ends(status.Aborted)
			c.awaitUndone(old)
		})
	}
}

func TestAWorkerRefusesAnotherClustersQueueAndANewerLedger(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 1})
	// A worker that names this queue's claim as another cluster's is what a second cluster would meet.
	c.TemporalCLI("workflow", "start", "--task-queue", "taken", "--type", "ClaimTaskQueue", "-w", "tidegate-queue:taken", "--memo", `cluster="elsewhere"`).OK()
	worker := c.Command("tidegate", "worker")
	worker.Env = append(worker.Env, "TIDEGATE_TASK_QUEUE=taken")
	assert.Contains(t, c.Run(worker).Exits(1).Stderr, "the task queue taken serves the cluster elsewhere")

	c.Kubectl("-n", "tidegate", "create", "configmap", "tidegate-ledger", `--from-literal=ledger.json={"version": 4}`).OK()
	assert.Contains(t, c.Tidegate("worker").Exits(1).Stderr, "written by a newer tidegate")
}

func TestAnotherWorkerTakesOverFromOneThatIsKilledInMidDrain(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	old := c.NodeNames()
	unstick := c.stickInMidDrain(old[0])
	c.Drift()
	r := c.replace("pauseAfter: 1s\nbudget: {maxDisrupted: 3}")
	before := r.pause(status.PodsTerminating)

	c.Workers[0].Kill()
	c.StartWorker()
	assert.Equal(t, before.ID, r.paused(status.PodsTerminating).ID)
	unstick()

	r.ends(status.Completed)
	c.requireCounts(3, 3)
	c.requireReplaced(old)
}
