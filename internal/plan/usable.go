package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/evict"
	"github.com/tidegate/tidegate/internal/placement"
	"github.com/tidegate/tidegate/internal/snapshot"
)

// Unusable says why a new node cannot take pods yet, to follow its name, or "" if it can.
func (f *Facts) Unusable(node *corev1.Node) string {
	switch {
	case node == nil:
		return "has not joined the cluster"
	case !snapshot.NodeReady(node):
		return "is not Ready"
	case node.Spec.Unschedulable:
		return "is cordoned"
	case node.Labels["karpenter.sh/nodepool"] != "" && node.Labels["karpenter.sh/initialized"] != "true":
		// Only Karpenter knows the pool's startup taints, and which devices the node has yet to offer.
		return "has not been initialized by Karpenter"
	}
	for _, taint := range node.Spec.Taints {
		if startupTaint(taint) {
			return "still has the taint " + taint.Key
		}
	}
	pods := f.Cluster.PodsOn(node.Name)
	for _, set := range placement.DaemonSetsFor(f.Cluster, node) {
		i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, set) && pod.DeletionTimestamp == nil })
		if i < 0 {
			return "has no pod of the DaemonSet " + evict.Name(set) + " yet"
		}
		if !snapshot.PodReady(pods[i]) {
			return "has joined, but its DaemonSet pod " + evict.Name(pods[i]) + " " + evict.Ailment(pods[i])
		}
	}
	return ""
}

// startupTaint reports whether a taint is one that Kubernetes, a cloud controller, Karpenter or a
// node agent lifts once the node is fit for work.
func startupTaint(taint corev1.Taint) bool {
	if taint.Effect == corev1.TaintEffectPreferNoSchedule {
		return false
	}
	prefixes := []string{"node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "karpenter.sh/unregistered", "startup-taint."}
	return strings.HasSuffix(taint.Key, "/agent-not-ready") ||
		slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(taint.Key, prefix) })
}
