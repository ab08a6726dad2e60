package referee

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// confinedToNode reports whether no other pod of a pod's controller could run on another node for as long as this one runs.
// Such a workload cannot move without an outage.
func (r *Referee) confinedToNode(ctx context.Context, pod *corev1.Pod) bool {
	if metav1.GetControllerOf(pod) == nil {
		return false
	}
	others := slices.DeleteFunc(r.cachedSiblings(pod), func(other *corev1.Pod) bool { return other.UID == pod.UID || finished(other) })
	all := func(tied func(*corev1.Pod) bool) bool {
		return !slices.ContainsFunc(others, func(other *corev1.Pod) bool { return !tied(other) })
	}
	for _, volume := range pod.Spec.Volumes {
		claim := volume.PersistentVolumeClaim
		if claim != nil && len(others) > 0 && all(mounts(claim.ClaimName)) && r.attachesOnce(ctx, pod.Namespace, claim.ClaimName) {
			return true
		}
	}
	return needsOwnKindOnHost(pod) && all(func(other *corev1.Pod) bool {
		return other.Spec.NodeName == "" || other.Spec.NodeName == pod.Spec.NodeName
	})
}

func mounts(claim string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim
		})
	}
}

// attachesOnce reports whether a claim has a CSI volume that only one node may use.
func (r *Referee) attachesOnce(ctx context.Context, namespace, name string) bool {
	claim, err := r.config.Client.CoreV1().PersistentVolumeClaims(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil || claim.Spec.VolumeName == "" {
		return false
	}
	volume, err := r.config.Client.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	return err == nil && volume.Spec.CSI != nil && slices.Equal(volume.Spec.AccessModes, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce})
}

// needsOwnKindOnHost reports whether a pod's required affinity asks for a host that has a pod like itself.
func needsOwnKindOnHost(pod *corev1.Pod) bool {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAffinity == nil {
		return false
	}
	return slices.ContainsFunc(pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(term corev1.PodAffinityTerm) bool {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		return err == nil && term.TopologyKey == corev1.LabelHostname && selector.Matches(labels.Set(pod.Labels))
	})
}
