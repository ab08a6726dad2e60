package mark

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	fenceKey = Prefix + "fence"
	// shiftKey is the taint that EKS puts on the nodes of a zone that traffic is shifted away from.
	shiftKey = "eks-arc-zonal-shift/impaired-zone"
)

// FenceTaint keeps pods out of a zone that is being evacuated.
func FenceTaint() corev1.Taint {
	return corev1.Taint{Key: fenceKey, Effect: corev1.TaintEffectNoSchedule}
}

// Fence closes a node to new pods for an evacuation.
func Fence(node *corev1.Node, rollout string) {
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, fenceKey, rollout)
	addTaint(node, FenceTaint())
	reshield(node)
}

// FencedBy returns the evacuation that has fenced the node, or "".
func FencedBy(node *corev1.Node) string { return node.Annotations[fenceKey] }

// HasAllOfFence reports whether a node has both the annotation and the taint of an evacuation's fence.
func HasAllOfFence(node *corev1.Node, rollout string) bool {
	return FencedBy(node) == rollout && hasTaint(node, FenceTaint())
}

// HasAnyOfFence reports whether a node has an evacuation's fence, or the taint of a fence whose
// annotation has been removed.
func HasAnyOfFence(node *corev1.Node, rollout string) bool {
	return FencedBy(node) == rollout || FencedBy(node) == "" && hasTaintKey(node, fenceKey)
}

// Unfence reverses Fence.
func Unfence(node *corev1.Node, rollout string) {
	if HasAnyOfFence(node, rollout) {
		delete(node.Annotations, fenceKey)
		removeTaint(node, fenceKey)
		reshield(node)
	}
}

// Shifted reports whether EKS has marked the node's zone as impaired.
func Shifted(node *corev1.Node) bool {
	return hasTaintKey(node, shiftKey)
}
