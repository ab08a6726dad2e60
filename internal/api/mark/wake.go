package mark

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WakeScheduler changes a node's taints, which makes the scheduler try the pods again that a spread keeps Pending.
// It is the mark of a target without the label, so Untarget reverses it, and so does any admission or cleanup.
func WakeScheduler(node *corev1.Node, rollout string) {
	key := TargetKey(rollout)
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, rollout)
	addTaint(node, corev1.Taint{Key: key, Effect: corev1.TaintEffectPreferNoSchedule})
}
