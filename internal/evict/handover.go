package evict

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tidegate/tidegate/internal/snapshot"
)

// Handover reports whether a pod's operator moves it, once its node is cordoned or its eviction is
// refused. Such a pod is movable even though its PDB never has room.
func (r Rules) Handover(pod *corev1.Pod) bool {
	if r.Policy.Handover(pod.Labels) || pod.Labels["kubevirt.io"] == "virt-launcher" {
		return true
	}
	// CloudNativePG and Strimzi hand over to a peer, so there must be one.
	for _, key := range []string{"cnpg.io/cluster", "strimzi.io/name"} {
		if group, ok := pod.Labels[key]; ok && r.hasReadyPeer(pod, labels.Set{key: group}) {
			return true
		}
	}
	return false
}

func (r Rules) hasReadyPeer(pod *corev1.Pod, group labels.Set) bool {
	for peer := range r.Cluster.PodsMatching(pod.Namespace, labels.SelectorFromValidatedSet(group)) {
		// CloudNativePG's connection poolers carry the cluster's label, but cannot become its primary.
		if peer.Spec.NodeName != pod.Spec.NodeName && serving(peer) && peer.Labels["cnpg.io/poolerName"] == "" {
			return true
		}
	}
	return false
}

// serving reports whether a pod is ready and not on its way out.
func serving(pod *corev1.Pod) bool { return snapshot.PodReady(pod) && pod.DeletionTimestamp == nil }
