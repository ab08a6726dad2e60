package labtest

import (
	"maps"
	"slices"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/workload"
)

// WatchOutages follows every change of a pod from now on. The function that it returns ends that, and names the
// workloads that have a ready pod now and had none at some moment since. A terminating pod does not count as ready.
func (l *Lab) WatchOutages() (stop func() []string) {
	l.t.Helper()
	pods := l.Kube.CoreV1().Pods("")
	list, err := pods.List(l.Context(), metav1.ListOptions{LabelSelector: workload.AppLabel})
	require.NoError(l.t, err)
	watcher, err := pods.Watch(l.t.Context(), metav1.ListOptions{LabelSelector: workload.AppLabel, ResourceVersion: list.ResourceVersion})
	require.NoError(l.t, err)

	ready := readyPods{}
	for _, pod := range list.Items {
		if app := pod.Labels[workload.AppLabel]; serves(&pod) && ready[app] == nil {
			ready[app] = map[types.UID]bool{}
		}
		ready.update(&pod, false)
	}
	result := make(chan []string, 1)
	go func() {
		down := map[string]bool{}
		for event := range watcher.ResultChan() {
			if pod, isPod := event.Object.(*corev1.Pod); isPod && ready.update(pod, event.Type == watch.Deleted) {
				down[pod.Labels[workload.AppLabel]] = true
			}
		}
		result <- slices.Sorted(maps.Keys(down))
	}()
	return func() []string {
		l.t.Helper()
		require.Empty(l.t, result, "the watch on pods ended early")
		watcher.Stop()
		return <-result
	}
}

// readyPods has the ready pods of each workload that is followed.
type readyPods map[string]map[types.UID]bool

// update notes a pod's state, and reports whether its workload is followed and now has no ready pod.
func (r readyPods) update(pod *corev1.Pod, gone bool) bool {
	pods, followed := r[pod.Labels[workload.AppLabel]]
	if followed && serves(pod) && !gone {
		pods[pod.UID] = true
	} else {
		delete(pods, pod.UID)
	}
	return followed && len(pods) == 0
}

func serves(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && kubelet.PodReady(pod) }
