package test_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

// driftToBadImage moves the pools to an image on which pods crash after this long.
func (c *cluster) driftToBadImage(run time.Duration) {
	c.t.Helper()
	require.NoError(c.t, c.DriftTo(c.Context(), lab.ImageCrashingAfter(run)))
}

// breakPods makes ready pods unready, once they have run for two seconds. Kubernetes stores whole seconds, so a pod that
// goes down sooner looks like one that is still starting, and raises the alarm only after pauseAfter.
func (c *cluster) breakPods(pods ...corev1.Pod) {
	c.t.Helper()
	for _, pod := range pods {
		c.Eventually(func(t *assert.CollectT) {
			current, err := c.Kube.CoreV1().Pods(pod.Namespace).Get(c.Context(), pod.Name, metav1.GetOptions{})
			require.NoError(t, err)
			require.True(t, kubelet.PodReady(current))
			assert.GreaterOrEqual(t, time.Since(current.Status.StartTime.Time), 2*time.Second)
		})
		c.Annotate(pod, kubelet.Ready, "false")
	}
}

// requireBackOn waits until the cluster has just these nodes, and an app has this many pods ready.
func (c *cluster) requireBackOn(old []string, app string, pods int) {
	c.t.Helper()
	c.WaitNodes(len(old))
	require.Equal(c.t, old, c.NodeNames())
	c.WaitPods(app, pods, func(pod *corev1.Pod) bool { return kubelet.PodReady(pod) && slices.Contains(old, pod.Spec.NodeName) })
	c.RequireClean()
}

func (r *rollout) soaks() status.Status {
	r.c.t.Helper()
	return r.until("the soak", func(s status.Status) bool { return strings.Contains(s.Message, "soaks") })
}

// stopsABadImage takes a pool through the whole story: the alarm, the way back, the memory, and a mended image.
func stopsABadImage(c *cluster, roll func(more string) *rollout) {
	t, old := c.t, c.NodeNames()
	c.DeployOn(old[1], workload.Deployment("web", 1))
	c.limit(1, 1)
	c.driftToBadImage(4 * time.Second)
	r := roll("canary: {soak: 1h}")

	p := r.paused(status.NewNodesUnhealthy)
	assert.False(t, p.AutoResume)
	assert.Regexp(t, `Deployment default/web: web-\S+ on \S+ is not ready.* after 2 crashes`, p.Message)
	c.requireCounts(1, 0)
	r.send(status.SignalAbort, "")
	assert.Empty(t, r.ends(status.Aborted).Warnings)
	c.requireBackOn(old, "web", 1)

	again := roll("")
	assert.Contains(t, again.paused(status.ApprovalRequired).Message, "known bad image")
	c.requireCounts(1, 1)
	c.Drift()
	again.ends(status.Completed)
}

func TestABadImageStopsAtTheCanaryIsUndoneAndIsRemembered(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	old := c.NodeNames()
	stopsABadImage(c, func(more string) *rollout { return c.replace("%s", more) })
	c.requireReplaced(old)
}

func TestABlueGreenSoakAddsNoEventsOutlivesItsWorkerAndIsUndonePastAPDB(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	old := c.NodeNames()
	c.Deploy(workload.Deployment("web", 2, workload.SpreadNodes()), workload.MaxUnavailable("web", "1"))
	c.limit(1, 2)
	c.Drift()
	r := c.replace("budget: {maxDisrupted: 1, maxSurge: 100%%}\ncanary: {nodes: 100%%, soak: 1h}")
	r.soaks()
	kept := r.until("both nodes kept", func(s status.Status) bool { return s.Nodes[0].Step == status.Kept && s.Nodes[1].Step == status.Kept }).Nodes
	events := func() int {
		return len(c.history(c.Context(), r.id, "").Events) + len(c.history(c.Context(), kept[0].WorkflowID, "").Events)
	}
	c.outlast()
	before := events()
	c.outlast()
	assert.Equal(t, before, events())
	for _, node := range old {
		assert.Equal(t, "true", c.Node(node).Annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"])
	}

	c.Workers[0].Kill()
	c.breakPods(c.Pods("web")...) // The PDB then refuses to let either go.
	c.StartWorker()

	r.paused(status.NewNodesUnhealthy)
	c.requireCounts(2, 0)
	r.send(status.SignalAbort, "")
	r.ends(status.Aborted)
	c.requireBackOn(old, "web", 2)
}
