package nodes

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/decide/placement"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// NotJoined is why a machine that has no Node is unusable.
const NotJoined = "has not joined the cluster"

// Unusable says why a new node cannot take pods yet, to follow its name, or "" if it can.
func (f *Facts) Unusable(node *corev1.Node) string {
	switch {
	case node == nil:
		return NotJoined
	case !snapshot.NodeReady(node):
		return "is not Ready"
	case node.Spec.Unschedulable && !mark.AwaitsDaemons(node):
		return "is cordoned"
	case node.Labels["karpenter.sh/nodepool"] != "" && node.Labels["karpenter.sh/initialized"] != "true":
		// Only Karpenter knows the pool's startup taints, and which devices the node has yet to offer.
		return "has not been initialized by Karpenter"
	}
	if taint, found := f.newTaint(node); found {
		return "has the taint " + taint.ToString() + ", which the node that it replaces lacks"
	}
	if trouble := f.daemonTrouble(node); trouble != "" {
		return trouble
	}
	if node.Spec.Unschedulable || slices.ContainsFunc(node.Spec.Taints, followsCordon) {
		return "is still cordoned"
	}
	return ""
}

// followsCordon reports whether a taint is the one that Kubernetes sets a moment after a cordon, and lifts a moment after its end.
func followsCordon(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeUnschedulable }

// newTaint returns a taint that keeps pods off a replacement and did not keep them off its old node. No list of names
// could tell those that a start-up agent should lift from those that are meant to stay.
func (f *Facts) newTaint(replacement *corev1.Node) (corev1.Taint, bool) {
	var usual []string
	for _, taint := range replacement.Spec.Taints {
		if taint.Effect == corev1.TaintEffectPreferNoSchedule || followsCordon(taint) {
			continue
		}
		if usual == nil {
			usual = f.usualTaints(replacement)
		}
		if !slices.Contains(usual, taint.ToString()) {
			return taint, true
		}
	}
	return corev1.Taint{}, false
}

// usualTaints returns the lasting taints of the node that a replacement is for. If that is of another pool, or nothing
// is known of it, the replacement's own pool says what is usual.
func (f *Facts) usualTaints(replacement *corev1.Node) []string {
	m := f.machineOf(replacement)
	if m.state == nil {
		return nil
	}
	var usual []string
	if r, h := f.holdReplacedBy(m); h != nil && h.Route.ChangesPool() {
		usual = slices.Concat(h.Taints, f.taintsMeantToStay(r, m.state, replacement))
		if old := f.Held(h); old != nil {
			usual = append(usual, lastingTaints(old)...)
		}
	}
	for _, h := range f.Ledger.Holds {
		if h.Replacement != (ledger.Machine{Pool: m.state.Ref, ID: m.ID}) || h.Machine.Pool != m.state.Ref {
			continue
		}
		if old := f.Held(h); old != nil {
			return slices.Concat(h.Taints, lastingTaints(old))
		}
		if h.Taints != nil {
			return h.Taints
		}
	}
	for _, peer := range f.poolNodes([]pool.Ref{m.state.Ref}) {
		usual = append(usual, lastingTaints(peer)...)
	}
	return usual
}

// lastingTaints returns a node's lasting taints as KEY=VALUE:EFFECT. It is never nil.
func lastingTaints(node *corev1.Node) []string {
	taints := []string{}
	for _, taint := range placement.LastingTaints(node) {
		taints = append(taints, taint.ToString())
	}
	return taints
}
