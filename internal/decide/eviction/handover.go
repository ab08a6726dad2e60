package eviction

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const (
	cnpgCluster  = "cnpg.io/cluster"
	strimziGroup = "strimzi.io/name"
)

// Handover reports whether a pod's operator moves it, once its node is cordoned or its eviction is
// refused. Such a pod is movable even though its PDB never has room.
func (r Rules) Handover(pod *corev1.Pod) bool {
	if r.Policy.Handover(pod.Labels) || pod.Labels["kubevirt.io"] == "virt-launcher" {
		return true
	}
	return slices.ContainsFunc(r.peers(pod), func(peer *corev1.Pod) bool {
		// CloudNativePG does not switch over to an instance whose node is cordoned.
		node := r.Cluster.Node(peer.Spec.NodeName)
		if postgres(pod) && node != nil && node.Spec.Unschedulable {
			return false
		}
		return Serves(peer)
	})
}

// peers returns the pods on other nodes that CloudNativePG or Strimzi could hand this one's work to.
func (r Rules) peers(pod *corev1.Pod) []*corev1.Pod {
	key := strimziGroup
	if postgres(pod) {
		key = cnpgCluster
	}
	if pod.Labels[key] == "" {
		return nil
	}
	var peers []*corev1.Pod
	for peer := range r.Cluster.PodsMatching(pod.Namespace, labels.SelectorFromValidatedSet(labels.Set{key: pod.Labels[key]})) {
		if peer.Spec.NodeName != pod.Spec.NodeName && postgres(peer) == postgres(pod) {
			peers = append(peers, peer)
		}
	}
	return peers
}

// postgres reports whether a pod is a CloudNativePG instance. Its poolers and jobs carry the cluster's label too.
func postgres(pod *corev1.Pod) bool {
	return pod.Labels[cnpgCluster] != "" && pod.Labels["cnpg.io/poolerName"] == "" && pod.Labels["cnpg.io/jobRole"] == ""
}
