package placement

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"

	"github.com/tidegate/tidegate/internal/snapshot"
)

const (
	// sample is how many avoided nodes may fit before the search settles for one. The scheduler also stops looking:
	// at 500 nodes that fit, in a cluster of 5,000.
	sample = 500
	// inOrder is the largest cluster whose nodes are tried by name.
	inOrder = 100
)

// ring is the order in which nodes are tried: the cluster's, then those added. Each search starts where the last one
// ended, which shares pods out and does not go over full nodes again.
type ring struct {
	size, stride int
	visited      []*node // the first of the cluster's nodes
	added        []*node
	next         int
}

// newRing scatters a large cluster's nodes. Names tend to sort by zone and pool, which would make long runs of misses.
func newRing(size int) ring {
	stride := 1
	if size > inOrder {
		for stride = size * 5 / 8; gcd(stride, size) != 1; stride++ {
		}
	}
	return ring{size: size, stride: stride}
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

func (r *ring) len() int { return r.size + len(r.added) }

// nodeAt returns the node at a position of the ring, which may be a removed one.
func (s *Sim) nodeAt(position int) *node {
	r := &s.ring
	if position >= r.size {
		return r.added[position-r.size]
	}
	for len(r.visited) <= position {
		r.visited = append(r.visited, s.original(s.cluster.NodeAt(len(r.visited)*r.stride%r.size)))
	}
	return r.visited[position]
}

func (c *candidate) judge(prefer Preference) Verdict {
	var obstacles census
	n := c.search(prefer, &obstacles)
	if n != nil && c.unknown == nil {
		return Verdict{Outcome: Fits, Node: n.Name}
	}
	if c.unknown != nil {
		verdict := *c.unknown
		if n != nil {
			verdict.Node = n.Name
		}
		return verdict
	}
	verdict := c.explain(&obstacles)
	if c.mayPreempt(prefer) {
		return *unknown("spec.priorityClassName", "%s; it may get in by preempting pods of lower priority", verdict.Message)
	}
	return verdict
}

// search returns a node that fits. If there is none, it has counted what stands in the way on each.
func (c *candidate) search(prefer Preference, obstacles *census) *node {
	s := c.sim
	for _, name := range prefer.First {
		if n := s.node(name); n != nil && prefer.allows(n) && c.obstacle(n) == none {
			return n
		}
	}
	size, lastResort, avoided := s.ring.len(), -1, 0
	for i, position := 0, s.ring.next; i < size && avoided < sample; i, position = i+1, position+1 {
		if position >= size {
			position = 0
		}
		n := s.nodeAt(position)
		if n.Node == nil || !prefer.allows(n) {
			continue
		}
		// Once there is a last resort the obstacles will not be reported, and another avoided node is of no use.
		if lastResort >= 0 && prefer.Avoid(n.Node) {
			if c.lacking(n.free) == none {
				avoided++
			}
			continue
		}
		switch o := c.obstacle(n); {
		case o != none:
			obstacles.add(o, n, position)
		case lastResort < 0 && prefer.Avoid != nil && prefer.Avoid(n.Node):
			lastResort = position
		default:
			return s.choose(position)
		}
	}
	if lastResort >= 0 {
		return s.choose(lastResort)
	}
	return nil
}

func (s *Sim) choose(position int) *node {
	previous := s.ring.next
	s.ring.next = position + 1
	s.journal = append(s.journal, func() { s.ring.next = previous })
	return s.nodeAt(position)
}

func (p *Preference) allows(n *node) bool { return p.Only == nil || p.Only(n.Node) }

// mayPreempt reports whether the pod would fit on some node without the pods of lower priority there.
func (c *candidate) mayPreempt(prefer Preference) bool {
	s, priority := c.sim, scheduling.PodPriority(c.pod)
	if policy := c.pod.Spec.PreemptionPolicy; policy != nil && *policy == corev1.PreemptNever {
		return false
	}
	if !s.cluster.HasPriorityBelow(priority) && !s.strangers.HasPriorityBelow(priority) {
		return false
	}
	for position := range s.ring.len() {
		n := s.nodeAt(position)
		if n.Node == nil || c.class.obstacle(n) != none || !prefer.allows(n) {
			continue
		}
		if c.peerObstacle(n) != none && !c.hasPeerOn(n) {
			continue
		}
		if c.fitsWithout(n, priority) {
			return true
		}
	}
	return false
}

func (c *candidate) fitsWithout(n *node, priority int32) bool {
	s := c.sim
	victims := slices.DeleteFunc(slices.Clone(s.load(n)), func(r *resident) bool { return scheduling.PodPriority(r.pod) >= priority })
	var freed snapshot.Resources
	for _, r := range victims {
		freed = freed.Plus(r.held, 1)
	}
	if len(victims) == 0 || c.lacking(n.free.Plus(freed, 1)) != none {
		return false
	}
	defer s.Rollback(s.Checkpoint())
	for _, r := range victims {
		s.leave(r)
	}
	return s.newCandidate(c.pod).obstacle(n) == none
}
