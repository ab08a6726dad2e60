//go:build bench

package bench_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

const drainedPods = 10

type seconds float64

func (s seconds) String() string { return fmt.Sprintf("%.1f s", float64(s)) }
func (s seconds) value() float64 { return float64(s) }

// drain times one node's drain, from its cordon until all of its pods are ready elsewhere. begin
// starts it, and returns what waits for its end.
func drain(name string, options labtest.Options, begin func(c *cluster, node string) (finish func())) *series[seconds] {
	return &series[seconds]{name: name, run: func(t *trial) seconds {
		c := newCluster(t, options)
		node := c.NodeNames()[0]
		c.DeployOn(node, workload.Deployment("web", drainedPods), workload.MaxUnavailable("web", "1"))
		c.watch()
		t.begin()
		finish := begin(c, node)
		began := c.when("the node is cordoned", func() bool {
			n, err := c.nodes.Get(node)
			return err == nil && n.Spec.Unschedulable
		})
		ended := c.when("the pods have moved", func() bool {
			return c.countPods(func(pod *corev1.Pod) bool { return serving(pod) && pod.Spec.NodeName != node }) == drainedPods
		})
		finish()
		return seconds(ended.Sub(began).Seconds())
	}}
}

func drainers(ready, stop time.Duration) (tidegate, kubectl *series[seconds]) {
	// The boot comes before the cordon, and so lets the clock start in time.
	options := labtest.Options{Boot: boot, PodReady: ready, PodStop: stop}
	kubectl = drain("kubectl drain", options, func(c *cluster, node string) func() {
		command := c.Command("kubectl", "drain", node)
		require.NoError(c.t, command.Start())
		return func() { require.NoError(c.t, command.Wait()) }
	})
	options.Workers = 1
	return drain("tidegate", options, func(c *cluster, node string) func() {
		c.start("asg/web", 1, 1, "select: All\nnodes: ["+node+"]")
		return c.finish
	}), kubectl
}

func reportDrain(name string, tidegate, kubectl *series[seconds], ready time.Duration, overLimit, faster target) {
	ours, theirs, limit := tidegate.median(seconds.value), kubectl.median(seconds.value), drainedPods*ready.Seconds()
	report(name+": tidegate", ours, "s", noTarget)
	report(name+": kubectl drain", theirs, "s", noTarget)
	report(name+": limit", limit, "s", noTarget)
	report(name+": tidegate over the limit", ours/limit, "x", overLimit)
	report(name+": tidegate is faster by", theirs/ours, "x", faster)
}

func BenchmarkQuickDrain(b *testing.B) {
	tidegate, kubectl := drainers(podReady, 0)
	measure(b, 1, tidegate, kubectl)
	reportDrain("QuickDrain", tidegate, kubectl, podReady, atMost(1.25), atLeast(3.5))
}

func BenchmarkSlowDrain(b *testing.B) {
	const ready, stop = 15 * time.Second, 5 * time.Second
	tidegate, kubectl := drainers(ready, stop)
	measure(b, 6, kubectl, tidegate)
	reportDrain("SlowDrain", tidegate, kubectl, ready, noTarget, noTarget)
}

// delays are in seconds.
type delays []float64

func (d delays) String() string {
	return fmt.Sprintf("%d evictions, the slowest after %.3f s", len(d), percentile(d, 100))
}

// BenchmarkReaction gives the PDB of a paused drain room for one more pod, again and again. No
// successor gets ready, so each eviction pauses the drain anew.
func BenchmarkReaction(b *testing.B) {
	const samples = 40
	s := &series[delays]{name: "tidegate", limit: 1, run: func(t *trial) (measured delays) {
		c := newCluster(t, labtest.Options{Nodes: 1, Workers: 1})
		web := workload.Deployment("web", samples+2, workload.CPU("10m"), workload.Annotate(kubelet.Ready, "false"))
		pdb := workload.MaxUnavailable("web", "1")
		c.Create(web, pdb)
		c.WaitPods("web", samples+2, func(*corev1.Pod) bool { return true })
		for _, pod := range c.Pods("web") {
			c.Annotate(pod, kubelet.Ready, "")
		}
		c.WaitReady(web, pdb)
		c.watch()
		t.begin()
		c.start("asg/web", 1, 1, "select: All\npauseAfter: 1s")
		pause := ""
		for range samples {
			pause = c.nextPause(status.PDBBlocked, pause)
			left, began := c.countPods(serving), time.Now()
			patch := fmt.Appendf(nil, `{"spec": {"maxUnavailable": %d}}`, len(measured)+2)
			_, err := c.Kube.PolicyV1().PodDisruptionBudgets(pdb.Namespace).Patch(c.Context(), pdb.Name, types.MergePatchType, patch, metav1.PatchOptions{})
			require.NoError(t, err)
			measured = append(measured, c.when("a pod is evicted", func() bool { return c.countPods(serving) < left }).Sub(began).Seconds())
		}
		return measured
	}}
	measure(b, 1, s)
	at := func(percent float64) float64 {
		return 1000 * s.median(func(d delays) float64 { return percentile(d, percent) })
	}
	report("Reaction: from a PDB's edit to the eviction, median", at(50), "ms", noTarget)
	report("Reaction: from a PDB's edit to the eviction, 95th percentile", at(95), "ms", atMost(1000))
}

// nextPause waits until the rollout is paused for a reason, under another ID than the last.
func (c *cluster) nextPause(reason status.Reason, last string) string {
	var s status.Status
	c.Eventually(func(t *assert.CollectT) {
		answer, err := c.Temporal.QueryWorkflow(c.t.Context(), rolloutID, "", status.Query)
		require.NoError(t, err)
		require.NoError(t, answer.Get(&s))
		require.True(t, s.Phase == status.Paused && s.Pauses[0].Reason == reason && s.Pauses[0].ID != last, "%+v", s)
	})
	return s.Pauses[0].ID
}
