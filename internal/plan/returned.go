package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/tidegate/tidegate/internal/evict"
)

// Last decides about the pods that tolerate the drain and have come to the node since it began.
// Their successors may land there again, so those under a PDB are evicted all at once or not at all,
// just before the termination. The others end with the node.
func (f *Facts) Last(d Drain, returned []*corev1.Pod) Batch {
	b := &batcher{trial: f.newTrial(d.Rollout), Drain: d, drawn: map[*policyv1.PodDisruptionBudget]int{}}
	returned = slices.DeleteFunc(slices.Clone(returned), func(pod *corev1.Pod) bool { return d.Evicted[pod.UID] })
	under := map[*policyv1.PodDisruptionBudget]int{}
	for _, pod := range returned {
		under[b.rules.PDB(pod)]++
	}
	for _, pod := range returned {
		pdb := b.rules.PDB(pod)
		blocker := b.rules.Obstacle(d.Node.Name, pod)
		switch {
		case blocker != nil || pdb == nil:
		case under[pdb] > max(1, b.rules.Capacity(pdb), evict.Room(pdb)):
			blocker = new(b.rules.TooManyReturned(d.Node.Name, pod, pdb, under[pdb]))
		default:
			blocker = b.noRoom(pod)
			b.drawn[pdb]++
			b.Evict = append(b.Evict, pod)
		}
		if blocker != nil {
			b.Blockers = append(b.Blockers, *blocker)
		}
	}
	if len(b.Blockers) > 0 {
		b.Evict = nil
	}
	return b.Batch
}
