//go:build bench

package bench_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

// badImageTimes are in seconds.
type badImageTimes struct{ drain, toPause, toHealth float64 }

func (t badImageTimes) String() string {
	return fmt.Sprintf("drained in %.1f s, paused %.1f s after the first crash, healthy %.1f s after the abort", t.drain, t.toPause, t.toHealth)
}

// BenchmarkBadImage has a canary take all of a PDB's pods onto an image on which they crash, and aborts at the pause.
func BenchmarkBadImage(b *testing.B) {
	const pods, run = 4, 15 * time.Second
	s := &series[badImageTimes]{name: "tidegate", run: func(t *trial) badImageTimes {
		c := newCluster(t, labtest.Options{Boot: boot, PodReady: podReady, Workers: 1})
		old := c.NodeNames()
		c.DeployOn(old[0], workload.Deployment("web", pods), workload.MaxUnavailable("web", "1"))
		require.NoError(t, c.DriftTo(c.Context(), lab.ImageCrashingAfter(run)))
		c.watch()
		servingOn := func(oldNodes bool) func() bool {
			return func() bool {
				return c.countPods(func(pod *corev1.Pod) bool { return serving(pod) && slices.Contains(old, pod.Spec.NodeName) == oldNodes }) == pods
			}
		}
		t.begin()
		c.start("asg/web", 1, 1, "canary: {nodes: 1, soak: 1h}")

		cordoned := c.when("the canary is cordoned", func() bool {
			n, err := c.nodes.Get(old[0])
			return err == nil && n.Spec.Unschedulable
		})
		drained := c.when("the pods have moved", servingOn(false))
		crashed := c.when("a pod crashes", func() bool { return c.countPods(serving) < pods })
		c.nextPause(status.NewNodesUnhealthy, "")
		paused := time.Now()
		require.NoError(t, c.Temporal.SignalWorkflow(c.Context(), rolloutID, "", string(status.SignalAbort), nil))
		healthy := c.when("the pods are back", servingOn(true))

		require.NoError(t, c.Temporal.GetWorkflow(c.Context(), rolloutID, "").Get(c.Context(), nil))
		c.RequireClean()
		return badImageTimes{drained.Sub(cordoned).Seconds(), paused.Sub(crashed).Seconds(), healthy.Sub(paused).Seconds()}
	}}
	measure(b, 1, s)
	report("BadImage: from the first crash to the pause", s.median(func(t badImageTimes) float64 { return t.toPause }), "s", atMost(10))
	report("BadImage: the stage's drain", s.median(func(t badImageTimes) float64 { return t.drain }), "s", noTarget)
	report("BadImage: from abort to full health", s.median(func(t badImageTimes) float64 { return t.toHealth }), "s", noTarget)
	report("BadImage: from abort to full health, over the drain", s.median(func(t badImageTimes) float64 { return t.toHealth / t.drain }), "x", atMost(1.5))
}
