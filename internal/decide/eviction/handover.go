package eviction

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

const (
	cnpgCluster             = "cnpg.io/cluster"
	strimziGroup            = "strimzi.io/name"
	longhornComponent       = "longhorn.io/component"
	longhornInstanceManager = "instance-manager"
)

// Handover reports whether a pod's operator moves or releases it, once its node is cordoned or its eviction is
// refused. Such a pod is movable even though its PDB never has room.
func (r Rules) Handover(pod *corev1.Pod) bool {
	if r.Policy.Handover(pod.Labels) || pod.Labels["kubevirt.io"] == "virt-launcher" || ServesItsNode(pod) {
		return true
	}
	return slices.ContainsFunc(r.peers(pod), func(peer *corev1.Pod) bool {
		// A primary's role does not go to an instance whose node is cordoned.
		node := r.Cluster.Node(peer.Spec.NodeName)
		if switchesOver(pod) && node != nil && node.Spec.Unschedulable {
			return false
		}
		return Serves(peer)
	})
}

// ServesItsNode reports whether a pod is Longhorn's instance manager. Each node has its own, so it gets no successor
// elsewhere. Longhorn deletes its PDB once the node is cordoned and the volumes are safe.
func ServesItsNode(pod *corev1.Pod) bool {
	return pod.Labels[longhornComponent] == longhornInstanceManager
}

// peers returns the pods on other nodes that an operator could hand this one's work to.
func (r Rules) peers(pod *corev1.Pod) []*corev1.Pod {
	if spiloPrimary(pod) {
		members := slices.Collect(r.Cluster.Controlled(metav1.GetControllerOfNoCopy(pod).UID))
		return slices.DeleteFunc(members, func(peer *corev1.Pod) bool { return peer.Spec.NodeName == pod.Spec.NodeName })
	}
	key := strimziGroup
	if cnpgInstance(pod) {
		key = cnpgCluster
	}
	if pod.Labels[key] == "" {
		return nil
	}
	var peers []*corev1.Pod
	for peer := range r.Cluster.PodsMatching(pod.Namespace, labels.SelectorFromValidatedSet(labels.Set{key: pod.Labels[key]})) {
		if peer.Spec.NodeName != pod.Spec.NodeName && cnpgInstance(peer) == cnpgInstance(pod) {
			peers = append(peers, peer)
		}
	}
	return peers
}

// switchesOver reports whether a pod's operator gives its role to a peer, and leaves the pod to be evicted.
func switchesOver(pod *corev1.Pod) bool { return cnpgInstance(pod) || spiloPrimary(pod) }

// cnpgInstance reports whether a pod is a CloudNativePG instance. Its poolers and jobs carry the cluster's label too.
func cnpgInstance(pod *corev1.Pod) bool {
	return pod.Labels[cnpgCluster] != "" && pod.Labels["cnpg.io/poolerName"] == "" && pod.Labels["cnpg.io/jobRole"] == ""
}

// spiloPrimary reports whether a pod is the primary of a cluster of Zalando's Postgres operator, which is one StatefulSet.
func spiloPrimary(pod *corev1.Pod) bool {
	return pod.Labels["application"] == "spilo" && pod.Labels["spilo-role"] == "master" && metav1.GetControllerOfNoCopy(pod) != nil
}

// suggestHandover adds a remedy to a PDB's blocker if the pod may belong to an operator that tidegate does not know.
func (r Rules) suggestHandover(b *status.Blocker, pod *corev1.Pod) {
	if b.Reason == status.PDBBlocked && r.customOwned(pod) && !r.Handover(pod) && len(r.peers(pod)) == 0 {
		b.Remedies = append(b.Remedies, status.Fix("if its operator moves or releases the pod once the node is cordoned, add its labels to the policy's drain.handover"))
	}
}

// customOwned reports whether a custom resource controls a pod, or the pod's StatefulSet.
func (r Rules) customOwned(pod *corev1.Pod) bool {
	if set := r.Cluster.StatefulSetOf(pod); set != nil {
		return metav1.GetControllerOfNoCopy(set) != nil
	}
	owner := r.Cluster.TopOwner(pod)
	return owner != nil && !snapshot.HoldsKind(owner) && !ofJob(pod)
}
