package mark

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	holdKey  = Prefix + "hold"
	drainKey = Prefix + "draining"
	touchKey = Prefix + "undoing"
)

// Owner names a hold.
type Owner struct {
	Rollout string `json:"rollout"`
	Hold    int    `json:"hold"`
}

// Hold is the mark on a node that is being drained.
type Hold struct {
	Owner
	Since time.Time `json:"since"`
	// Cordoned is set when the cordon is ours to lift.
	Cordoned bool `json:"cordoned,omitempty"`
	// Excluded is when we took the node out of load balancers, if we did.
	Excluded time.Time `json:"excluded,omitzero"`
	// Kept is set once the node is empty, and stays only as the way back from a canary.
	Kept bool `json:"kept,omitempty"`
}

// DrainTaint keeps pods off a node that is being drained, even if someone lifts its cordon.
func DrainTaint() corev1.Taint {
	return corev1.Taint{Key: drainKey, Effect: corev1.TaintEffectNoSchedule}
}

// Held returns the node's hold mark.
func Held(node *corev1.Node) (Hold, bool) { return read[Hold](node, holdKey) }

// HeldBy reports whether the node carries this hold's mark.
func HeldBy(node *corev1.Node, owner Owner) bool {
	h, ok := Held(node)
	return ok && h.Owner == owner
}

// Claim marks and taints a node for a hold, without a cordon. It reports false, and changes
// nothing, if another hold has the node.
func Claim(node *corev1.Node, owner Owner, now time.Time) bool {
	h, ok := Held(node)
	if ok && h.Owner != owner {
		return false
	}
	if !ok {
		write(node, holdKey, Hold{Owner: owner, Since: now.UTC().Truncate(time.Second)})
	}
	addTaint(node, DrainTaint())
	reshield(node)
	return true
}

// Cordon claims a node and cordons it.
func Cordon(node *corev1.Node, owner Owner, now time.Time) {
	if !Claim(node, owner, now) {
		return
	}
	StopAwaitingDaemons(node) // The hold takes that cordon over.
	if !node.Spec.Unschedulable {
		h, _ := Held(node)
		h.Cordoned, node.Spec.Unschedulable = true, true
		write(node, holdKey, h)
	}
}

// Exclude takes a held node out of external load balancers, unless it is out already.
func Exclude(node *corev1.Node, owner Owner, now time.Time) {
	h, ok := Held(node)
	if ok && h.Owner == owner && !OutOfBalancers(node) {
		h.Excluded = now.UTC()
		write(node, holdKey, h)
		metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, "true")
	}
}

// OutOfBalancers reports whether anyone has taken the node out of external load balancers.
func OutOfBalancers(node *corev1.Node) bool {
	return metav1.HasLabel(node.ObjectMeta, corev1.LabelNodeExcludeBalancers)
}

// Uncordon reverses Claim, Cordon and Exclude. A cordon that was there before stays.
func Uncordon(node *corev1.Node, owner Owner) {
	delete(node.Annotations, touchKey)
	stopAwaiting(node, owner.Rollout)
	h, ok := Held(node)
	if !ok || h.Owner != owner {
		return
	}
	if h.Cordoned {
		node.Spec.Unschedulable = false
	}
	if !h.Excluded.IsZero() {
		delete(node.Labels, corev1.LabelNodeExcludeBalancers)
	}
	delete(node.Annotations, holdKey)
	removeTaint(node, drainKey)
	reshield(node)
}

// Retire removes a hold's mark from a node whose machine has been terminated. The cordon stays.
func Retire(node *corev1.Node, owner Owner) {
	cordoned := node.Spec.Unschedulable
	Uncordon(node, owner)
	node.Spec.Unschedulable = cordoned
}

// Touch gives the node a new resource version, so that a cordon request that is still in flight
// fails with a conflict. Uncordon removes the annotation.
func Touch(node *corev1.Node) {
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, touchKey, node.ResourceVersion)
}
