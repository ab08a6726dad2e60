//go:build bench

package bench_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/referee"
)

const rolloutID = "bench"

// cluster is a run's lab. tidegate and its peers are timed alike, by what the API server shows.
type cluster struct {
	*labtest.Lab
	t *trial
	// oneZone gives its rollout maxZones: 1.
	oneZone bool

	nodes corelisters.NodeLister
	pods  corelisters.PodLister
}

// newCluster starts a lab on a new control plane. Its workers have the shipped settings.
func newCluster(t *trial, options labtest.Options) *cluster {
	// Kubelets then renew their leases every 10 s, as real ones do.
	options.OwnPlane, options.NodeGrace = true, 50*time.Second
	options.Patience = cmp.Or(options.Patience, 15*time.Minute)
	return &cluster{Lab: labtest.New(t, options), t: t}
}

// watch fills nodes and pods.
func (c *cluster) watch() {
	ctx, stop := context.WithCancel(c.t.Context())
	factory := informers.NewSharedInformerFactory(c.Kube, 0)
	c.t.Cleanup(func() { stop(); factory.Shutdown() })
	c.nodes, c.pods = factory.Core().V1().Nodes().Lister(), factory.Core().V1().Pods().Lister()
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
}

// when waits for a condition on nodes and pods, and returns the time at which it first saw it met.
func (c *cluster) when(what string, met func() bool) time.Time {
	err := wait.PollUntilContextCancel(c.Context(), 10*time.Millisecond, true, func(context.Context) (bool, error) { return met(), nil })
	require.NoError(c.t, err, "waiting until %s", what)
	return time.Now()
}

func (c *cluster) countPods(counts func(*corev1.Pod) bool) int {
	pods, _ := c.pods.List(labels.Everything()) // A cache cannot fail.
	return len(slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !counts(pod) }))
}

func serving(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && kubelet.PodReady(pod) }

// start has tidegate replace nodes under a budget, to which the referee holds it. more adds to the spec.
func (c *cluster) start(pool string, disrupted, surge int, more string) {
	c.Referee.Limit(referee.Limits{MaxDisrupted: disrupted, MaxSurge: surge})
	c.Pipe(c.spec(pool, disrupted, surge, more), "tidegate", "start", "-f", "-", "--id", rolloutID, "--yes").OK()
}

func (c *cluster) spec(pool string, disrupted, surge int, more string) string {
	limits := fmt.Sprintf("maxDisrupted: %d, maxSurge: %d", disrupted, surge)
	if c.oneZone {
		limits += ", maxZones: 1"
	}
	return fmt.Sprintf("kind: ReplaceNodes\npools: [%s]\nbudget: {%s}\n%s", pool, limits, more)
}

// finish waits for the rollout to complete and to leave nothing behind.
func (c *cluster) finish() {
	var s status.Status
	require.NoError(c.t, c.Temporal.GetWorkflow(c.Context(), rolloutID, "").Get(c.Context(), &s))
	require.Equal(c.t, status.Completed, s.Phase)
	c.RequireClean()
}
