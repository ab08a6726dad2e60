package health

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// oldNodesShowOutage reports whether an old node of the zone has stopped being Ready during the rollout, and none is Ready.
func (w *watcher) oldNodesShowOutage(zone string) bool {
	old := slices.DeleteFunc(w.nodesIn(zone), func(n *corev1.Node) bool { return w.isNew(n.Name) })
	failedSince := func(n *corev1.Node) bool { return snapshot.NodeReadinessChangedAt(n).After(w.Rollout.Opened) }
	return !slices.ContainsFunc(old, snapshot.NodeReady) && slices.ContainsFunc(old, failedSince)
}

// newNodesSuggestOutage reports whether no node in this node's zone is Ready, at least two of them are new, and another zone
// has a Ready new node with the same image. That node must be about as old as the youngest one here, or older, since a bad
// image may take time to stop a node.
func (w *watcher) newNodesSuggestOutage(node NewNode) bool {
	nodes := w.nodesIn(snapshot.Zone(node.Node))
	if slices.ContainsFunc(nodes, snapshot.NodeReady) {
		return false
	}
	lost := slices.DeleteFunc(nodes, func(n *corev1.Node) bool { return !w.isNew(n.Name) })
	if len(lost) < 2 {
		return false
	}
	youngest := slices.MaxFunc(lost, func(a, b *corev1.Node) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, other := range w.newNodes {
		oldEnough := other.CreationTimestamp.Sub(youngest.CreationTimestamp.Time) < reportingLag
		if oldEnough && other.Image == node.Image && snapshot.NodeReady(other.Node) {
			return true
		}
	}
	return false
}

// zoneIsComingBack reports whether a zone has Ready nodes, and all of them have only just become so.
func (w *watcher) zoneIsComingBack(zone string) bool {
	ready := slices.DeleteFunc(w.nodesIn(zone), func(n *corev1.Node) bool { return !snapshot.NodeReady(n) })
	return len(ready) > 0 && !slices.ContainsFunc(ready, func(n *corev1.Node) bool { return !w.hasJustChanged(n) })
}

// zoneMayExplain reports whether a new node that is down, or another in its zone, has changed its readiness so
// recently that an outage of the zone may be beginning or ending.
func (w *watcher) zoneMayExplain(node *corev1.Node) bool {
	others := slices.DeleteFunc(w.nodesIn(snapshot.Zone(node)), func(n *corev1.Node) bool { return n.Name == node.Name })
	if w.hasJustChanged(node) {
		return len(others) > 0
	}
	stayedUp := func(n *corev1.Node) bool {
		return snapshot.NodeReady(n) && snapshot.NodeReadinessChangedAt(n).Before(snapshot.NodeReadinessChangedAt(node)) && !w.hasJustChanged(n)
	}
	return slices.ContainsFunc(others, w.hasJustChanged) && !slices.ContainsFunc(others, stayedUp)
}

// nodesIn returns a zone's nodes, without the new ones that are neither Ready nor in service. Those may still be starting.
func (w *watcher) nodesIn(zone string) []*corev1.Node {
	nodes := slices.Collect(w.Cluster.NodesLabelled(corev1.LabelTopologyZone, zone))
	return slices.DeleteFunc(nodes, func(n *corev1.Node) bool {
		return w.isNew(n.Name) && !w.newNodes[n.Name].InService && !snapshot.NodeReady(n)
	})
}
