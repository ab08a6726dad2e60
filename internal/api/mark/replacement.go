package mark

import corev1 "k8s.io/api/core/v1"

const (
	replacementKey = Prefix + "spare-for"
	awaitingKey    = Prefix + "awaiting-spare"
	daemonsKey     = Prefix + "awaiting-daemons"
)

// Replacement is the mark on a node that a rollout has launched and not yet adopted.
type Replacement struct {
	Rollout string `json:"rollout"`
	// Node is the one that it replaces.
	Node string `json:"node"`
}

// ReplacementOf returns the node's replacement mark.
func ReplacementOf(node *corev1.Node) (Replacement, bool) {
	return read[Replacement](node, replacementKey)
}

// AsReplacement marks a replacement, which autoscalers would otherwise remove for being idle.
func AsReplacement(node *corev1.Node, replacement Replacement) {
	write(node, replacementKey, replacement)
	reshield(node)
}

// Adopt makes a rollout's replacement an ordinary node.
func Adopt(node *corev1.Node, rollout string) {
	if s, ok := ReplacementOf(node); ok && s.Rollout == rollout {
		StopAwaitingDaemons(node)
		delete(node.Annotations, replacementKey)
		reshield(node)
	}
}

// AwaitReplacement keeps Karpenter off a target while its replacement starts. The empty replacement has
// room for the target's pods, so consolidation would drain the target outside our budget. Uncordon and
// Untarget both reverse it. It does nothing after Untarget, so a late attempt leaves no mark.
func AwaitReplacement(node *corev1.Node, rollout string) {
	if ownedByKarpenter(node) && node.Annotations[TargetKey(rollout)] == rollout {
		node.Annotations[awaitingKey] = rollout
		reshield(node)
	}
}

func stopAwaiting(node *corev1.Node, rollout string) {
	if awaiting, ok := node.Annotations[awaitingKey]; ok && awaiting == rollout {
		delete(node.Annotations, awaitingKey)
		reshield(node)
	}
}

// AwaitDaemons cordons a replacement, so that only its DaemonSet pods are scheduled onto it. It does nothing to a node
// that is no replacement, is being drained or is cordoned already.
func AwaitDaemons(node *corev1.Node) {
	_, isReplacement := ReplacementOf(node)
	if _, held := Held(node); isReplacement && !held && !node.Spec.Unschedulable {
		node.Annotations[daemonsKey], node.Spec.Unschedulable = "true", true
	}
}

// AwaitsDaemons reports whether a node's cordon is that of AwaitDaemons.
func AwaitsDaemons(node *corev1.Node) bool { return node.Annotations[daemonsKey] != "" }

// StopAwaitingDaemons reverses AwaitDaemons.
func StopAwaitingDaemons(node *corev1.Node) {
	if AwaitsDaemons(node) {
		delete(node.Annotations, daemonsKey)
		node.Spec.Unschedulable = false
	}
}
