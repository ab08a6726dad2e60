//go:build long

package test_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

func TestANodeThatHasNotRebootedKeepsItsSlot(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	c.Deploy(workload.Deployment("web", 2))
	c.serveRebootHook(func(string) int { return http.StatusOK })
	c.limit(1, 0)
	r := c.maintain("nodeSelector: kubernetes.io/hostname\nhook: reboot\npauseAfter: 3s")

	first := r.paused(status.NodeNotBack)
	assert.Contains(t, first.Message, "boot ID")
	c.Reboot(first.Node)
	s := r.until("the second node's wait", func(s status.Status) bool {
		node := pauseOf(s, status.NodeNotBack).Node
		return node != "" && node != first.Node
	})
	c.Reboot(pauseOf(s, status.NodeNotBack).Node)

	r.ends(status.Completed)
	c.RequireClean()
}

func TestAnAbortOpensNoNodeUntilItsHookHasEndedAndItHasRebooted(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	node := c.NodeNames()[0]
	var answer, calls atomic.Int32
	answer.Store(http.StatusAccepted)
	c.serveRebootHook(func(string) int {
		calls.Add(1)
		return int(answer.Load())
	})
	r := c.maintain("nodes: [%s]\nhook: reboot\npauseAfter: 3s", node)
	c.Eventually(func(t *assert.CollectT) { assert.Positive(t, calls.Load()) })

	r.send(status.SignalAbort, "")
	r.until("the undo's wait for the hook", func(s status.Status) bool {
		return len(s.Nodes) == 1 && s.Nodes[0].Step == status.Undoing && s.Nodes[0].WaitingFor != ""
	})
	require.True(t, cordoned(c.Node(node)))
	answer.Store(http.StatusOK)
	r.pause(status.NodeNotBack)
	require.True(t, cordoned(c.Node(node)))
	c.Reboot(node)

	r.ends(status.Aborted)
	c.WaitNode(node, inService)
	c.RequireClean()
}

func TestANodeThatIsInstalledAfreshStaysClosedUntilItIsRestored(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	name := c.NodeNames()[0]
	c.DeployOn(name, workload.StatefulSet("db", 1, workload.LocalVolumes()))
	fresh := c.Node(name)
	r := c.maintain("nodes: [%s]", name)
	assert.Contains(t, r.paused(status.AwaitingMaintenance).Message, "pods are Pending in StatefulSet default/db")

	nodes := c.Kube.CoreV1().Nodes()
	require.NoError(t, nodes.Delete(c.Context(), name, metav1.DeleteOptions{}))
	fresh.UID, fresh.ResourceVersion, fresh.ManagedFields = "", "", nil
	_, err := nodes.Create(c.Context(), fresh, metav1.CreateOptions{})
	require.NoError(t, err)
	c.WaitNode(name, func(n *corev1.Node) bool { return n.UID != "" && cordoned(n) })
	r.send(status.SignalRestore, `{"node": %q}`, name)

	assert.Equal(t, 1, r.ends(status.Completed).Progress.Done)
	c.WaitPods("db", 1, kubelet.PodReady)
	record := printedJSON[status.Report](t, c.Tidegate("report", r.id, "-o", "json").Exits(0)).Nodes[0]
	assert.True(t, record.Downtime[0].Ended.After(record.Steps[len(record.Steps)-1].Began), "db was down until the node had returned")
	c.RequireClean()
}

func TestAMaintenanceThatBreaksPodsStopsAtTheCanary(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 4})
	c.Deploy(workload.Deployment("web", 8, workload.SpreadNodes()))
	var first atomic.Pointer[string]
	c.serveRebootHook(func(node string) int {
		first.CompareAndSwap(nil, &node)
		c.Reboot(node)
		return http.StatusOK
	})
	r := c.maintain("nodeSelector: kubernetes.io/hostname\nhook: reboot\ncanary: {nodes: 2, soak: 1m}\npauseAfter: 20s")
	r.until("the soak", func(s status.Status) bool { return s.Progress.Done >= 2 && s.Progress.Active == 0 })

	for _, pod := range c.Pods("web") {
		if pod.Spec.NodeName == *first.Load() {
			c.breakPods(pod)
		}
	}

	assert.Contains(t, r.paused(status.NewNodesUnhealthy).Message, "fails on the maintained nodes")
	r.send(status.SignalAbort, "")
	assert.Less(t, r.ends(status.Aborted).Progress.Done, 4)
	c.RequireClean()
}

func TestAJobThatItsOwnRebootKillsHasSucceeded(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	c.Deploy(workload.Deployment("web", 2), workload.DaemonSet("agent"))
	c.grantHookJobs("default")
	c.setPolicy("hooks: [{name: reboot, job: {fromCronJob: reboot, namespace: default}, reboots: true}]")
	assert.Contains(t, typeLine(c.Lab, "plan maintain -l kubernetes.io/hostname --hook reboot").Exits(2).Stdout, "there is no CronJob default/reboot")
	c.createCronJob("reboot", true, 6)
	c.limit(1, 0)
	r := c.maintain("nodeSelector: kubernetes.io/hostname\nhook: reboot")

	var ranOn []string
	for range c.NodeNames() {
		pod := c.hookPod()
		ranOn = append(ranOn, pod.Spec.NodeName)
		c.Annotate(pod, kubelet.Finish, "Failed")
		r.until("the doubt about the Job's failure", func(s status.Status) bool {
			return len(s.Nodes) == 1 && strings.Contains(s.Nodes[0].WaitingFor, "a reboot would explain")
		})
		c.Reboot(pod.Spec.NodeName)
	}

	r.ends(status.Completed)
	assert.ElementsMatch(t, c.NodeNames(), ranOn)
	jobs, err := c.Kube.BatchV1().Jobs("default").List(c.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assert.Len(t, jobs.Items, 2)
	c.RequireClean()
}

func TestACleanupTakesAPersonsWordThatAMaintenanceHasEnded(t *testing.T) {
	// Each of these defines the hook "reboot", and returns what waits until the rollout has begun it.
	answering := func(code int) func(*cluster) func(*rollout) {
		return func(c *cluster) func(*rollout) {
			c.serveRebootHook(func(string) int { return code })
			return func(r *rollout) {
				r.until("the wait for the hook or the reboot", func(s status.Status) bool {
					return len(s.Nodes) == 1 && s.Nodes[0].Step == status.Maintaining && s.Nodes[0].WaitingFor != ""
				})
			}
		}
	}
	for name, defineHook := range map[string]func(*cluster) func(*rollout){
		"a receiver that is still at work": answering(http.StatusAccepted),
		"a reboot that never comes":        answering(http.StatusOK),
		"a Job": func(c *cluster) func(*rollout) {
			c.grantHookJobs("default")
			c.setPolicy("hooks: [{name: reboot, job: {fromCronJob: reboot, namespace: default}, reboots: true}]")
			c.createCronJob("reboot", true, 6)
			return func(*rollout) { c.hookPod() }
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, labtest.Options{Nodes: 2})
			node, awaitHook := c.NodeNames()[0], defineHook(c)
			r := c.maintain("nodes: [%s]\nhook: reboot", node)
			awaitHook(r)
			c.Workers[0].Kill()

			assert.Contains(t, c.Tidegate("cleanup", r.id, "--dry-run").OK(), "--maintenance-ended "+node)
			assert.Contains(t, c.Tidegate("cleanup", r.id, "--maintenance-ended", "nod").Exits(1).Stderr, `there is no node "nod"`)
			require.True(t, cordoned(c.Node(node)))

			assert.Contains(t, c.Tidegate("cleanup", r.id, "--maintenance-ended", node).OK(), "put "+node+" back in service")
			assert.True(t, inService(c.Node(node)))
			c.Eventually(func(t *assert.CollectT) {
				jobs, err := c.Kube.BatchV1().Jobs("default").List(c.Context(), metav1.ListOptions{})
				require.NoError(t, err)
				assert.Empty(t, jobs.Items, "a Job that could still reboot the node")
			})
			c.RequireClean()
		})
	}
}
