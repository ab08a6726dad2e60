package nodes

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/decide/health"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// bringsNodes reports whether a rollout puts new nodes in the place of its targets.
func bringsNodes(r *ledger.Rollout) bool {
	route := routeOf(r)
	return route.ReplacesFirst() || route.AwaitsRefill()
}

// judgesNodes reports whether a rollout leaves new or changed nodes in service, whose health it watches.
func judgesNodes(r *ledger.Rollout) bool { return bringsNodes(r) || routeOf(r).ReturnsNode() }

// newNodes returns the nodes that run what a rollout brings in: those that it has maintained, or those that its pools have
// launched since it opened and, if it replaces drifted nodes, those that were up to date already. In a move they are all the destination's.
func (f *Facts) newNodes(r *ledger.Rollout) []*corev1.Node {
	if routeOf(r).ReturnsNode() {
		return f.maintainedNodes(r)
	}
	replacements := map[ledger.Machine]bool{}
	for _, h := range r.Holds {
		for _, m := range h.Replacements() {
			replacements[m] = true
		}
	}
	var nodes []*corev1.Node
	for _, m := range f.launchPoolMachines(r) {
		upToDate := r.ChangesPool() || r.Spec.Select == spec.SelectDrifted && m.Drift == ""
		newAndStaying := (upToDate || launchedSince(m, r)) && !r.Removes(m.key())
		isNew := replacements[m.key()] || newAndStaying
		if node := f.Cluster.NodeByProviderID(m.ProviderID); node != nil && isNew {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// launchedSince reports whether a machine was launched after the rollout opened. Pools give that time in whole seconds.
func launchedSince(m machine, r *ledger.Rollout) bool {
	return !m.Created.Before(r.Opened.Truncate(time.Second))
}

// nodesToWatch returns the new nodes whose failures would have no other explanation, and notes which have been usable.
func (ad *admitter) nodesToWatch() []health.NewNode {
	r := ad.rollout
	holds := map[ledger.Machine]*ledger.Hold{}
	for _, h := range ad.Ledger.Holds {
		for _, m := range h.Replacements() {
			holds[m] = h
		}
	}
	var watched []health.NewNode
	for _, node := range ad.newNodes(r) {
		m := ad.machineOf(node)
		var h *ledger.Hold
		if m.state != nil {
			h = holds[m.key()]
		}
		cordonedAndDown := node.Spec.Unschedulable && !snapshot.NodeReady(node)
		leaving := m.Phase == pool.Off || node.DeletionTimestamp != nil || cordonedAndDown
		rejected := h != nil && h.RejectsReplacement()
		if leaving || rejected || ad.Closed(snapshot.Zone(node)) != nil {
			continue
		}
		entry := ledger.NodeEntry(node.UID)
		inUse := launchedSince(m, r) || routeOf(r).ReturnsNode()
		if h != nil {
			// Until the drain begins, a replacement that fails is given up and launched again.
			inUse = !h.AwaitsDrain()
		}
		if inUse && !r.Health.Nodes.Has(entry) && ad.Unusable(node) == "" {
			r.Health.Nodes = r.Health.Nodes.With(entry)
		}
		watched = append(watched, health.NewNode{Node: node, InService: r.Health.Nodes.Has(entry), Image: m.Source.Image})
	}
	return watched
}
