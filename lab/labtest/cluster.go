package labtest

import (
	"context"
	"fmt"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/workload"
)

// Create creates objects built by package workload, and does not wait for them.
func (l *Lab) Create(objects ...metav1.Object) {
	l.t.Helper()
	require.NoError(l.t, workload.Create(l.Context(), l.Kube, objects...))
}

// Deploy creates objects built by package workload and waits until they are ready.
func (l *Lab) Deploy(objects ...metav1.Object) {
	l.t.Helper()
	require.NoError(l.t, workload.Deploy(l.Context(), l.Kube, objects...))
}

// DeployOn is Deploy with the first pods all on one node. Their successors may go anywhere.
func (l *Lab) DeployOn(node string, objects ...metav1.Object) {
	l.t.Helper()
	require.NoError(l.t, workload.DeployOn(l.Context(), l.Kube, node, objects...))
}

// WaitReady waits until objects that were created earlier are ready.
func (l *Lab) WaitReady(objects ...metav1.Object) {
	l.t.Helper()
	require.NoError(l.t, workload.WaitReady(l.Context(), l.Kube, objects...))
}

// Nodes returns the nodes, oldest first. Those of a new group take its zones in turn.
func (l *Lab) Nodes() []corev1.Node {
	l.t.Helper()
	nodes, err := l.Kube.CoreV1().Nodes().List(l.Context(), metav1.ListOptions{})
	require.NoError(l.t, err)
	return nodes.Items
}

// NodeNames returns the names of Nodes.
func (l *Lab) NodeNames() []string {
	l.t.Helper()
	var names []string
	for _, node := range l.Nodes() {
		names = append(names, node.Name)
	}
	return names
}

// Node returns one node.
func (l *Lab) Node(name string) *corev1.Node {
	l.t.Helper()
	node, err := l.Kube.CoreV1().Nodes().Get(l.Context(), name, metav1.GetOptions{})
	require.NoError(l.t, err)
	return node
}

// EditNode changes a node as its administrator.
func (l *Lab) EditNode(name string, edit func(*corev1.Node)) {
	l.t.Helper()
	require.NoError(l.t, workload.EditNode(l.Context(), l.Kube, name, edit))
}

// WaitNode waits until a node exists and meets a condition, such as kubelet.NodeReady.
func (l *Lab) WaitNode(name string, condition func(*corev1.Node) bool) {
	l.t.Helper()
	l.Eventually(func(t *assert.CollectT) {
		node, err := l.Kube.CoreV1().Nodes().Get(l.t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		assert.True(t, condition(node), describeNode(node))
	})
}

// WaitNodes waits until there are exactly count nodes.
func (l *Lab) WaitNodes(count int) {
	l.t.Helper()
	l.Eventually(func(t *assert.CollectT) {
		nodes, err := l.Kube.CoreV1().Nodes().List(l.t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		assert.Equal(t, count, len(nodes.Items), "the number of nodes")
	})
}

// Zones counts the nodes in each zone.
func (l *Lab) Zones() map[string]int {
	l.t.Helper()
	zones := map[string]int{}
	for _, node := range l.Nodes() {
		zones[node.Labels[corev1.LabelTopologyZone]]++
	}
	return zones
}

// Instance returns the instance behind a node.
func (l *Lab) Instance(node string) cloud.Instance {
	l.t.Helper()
	instance, ok := l.InstanceOf(node)
	require.True(l.t, ok, "node %s has no instance", node)
	return instance
}

// Pods returns the pods of a workload, in any namespace, by name.
func (l *Lab) Pods(app string) []corev1.Pod {
	l.t.Helper()
	pods, err := l.Kube.CoreV1().Pods("").List(l.Context(), metav1.ListOptions{LabelSelector: workload.AppLabel + "=" + app})
	require.NoError(l.t, err)
	return pods.Items
}

// WaitPods waits until a workload has exactly count pods that meet a condition, such as kubelet.PodReady.
func (l *Lab) WaitPods(app string, count int, condition func(*corev1.Pod) bool) {
	l.t.Helper()
	l.Eventually(func(t *assert.CollectT) {
		pods, err := l.Kube.CoreV1().Pods("").List(l.t.Context(), metav1.ListOptions{LabelSelector: workload.AppLabel + "=" + app})
		require.NoError(t, err)
		var met []string
		for _, pod := range pods.Items {
			if condition(&pod) {
				met = append(met, pod.Name)
			}
		}
		assert.Len(t, met, count, "the pods of %s that meet the condition", app)
	})
}

// Annotate sets a pod's annotation, such as kubelet.Ready. An empty value removes it.
func (l *Lab) Annotate(pod corev1.Pod, key, value string) {
	l.t.Helper()
	literal := "null"
	if value != "" {
		literal = fmt.Sprintf("%q", value)
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}}}`, key, literal)
	_, err := l.Kube.CoreV1().Pods(pod.Namespace).Patch(l.Context(), pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(l.t, err)
}

// overview lists the nodes and pods, for a test that has failed.
func (l *Lab) overview(ctx context.Context) string {
	nodes, err := l.Kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{Limit: logLines})
	if err != nil {
		return "list nodes: " + err.Error()
	}
	pods, err := l.Kube.CoreV1().Pods("").List(ctx, metav1.ListOptions{Limit: logLines})
	if err != nil {
		return "list pods: " + err.Error()
	}
	lines := []string{"the cluster at the end:"}
	for _, node := range nodes.Items {
		lines = append(lines, describeNode(&node))
	}
	for _, pod := range pods.Items {
		lines = append(lines, fmt.Sprintf("pod %s/%s node=%s %s ready=%t deleting=%t",
			pod.Namespace, pod.Name, pod.Spec.NodeName, pod.Status.Phase, kubelet.PodReady(&pod), pod.DeletionTimestamp != nil))
	}
	return strings.Join(lines, "\n")
}

func describeNode(node *corev1.Node) string {
	return fmt.Sprintf("%s %s ready=%t cordoned=%t taints=%v annotations=%v", node.Name, node.Labels[corev1.LabelTopologyZone],
		kubelet.NodeReady(node), node.Spec.Unschedulable, node.Spec.Taints, node.Annotations)
}
