package nodes

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/decide/budget"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// poolZone is one zone of one pool.
type poolZone struct {
	pool pool.Ref
	zone string
}

// zoneSizes counts machines, by pool and then by zone.
type zoneSizes map[pool.Ref]map[string]int

// lastingSizes counts the machines that a rollout's pools will have once the holds in flight are done.
func (f *Facts) lastingSizes(r *ledger.Rollout) zoneSizes {
	sizes := zoneSizes{}
	for _, ref := range r.Pools {
		sizes[ref] = map[string]int{}
		for _, zone := range f.Pools[ref].Zones {
			sizes[ref][zone] = 0
		}
	}
	for _, m := range f.lastingMachines(r) {
		sizes[m.state.Ref][m.Zone]++
	}
	// A pool fills its emptiest zone first.
	for _, ref := range r.Pools {
		state, zones := f.Pools[ref], sizes[ref]
		for i := 0; i < state.Unfilled && len(state.Zones) > 0; i++ {
			emptiest := slices.MinFunc(state.Zones, func(a, b string) int { return cmp.Compare(zones[a], zones[b]) })
			zones[emptiest]++
		}
	}
	return sizes
}

// balance says what taking a node from one zone of one pool does to the evenness of zones.
type balance struct {
	// behind is how many machines the zone has fewer than its pool's fullest.
	behind int
	// excess is how many more it has than an even pool would allow.
	excess int
	// overall is the size of the zone over all the pools.
	overall int
}

func (s zoneSizes) balance(at poolZone) balance {
	size := s[at.pool][at.zone]
	var b balance
	for _, other := range s[at.pool] {
		b.behind, b.excess = max(b.behind, other-size), max(b.excess, size-other-1)
	}
	for _, zones := range s {
		b.overall += zones[at.zone]
	}
	return b
}

// compare puts first what keeps each pool even, and then what keeps the pools even together.
func (b balance) compare(o balance) int {
	return cmp.Or(cmp.Compare(b.behind, o.behind), cmp.Compare(o.excess, b.excess), cmp.Compare(o.overall, b.overall))
}

// cheapest chooses n nodes to remove: each time from a pool's fullest zone, the one that is cheapest
// to empty and whose pods can move. If too few can, the rest are chosen regardless, and will pause.
func (f *Facts) cheapest(r *ledger.Rollout, nodes []*corev1.Node, n int) []*corev1.Node {
	if n <= 0 {
		return nil
	}
	// A check that fails for now is no reason to choose differently.
	passing := *f
	passing.Failing = nil
	t := passing.newTrial(r)
	if len(r.Holds) > 0 {
		t.playOthers(nil, true)
	}

	sizes := f.lastingSizes(r)
	queues := map[poolZone][]*corev1.Node{}
	for _, node := range t.byCost(nodes) {
		m := f.machineOf(node)
		at := poolZone{m.state.Ref, cmp.Or(m.Zone, snapshot.Zone(node))}
		queues[at] = append(queues[at], node)
	}

	var chosen []*corev1.Node
	pick := func(accept func(*corev1.Node) bool) {
		passed := map[poolZone][]*corev1.Node{}
		for len(chosen) < n && len(queues) > 0 {
			at := slices.MinFunc(slices.Collect(maps.Keys(queues)), func(a, b poolZone) int {
				if order := sizes.balance(a).compare(sizes.balance(b)); order != 0 {
					return order
				}
				return cmp.Or(t.cost(queues[a][0]).compare(t.cost(queues[b][0])), cmp.Compare(a.zone, b.zone), cmp.Compare(a.pool, b.pool))
			})
			node := queues[at][0]
			queues[at] = queues[at][1:]
			if len(queues[at]) == 0 {
				delete(queues, at)
			}
			if accept(node) {
				chosen = append(chosen, node)
				sizes[at.pool][at.zone]--
			} else {
				passed[at] = append(passed[at], node)
			}
		}
		queues = passed
	}
	pick(func(node *corev1.Node) bool { return !t.hasJobs(node) && len(t.play(node).blockers) == 0 })
	pick(func(node *corev1.Node) bool { return len(t.play(node).blockers) == 0 })
	pick(func(*corev1.Node) bool { return true })
	return chosen
}

// cost orders nodes by how much their removal disturbs.
type cost struct {
	healthy, pods, current int
	cpu                    int64
}

func (c cost) compare(o cost) int {
	return cmp.Or(cmp.Compare(c.healthy, o.healthy), cmp.Compare(c.pods, o.pods), cmp.Compare(c.cpu, o.cpu), cmp.Compare(c.current, o.current))
}

func (t *trial) cost(node *corev1.Node) cost {
	m := t.machineOf(node)
	c := cost{pods: len(t.rules.Moving(node, t.Cluster.PodsOn(node.Name))), cpu: t.Cluster.Requested(node.Name).MilliCPU}
	if budget.Trouble(node, m.Phase) == "" {
		c.healthy = 1
	}
	if m.Drift == "" {
		c.current = 1
	}
	return c
}

func (t *trial) byCost(nodes []*corev1.Node) []*corev1.Node {
	costs := make(map[*corev1.Node]cost, len(nodes))
	for _, node := range nodes {
		costs[node] = t.cost(node)
	}
	return slices.SortedStableFunc(slices.Values(nodes), func(a, b *corev1.Node) int { return costs[a].compare(costs[b]) })
}
