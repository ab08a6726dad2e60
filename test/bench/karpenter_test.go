//go:build bench

package bench_test

import (
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/tidegate/tidegate/lab/kubelet"
)

// karpenterSteps holds the median seconds that Karpenter takes to initialize a node and to remove one. tidegate waits for both.
type karpenterSteps struct {
	// initialize is from when a new Node is Ready until Karpenter labels it initialized.
	initialize float64
	// remove is from when an old Node begins to terminate until it is gone.
	remove float64
}

// timeKarpenter watches the Nodes to time Karpenter's steps. Calling stop ends the watch and returns the medians.
func (c *cluster) timeKarpenter() (stop func() karpenterSteps) {
	watcher, err := c.Kube.CoreV1().Nodes().Watch(c.Context(), metav1.ListOptions{})
	require.NoError(c.t, err)
	c.t.Cleanup(watcher.Stop)
	result := make(chan karpenterSteps, 1)
	go func() { result <- medianStepTimes(watcher.ResultChan()) }()
	return func() karpenterSteps {
		watcher.Stop()
		return <-result
	}
}

func medianStepTimes(nodeEvents <-chan watch.Event) karpenterSteps {
	ready, initialized, terminating, gone := firstSeen{}, firstSeen{}, firstSeen{}, firstSeen{}
	for event := range nodeEvents {
		node, isNode := event.Object.(*corev1.Node)
		switch {
		case !isNode: // Stopping a watch can end it with an error event.
		case event.Type == watch.Deleted:
			gone.record(node.Name)
		case node.DeletionTimestamp != nil:
			terminating.record(node.Name)
		case node.Labels["karpenter.sh/initialized"] == "true":
			initialized.record(node.Name)
		case kubelet.NodeReady(node):
			ready.record(node.Name)
		}
	}
	return karpenterSteps{initialize: ready.medianUntil(initialized), remove: terminating.medianUntil(gone)}
}

// firstSeen has the time at which each node was first seen in some state.
type firstSeen map[string]time.Time

func (f firstSeen) record(node string) {
	if _, seen := f[node]; !seen {
		f[node] = time.Now()
	}
}

// medianUntil returns the median of the seconds that nodes took from this state to a later one.
func (f firstSeen) medianUntil(later firstSeen) float64 {
	var seconds []float64
	for node, began := range f {
		if ended, reached := later[node]; reached {
			seconds = append(seconds, ended.Sub(began).Seconds())
		}
	}
	return percentile(seconds, 50)
}
