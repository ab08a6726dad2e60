package referee

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/lab/kubelet"
)

// markedKept reports whether tidegate says that it keeps a drained node as the way back.
func markedKept(n *corev1.Node) bool {
	var hold struct{ Kept bool }
	return json.Unmarshal([]byte(n.Annotations[holdAnnotation]), &hold) == nil && hold.Kept
}

// superseded names the kept nodes that count as surge and not as disrupted. tidegate's word is not enough: such a
// node runs no pod that would have to move, and has no replacement that is not Ready. The caller holds the lock.
func (r *Referee) superseded() map[string]bool {
	kept := map[string]bool{}
	for name, n := range r.nodes {
		if n.kept {
			kept[name] = true
		}
	}
	for name, i := range r.instances {
		if i.kept && r.nodes[name] == nil {
			kept[name] = true
		}
	}
	if len(kept) == 0 {
		return nil
	}
	for _, object := range r.pods.List() {
		if pod := object.(*corev1.Pod); mustMove(pod) && pod.DeletionTimestamp == nil {
			delete(kept, pod.Spec.NodeName)
		}
	}
	for _, n := range r.nodes {
		var spareFor struct{ Node string }
		if json.Unmarshal([]byte(n.Annotations[spareAnnotation]), &spareFor) == nil && !kubelet.NodeReady(n.Node) {
			delete(kept, spareFor.Node)
		}
	}
	return kept
}
