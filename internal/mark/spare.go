package mark

import corev1 "k8s.io/api/core/v1"

const (
	spareKey    = Prefix + "spare-for"
	awaitingKey = Prefix + "awaiting-spare"
)

// Spare is the mark on a node that a rollout has launched and still answers for.
type Spare struct {
	Rollout string `json:"rollout"`
	// Node is the one that it replaces.
	Node string `json:"node"`
}

// SpareOf returns the node's spare mark.
func SpareOf(node *corev1.Node) (Spare, bool) { return read[Spare](node, spareKey) }

// AsSpare marks a replacement, which autoscalers would otherwise remove for being idle.
func AsSpare(node *corev1.Node, spare Spare) {
	write(node, spareKey, spare)
	reshield(node)
}

// Adopt makes a rollout's spare an ordinary node.
func Adopt(node *corev1.Node, rollout string) {
	if s, ok := SpareOf(node); ok && s.Rollout == rollout {
		delete(node.Annotations, spareKey)
		reshield(node)
	}
}

// AwaitSpare shields a target of Karpenter's while its replacement starts. The empty replacement has
// room for its pods, so consolidation would drain it past our budget. Uncordon and Untarget both
// reverse it, and it does nothing after Untarget, so a late attempt leaves nothing behind.
func AwaitSpare(node *corev1.Node, rollout string) {
	if karpenters(node) && node.Annotations[TargetKey(rollout)] == rollout {
		node.Annotations[awaitingKey] = rollout
		reshield(node)
	}
}

func stopAwaiting(node *corev1.Node, targetKey string) {
	if rollout, ok := node.Annotations[awaitingKey]; ok && TargetKey(rollout) == targetKey {
		delete(node.Annotations, awaitingKey)
		reshield(node)
	}
}
