package mark

import corev1 "k8s.io/api/core/v1"

// Keep notes on a hold's drained node that it stays for now, as the way back. Uncordon reverses it.
func Keep(node *corev1.Node, owner Owner) {
	if h, ok := Held(node); ok && h.Owner == owner {
		h.Kept = true
		write(node, holdKey, h)
	}
}
