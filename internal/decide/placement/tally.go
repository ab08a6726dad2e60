package placement

import (
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// tally counts some pods in each domain of a topology key. It is made when first needed and then kept up to date, so a
// workload is counted once however many of its pods move.
type tally struct {
	*topology
	// terms must all select a pod. There are none in a tally of the pods that hold an anti-affinity term.
	terms []snapshot.Term
	// domains is set for topology spread, which counts only some nodes and no terminating pod.
	domains *domains

	byDomain counter[domain]
	byNode   counter[*node]
	// levels has the number of domains at each count, for the minimum.
	levels counter[int]
}

// counter keeps no zeros.
type counter[K comparable] map[K]int

func (c counter[K]) add(key K, n int) {
	c[key] += n
	if c[key] == 0 {
		delete(c, key)
	}
}

type tallies struct {
	selecting  map[string]*tally
	bySelector snapshot.SelectorIndex[*tally]
	holding    map[string]*tally // by the term's ID
	domains    map[string]*domains
	surveyed   []*domains
	// honorTaints is set once any spread constraint has nodeTaintsPolicy: Honor.
	honorTaints bool
}

func newTallies() tallies {
	return tallies{
		selecting: map[string]*tally{}, bySelector: snapshot.NewSelectorIndex[*tally](),
		holding: map[string]*tally{}, domains: map[string]*domains{},
	}
}

func (s *Sim) newTally(key string) *tally {
	return &tally{topology: s.topology(key), byDomain: counter[domain]{}, byNode: counter[*node]{}, levels: counter[int]{}}
}

// selected returns the tally of the pods that all the terms select.
func (s *Sim) selected(key string, terms []snapshot.Term, within *domains) *tally {
	id := key
	for _, term := range terms {
		id += "&" + term.ID
	}
	if within != nil {
		id += "@" + within.id
	}
	if t := s.tallies.selecting[id]; t != nil {
		return t
	}
	t := s.newTally(key)
	t.terms, t.domains = terms, within
	s.tallies.selecting[id] = t
	lead := terms[0]
	s.tallies.bySelector.Add(t, lead.OnlyNamespace(), lead.Selector)
	for _, source := range s.sources() {
		namespaces := slices.Values(lead.Namespaces)
		if lead.NamespaceSelector != nil {
			namespaces = source.PodNamespaces()
		}
		for namespace := range namespaces {
			if s.cluster.Covers(lead, namespace) {
				s.fill(t, source.PodsMatching(namespace, lead.Selector))
			}
		}
	}
	return t
}

// sources are where the pods of the simulation are indexed.
func (s *Sim) sources() [2]*snapshot.Cluster { return [2]*snapshot.Cluster{s.cluster, s.strangers} }

// fill counts those of the pods that are now on a node. It loads no node, since a large workload touches many.
func (s *Sim) fill(t *tally, pods iter.Seq[*corev1.Pod]) {
	for pod := range pods {
		r, known := s.residents[nameOf(pod)]
		if !known && snapshot.Occupies(pod) {
			r = &resident{pod: pod, node: s.node(pod.Spec.NodeName), terminating: pod.DeletionTimestamp != nil}
		}
		if r != nil && r.pod == pod && r.node != nil {
			s.countIn(t, r, 1)
		}
	}
}

// count adds a resident to every tally that it belongs in, or with -1 takes it out.
func (s *Sim) count(r *resident, sign int) {
	for _, t := range s.tallies.bySelector.Matching(r.pod.Namespace, r.pod.Labels) {
		s.countIn(t, r, sign)
	}
	if len(s.tallies.holding) == 0 {
		return
	}
	var ids []string
	for _, term := range snapshot.AntiAffinity(r.pod) {
		id := snapshot.NewTerm(r.pod, term).ID
		if t := s.tallies.holding[id]; t != nil && !slices.Contains(ids, id) {
			s.countIn(t, r, sign)
		}
		ids = append(ids, id)
	}
}

func (s *Sim) countIn(t *tally, r *resident, sign int) {
	domain := t.domainOf(r.node)
	if domain == unlabelled || !s.cluster.SelectedByAll(t.terms, r.pod) {
		return
	}
	if t.domains != nil && (r.terminating || !t.domains.includes(r.node.Node)) {
		return
	}
	if before := t.byDomain[domain]; before > 0 {
		t.levels.add(before, -1)
	}
	t.byDomain.add(domain, sign)
	t.byNode.add(r.node, sign)
	if after := t.byDomain[domain]; after > 0 {
		t.levels.add(after, 1)
	}
}

// countNode is like count for a node and all on it. A change of taints can move it into or out of a spread's domains.
func (s *Sim) countNode(n *node, sign int) {
	if n.Node == nil {
		return
	}
	for _, d := range s.tallies.surveyed {
		d.count(n, sign)
	}
	if !s.tallies.honorTaints {
		return
	}
	for _, r := range s.load(n) {
		s.count(r, sign)
	}
}

// occupied reports whether the node's domain has any of the tally's pods.
func (t *tally) occupied(n *node) bool { return t.byDomain[t.domainOf(n)] > 0 }
