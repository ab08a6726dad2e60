package nodes

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// considerInOrder considers the waiting pods of the lowest order that is still on the node: first the ordinary ones, and
// the critical ones when those are gone. waiting are the pods yet to be evicted; leaving also has those that are terminating.
func (b *batcher) considerInOrder(leaving, waiting []*corev1.Pod) {
	if !b.keepsOrder(b.Node) || len(waiting) == 0 {
		b.considerAll(waiting)
		return
	}
	lowest := b.lowestOrder(leaving)
	isOrdinary := func(pod *corev1.Pod) bool { return b.rules.DrainRule(pod).Order == lowest && !eviction.Critical(pod) }
	isCritical := func(pod *corev1.Pod) bool { return b.rules.DrainRule(pod).Order == lowest && eviction.Critical(pod) }
	b.considerAll(filter(waiting, isOrdinary))
	// An ordinary pod may be waiting for a critical one: to follow it to another node, or to let it have a zone's room.
	if len(filter(leaving, isOrdinary)) == len(b.stranded) || b.yield != nil {
		b.considerAll(filter(waiting, isCritical))
	}
}

func (b *batcher) considerAll(pods []*corev1.Pod) {
	// A pod that tolerates every taint usually serves the others, so it goes last.
	ordinary := slices.DeleteFunc(slices.Clone(pods), eviction.ToleratesDrain)
	if len(ordinary) > 0 && !b.Hold.Route.AwaitsRefill() {
		pods = ordinary
	}
	for _, pod := range pods {
		b.consider(pod)
	}
}

// keepsOrder reports whether a node's pods wait for each other. On a node that is down or in an impaired zone they serve
// nobody, and may never be seen to stop.
func (f *Facts) keepsOrder(node *corev1.Node) bool {
	return snapshot.NodeReady(node) && f.Impaired[snapshot.Zone(node)] == ""
}

// lowestOrder returns the lowest order among some pods, of which there must be one.
func (t *trial) lowestOrder(pods []*corev1.Pod) policy.DrainOrder {
	lowest := t.rules.DrainRule(pods[0]).Order
	for _, pod := range pods[1:] {
		lowest = min(lowest, t.rules.DrainRule(pod).Order)
	}
	return lowest
}

// waitsForUnbound reports whether a pod's order puts it after a pod on its node that could run in any zone. That pod
// cannot also be made to wait for it.
func (t *trial) waitsForUnbound(pod *corev1.Pod) bool {
	node := t.Cluster.Node(pod.Spec.NodeName)
	if node == nil || !t.keepsOrder(node) {
		return false
	}
	order := t.rules.DrainRule(pod).Order
	return slices.ContainsFunc(t.Cluster.PodsOn(node.Name), func(other *corev1.Pod) bool {
		return t.rules.DrainRule(other).Order < order && !t.bound(other) && len(t.rules.Moving(node, []*corev1.Pod{other})) == 1
	})
}
