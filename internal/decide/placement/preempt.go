package placement

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"

	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// preempt looks for a node on which the pod fits once pods of lower priority are gone. Like the scheduler, it prefers
// the node whose most important victim matters least.
func (c *candidate) preempt() (best *node, victims []*corev1.Pod) {
	s, priority := c.sim, scheduling.PodPriority(c.pod)
	if policy := c.pod.Spec.PreemptionPolicy; policy != nil && *policy == corev1.PreemptNever {
		return nil, nil
	}
	if !s.cluster.HasPriorityBelow(priority) && !s.strangers.HasPriorityBelow(priority) {
		return nil, nil
	}
	for position := range s.ring.len() {
		n := s.nodeAt(position)
		if n.Node == nil || c.class.obstacle(n) != none || c.peerObstacle(n) != none && !c.hasPeerOn(n) {
			continue
		}
		found := c.victimsOn(n, priority)
		if len(found) == 0 || best != nil && scheduling.PodPriority(found[0]) >= scheduling.PodPriority(victims[0]) {
			continue
		}
		best, victims = n, found
		if lowest := scheduling.PodPriority(victims[0]); !s.cluster.HasPriorityBelow(lowest) {
			break // No other node can do better.
		}
	}
	return best, victims
}

// victimsOn returns the pods that must leave a node for this one, the most important first, or nil if that would not
// be enough. Like the scheduler, it removes all of lower priority and then puts back as many as it can.
func (c *candidate) victimsOn(n *node, priority int32) []*corev1.Pod {
	s := c.sim
	lower := slices.DeleteFunc(slices.Clone(s.load(n)), func(r *resident) bool { return scheduling.PodPriority(r.pod) >= priority })
	var freed snapshot.Resources
	for _, r := range lower {
		freed = freed.Plus(r.held, 1)
	}
	if len(lower) == 0 || c.lacking(n.free.Plus(freed, 1)) != none {
		return nil
	}
	defer s.Rollback(s.Checkpoint())
	fits := func() bool { return s.newCandidate(c.pod).obstacle(n) == none }
	for _, r := range lower {
		s.leave(r)
	}
	if !fits() {
		return nil
	}
	slices.SortFunc(lower, func(a, b *resident) int {
		return cmp.Or(cmp.Compare(scheduling.PodPriority(b.pod), scheduling.PodPriority(a.pod)), cmp.Compare(a.pod.Name, b.pod.Name))
	})
	var victims []*corev1.Pod
	for _, r := range lower {
		without := s.Checkpoint()
		s.attach(r)
		s.journal = append(s.journal, func() { s.detach(r) })
		if !fits() {
			s.Rollback(without)
			victims = append(victims, r.pod)
		}
	}
	return victims
}
