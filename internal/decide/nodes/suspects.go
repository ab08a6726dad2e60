package nodes

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/decide/health"
)

// maxSources bounds each list of sources in the ledger.
const maxSources = 20

// markSuspects steers pods away from the nodes that the rollout has launched, for as long as it is stopped because of them.
func (ad *admitter) markSuspects() {
	r := ad.rollout
	stopped := r.StoppedByNewNodes()
	for _, m := range ad.machines(r) {
		node := ad.Cluster.NodeByProviderID(m.ProviderID)
		if node == nil || !launchedSince(m, r) {
			continue
		}
		by := mark.SuspectedBy(node)
		lacksMark := stopped && by == "" && !r.Removes(m.key())
		hasStaleMark := !stopped && by == r.ID
		if lacksMark || hasStaleMark {
			ad.Marks = append(ad.Marks, Marking{Node: node.Name, Suspect: stopped})
		}
	}
}

// noteSuspectSources records what the nodes in trouble were launched from.
func (ad *admitter) noteSuspectSources(troubles []health.Trouble) {
	var nodes []*corev1.Node
	for _, t := range troubles {
		for _, name := range t.Nodes {
			nodes = append(nodes, ad.Cluster.Node(name))
		}
	}
	if len(nodes) > 0 {
		ad.rollout.Health.Suspects = ad.sourcesOf(nodes)
	}
}

// sourcesOf returns the distinct sources that some nodes were launched from, up to maxSources. It leaves out unknown ones.
func (f *Facts) sourcesOf(nodes []*corev1.Node) []pool.Source {
	var sources []pool.Source
	for _, node := range nodes {
		s := f.machineOf(node).Source
		known := s != pool.Source{}
		if known && !slices.Contains(sources, s) && len(sources) < maxSources {
			sources = append(sources, s)
		}
	}
	return sources
}
