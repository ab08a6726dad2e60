package placement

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
		stride = size * 5 / 8
		for gcd(stride, size) != 1 {
			stride++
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
	// The scheduler would use a node that Only rules out before it preempted anything.
	if prefer.Only != nil {
		return verdict
	}
	if n, victims := c.preempt(); n != nil {
		verdict.Outcome, verdict.Node, verdict.Victims = Preempts, n.Name, victims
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
