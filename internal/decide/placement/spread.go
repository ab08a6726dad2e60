package placement

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// glance is how many nodes to look at for an empty domain before counting all the domains instead.
const glance = 64

// spread is one hard topology spread constraint.
type spread struct {
	index int // in the pod's spec
	tally *tally
	// most is the largest count that a domain may have and still take the pod.
	most int
	// tooFewDomains reports that minDomains made most lower than it would be.
	tooFewDomains bool
}

// domains is the nodes that a spread constraint takes into account.
type domains struct {
	id                         string
	key                        string
	keys                       []string // of all the pod's hard constraints: a node needs every one
	rules                      *nodeRules
	honorAffinity, honorTaints bool
	// nodes counts them in each domain. It is nil until it is needed, as it takes a look at every node.
	nodes counter[string]
}

func (c *candidate) prepareSpread() {
	constraints := c.pod.Spec.TopologySpreadConstraints
	var keys []string
	for _, constraint := range constraints {
		if constraint.WhenUnsatisfiable == corev1.DoNotSchedule {
			keys = append(keys, constraint.TopologyKey)
		}
	}
	for i, constraint := range constraints {
		if constraint.WhenUnsatisfiable != corev1.DoNotSchedule {
			continue
		}
		term := snapshot.NewTerm(c.pod, corev1.PodAffinityTerm{
			TopologyKey: constraint.TopologyKey, LabelSelector: constraint.LabelSelector, MatchLabelKeys: constraint.MatchLabelKeys,
		})
		sp := spread{index: i, most: int(constraint.MaxSkew)}
		if term.Selector.Matches(labels.Set(c.pod.Labels)) {
			sp.most--
		}
		if term.Selector.Empty() {
			// The scheduler counts no pod for an empty selector.
			term = snapshot.NewTerm(c.pod, corev1.PodAffinityTerm{TopologyKey: constraint.TopologyKey})
		}
		sp.tally = c.sim.selected(term.TopologyKey, []snapshot.Term{term}, c.domainsOf(constraint, keys))
		if occupied := len(sp.tally.byDomain); occupied > 0 && !c.sim.hasEmptyDomain(sp.tally) {
			sp.tooFewDomains = occupied < int(ptr.Deref(constraint.MinDomains, 1))
			if !sp.tooFewDomains {
				sp.most += slices.Min(slices.Collect(maps.Keys(sp.tally.levels)))
			}
		}
		c.spreads = append(c.spreads, sp)
	}
}

func (c *candidate) domainsOf(constraint corev1.TopologySpreadConstraint, keys []string) *domains {
	d := domains{
		id: constraint.TopologyKey + "|" + strings.Join(keys, ","), key: constraint.TopologyKey, keys: keys,
		honorAffinity: ptr.Deref(constraint.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor,
		honorTaints:   ptr.Deref(constraint.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyHonor,
		rules:         c.class.nodeRules,
	}
	if d.honorAffinity {
		d.id += "|a" + c.class.selectionID
	}
	if d.honorTaints {
		d.id += "|t" + c.class.tolerationID
		c.sim.tallies.honorTaints = true
	}
	known := c.sim.tallies.domains
	if known[d.id] == nil {
		known[d.id] = new(d)
	}
	return known[d.id]
}

func (d *domains) includes(node *corev1.Node) bool {
	for _, key := range d.keys {
		if _, labelled := node.Labels[key]; !labelled {
			return false
		}
	}
	return (!d.honorAffinity || d.rules.selection(node) == none) && (!d.honorTaints || d.rules.toleration(node) == none)
}

func (d *domains) count(n *node, sign int) {
	if n.Node != nil && d.includes(n.Node) {
		d.nodes.add(n.Labels[d.key], sign)
	}
}

// hasEmptyDomain reports whether some domain has none of the tally's pods.
func (s *Sim) hasEmptyDomain(t *tally) bool {
	d := t.domains
	if d.nodes == nil {
		if found, sure := s.glanceForEmptyDomain(t); sure {
			return found
		}
		d.nodes = counter[string]{}
		s.tallies.surveyed = append(s.tallies.surveyed, d)
		for position := range s.ring.len() {
			d.count(s.nodeAt(position), 1)
		}
	}
	return len(d.nodes) > len(t.byDomain)
}

// glanceForEmptyDomain settles the usual cases at a cost that does not grow with the cluster: a few zones that all have
// pods, or many hosts of which most have none.
func (s *Sim) glanceForEmptyDomain(t *tally) (found, sure bool) {
	looks := len(s.ring.added)
	if looks > glance {
		return false, false
	}
	empty := func(n *node) bool { return n != nil && n.Node != nil && !t.occupied(n) && t.domains.includes(n.Node) }
	for value := range s.cluster.NodeLabelValues(t.key) {
		looks++
		if looks > glance {
			return false, false
		}
		if t.byDomain[t.numbers[value]] > 0 {
			continue
		}
		for obj := range s.cluster.NodesLabelled(t.key, value) {
			if empty(s.original(obj)) {
				return true, true
			}
			looks++
			if looks > glance {
				return false, false
			}
		}
	}
	return slices.ContainsFunc(s.ring.added, empty), true
}

func (c *candidate) spreadObstacle(n *node) obstacle {
	for i, sp := range c.spreads {
		domain := sp.tally.domainOf(n)
		if domain == unlabelled {
			return noDomain.at(i)
		}
		if sp.tally.byDomain[domain] > sp.most {
			return skewed.at(i)
		}
	}
	return none
}
