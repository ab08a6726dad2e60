package mark

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const suspectKey = Prefix + "suspect"

// Suspect steers new pods away from a node that a rollout has launched and found unhealthy, so that an abort sends
// none there. Another rollout's mark stays as it is.
func Suspect(node *corev1.Node, rollout string) {
	if SuspectedBy(node) == "" {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, suspectKey, rollout)
		addTaint(node, corev1.Taint{Key: suspectKey, Effect: corev1.TaintEffectPreferNoSchedule})
	}
}

// SuspectedBy returns the rollout that has marked the node as suspect, or "".
func SuspectedBy(node *corev1.Node) string { return node.Annotations[suspectKey] }

// Unsuspect reverses Suspect.
func Unsuspect(node *corev1.Node, rollout string) {
	if SuspectedBy(node) == rollout {
		delete(node.Annotations, suspectKey)
		removeTaint(node, suspectKey)
	}
}
