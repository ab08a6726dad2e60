package nodes

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// lookPastBlockers lists what a blocked node would meet once a person has unblocked it, so that they can mend it all at once.
func (b *builder) lookPastBlockers(blocked *assessment) {
	before, added := b.sim.Checkpoint(), maps.Clone(b.added)
	defer func() {
		b.sim.Rollback(before)
		b.added = added
	}()
	node := blocked.node
	a := &assessment{node: node, machine: blocked.machine, route: blocked.route}
	a.pods = slices.DeleteFunc(slices.Clone(blocked.pods), func(pod *corev1.Pod) bool { return b.leavesWithoutEviction(node, pod) })
	for _, pod := range a.pods {
		for _, later := range b.rules.LaterObstacles(node.Name, pod) {
			if cause := startConsent(&later); !b.seen[cause] {
				b.seen[cause] = true
				b.block(&later)
			}
		}
	}
	// While its pool or zone is contested, nothing can be said of the node's replacement.
	if state := a.machine.state; state == nil || b.Contested(b.rollout, state.Ref, snapshot.Zone(node)) == nil {
		b.judgeRoom(a, nil)
	}
	for i := range a.blockers {
		b.block(&a.blockers[i])
	}
	b.noteDrain(a)
}

// leavesWithoutEviction reports whether a blocked pod will be gone by the time its node is unblocked: it has finished,
// or a person has changed the template that pins it there.
func (b *builder) leavesWithoutEviction(node *corev1.Node, pod *corev1.Pod) bool {
	obstacle := b.rules.Obstacle(node.Name, pod)
	return obstacle != nil && (b.rules.EndsByItself(node, pod, obstacle) || eviction.Pinned(b.Cluster, pod))
}
