package nodes

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/placement"
)

// trapped reports whether a pod that is down can leave only if its successor starts first.
func (b *batcher) trapped(pod *corev1.Pod) bool {
	if !b.rules.Revivable(pod) {
		return false
	}
	pdb := b.rules.PDB(pod)
	return pdb != nil && b.room(pdb) <= b.drawn[pdb]
}

// revive starts the successor of a pod that is down, if that has a place, and returns what the pod waits for. Such a pod
// serves nobody, so it waits for no turn.
func (b *batcher) revive(pod *corev1.Pod) status.Blocker {
	w, _ := eviction.WorkloadOf(b.Cluster, pod)
	words, refused := b.Refused[pod.UID]
	switch {
	case words != "":
		return b.rules.NotTakenOut(b.Node.Name, w, pod, words)
	case refused: // The pod has just changed, perhaps by our own patch.
	default:
		if b.pending < 0 {
			b.pending = b.placePending()
		}
		b.sim.Close(pod.Spec.NodeName)
		if verdict := b.move(pod, placement.Preference{}); verdict.Outcome == placement.Nowhere {
			nowhere := b.nowhere(b.Node.Name, []stranded{{pod, verdict}})
			nowhere.Wait, nowhere.Consent = true, ""
			nowhere.Remedies = slices.DeleteFunc(nowhere.Remedies, func(r status.Remedy) bool { return r.Signal == status.SignalApprove })
			return nowhere
		}
		b.TakeOut = append(b.TakeOut, TakeOut{pod, w})
	}
	return b.rules.AwaitsSuccessor(b.Node.Name, w, pod)
}

// revivePeers starts successors for broken pods on other nodes, if a pod that waits here shares their PDB or workload. Those
// nodes may never get a slot while this one is stuck, or may not be the rollout's to drain at all.
func (b *batcher) revivePeers(waiting []*corev1.Pod) {
	if b.Rollout.Health.BadNodes == "" && !b.Rollout.BlamesNewNodes() {
		return
	}
	seen := map[*corev1.Pod]bool{}
	for _, pod := range waiting {
		w, ok := eviction.WorkloadOf(b.Cluster, pod)
		if !ok || b.going[pod.UID] || b.rules.Obstacle(b.Node.Name, pod) != nil {
			continue
		}
		peers := b.Cluster.PodsOwnedBy(w.UID)
		if pdb := b.rules.PDB(pod); pdb != nil {
			peers = b.Cluster.PodsUnder(pdb)
		}
		for _, peer := range peers {
			if !seen[peer] && b.mayRevivePeer(peer) {
				b.revive(peer)
			}
			seen[peer] = true
		}
	}
}

func (b *batcher) mayRevivePeer(pod *corev1.Pod) bool {
	if !b.rules.Revivable(pod) || b.rules.Obstacle(pod.Spec.NodeName, pod) != nil {
		return false
	}
	if _, drained := mark.Held(b.Cluster.Node(pod.Spec.NodeName)); drained {
		return false // That node's own drain sees to it.
	}
	// A successor may land on a suspect node and fail in turn, so a workload is at most doubled.
	w, _ := eviction.WorkloadOf(b.Cluster, pod)
	outgoing := len(slices.Collect(b.Cluster.OutgoingOf(w.UID))) + len(filter(b.TakeOut, func(t TakeOut) bool { return t.Deployment.UID == w.UID }))
	return outgoing < eviction.Replicas(b.Cluster, w)
}

// PeerNodes returns the nodes, other than this one, on which the batch takes pods out.
func (b Batch) PeerNodes(own string) []string {
	var names []string
	for _, out := range b.TakeOut {
		if name := out.Pod.Spec.NodeName; name != own && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
