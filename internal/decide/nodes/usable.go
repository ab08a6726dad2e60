package nodes

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/placement"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// Unusable says why a new node cannot take pods yet, to follow its name, or "" if it can.
func (f *Facts) Unusable(node *corev1.Node) string {
	switch {
	case node == nil:
		return "has not joined the cluster"
	case !snapshot.NodeReady(node):
		return "is not Ready"
	case node.Spec.Unschedulable:
		return "is cordoned"
	case node.Labels["karpenter.sh/nodepool"] != "" && node.Labels["karpenter.sh/initialized"] != "true":
		// Only Karpenter knows the pool's startup taints, and which devices the node has yet to offer.
		return "has not been initialized by Karpenter"
	}
	if taint, found := f.newTaint(node); found {
		return "has the taint " + taint.ToString() + ", which the node that it replaces lacks"
	}
	pods := f.Cluster.PodsOn(node.Name)
	for _, set := range placement.DaemonSetsFor(f.Cluster, node) {
		i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, set) && pod.DeletionTimestamp == nil })
		if i < 0 {
			return "has no pod of the DaemonSet " + eviction.Name(set) + " yet"
		}
		if !snapshot.PodReady(pods[i]) {
			return "has joined, but its DaemonSet pod " + eviction.Name(pods[i]) + " " + eviction.Ailment(pods[i])
		}
	}
	return ""
}

// newTaint returns a taint that keeps pods off a replacement and did not keep them off its old node. No list of names
// could tell those that a start-up agent should lift from those that are meant to stay.
func (f *Facts) newTaint(replacement *corev1.Node) (corev1.Taint, bool) {
	var usual []string
	for _, taint := range replacement.Spec.Taints {
		if taint.Effect == corev1.TaintEffectPreferNoSchedule {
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
	var usual []string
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
