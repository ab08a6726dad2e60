package test_test

import (
	"context"
	"maps"
	"slices"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/workload"
)

// mostOfNodes follows every change to the nodes. Its result stops, and returns the highest measure.
func (c *cluster) mostOfNodes(measure func([]*corev1.Node) int) func() int {
	return highest(c, c.Kube.CoreV1().Nodes().Watch, "", measure)
}

// mostAway does the same for how many of a workload's pods, all ready now, are out of service at once.
func (c *cluster) mostAway(app string) func() int {
	replicas, whole := len(c.Pods(app)), false
	return highest(c, c.Kube.CoreV1().Pods("").Watch, workload.AppLabel+"="+app, func(pods []*corev1.Pod) int {
		// A watch begins by adding what exists, one by one.
		if whole = whole || len(pods) == replicas; !whole {
			return 0
		}
		return replicas - count(pods, func(pod *corev1.Pod) bool { return kubelet.PodReady(pod) && pod.DeletionTimestamp == nil })
	})
}

func highest[T metav1.Object](c *cluster, start func(context.Context, metav1.ListOptions) (watch.Interface, error), selector string, measure func([]T) int) func() int {
	c.t.Helper()
	watcher, err := start(c.t.Context(), metav1.ListOptions{LabelSelector: selector, ResourceVersion: "0"})
	require.NoError(c.t, err)
	result := make(chan int, 1)
	go func() {
		most, objects := 0, map[string]T{}
		for event := range watcher.ResultChan() {
			if object, ok := event.Object.(T); ok {
				if objects[object.GetName()] = object; event.Type == watch.Deleted {
					delete(objects, object.GetName())
				}
				most = max(most, measure(slices.Collect(maps.Values(objects))))
			}
		}
		result <- most
	}()
	return func() int {
		require.Empty(c.t, result, "the watch ended early")
		watcher.Stop()
		return <-result
	}
}

func count[T any](items []T, matches func(T) bool) (n int) {
	for _, item := range items {
		if matches(item) {
			n++
		}
	}
	return n
}
