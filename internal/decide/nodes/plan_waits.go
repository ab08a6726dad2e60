package nodes

import (
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// noteWaits lists the pauses that a node would meet once its drain has begun.
func (b *builder) noteWaits(a *assessment) {
	if !snapshot.NodeReady(a.node) {
		b.block(b.unreachable(a))
		for _, pod := range filter(a.pods, b.needsPlace) {
			b.revived[pod.UID] = !eviction.Serves(pod)
		}
	}
	if a.machine.Phase == pool.Off && a.route.Terminates() {
		return // Its pods are not evicted.
	}
	for _, pod := range a.pods {
		if b.getsBySuccessor(pod) {
			continue
		}
		b.noteWaitForPDB(a.node.Name, pod)
		b.noteWaitForSibling(a.node.Name, pod)
	}
}

// getsBySuccessor reports whether a successor beside the pod will satisfy its PDB and its workload. One that is short
// of pods already is unlikely to get another.
func (b *builder) getsBySuccessor(pod *corev1.Pod) bool {
	w, _ := eviction.WorkloadOf(b.Cluster, pod)
	return mark.IsOutgoing(pod) || b.rules.StartsFirst(pod) && b.rules.Deficit(w) == 0
}

// unreachable returns the wait for pods whose end no kubelet will confirm, or nil. An evacuation ends no machine, so
// it does not wait for them.
func (b *builder) unreachable(a *assessment) *status.Blocker {
	silent := slices.ContainsFunc(a.node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
	})
	if !silent || len(a.pods) == 0 || a.machine.Phase == pool.Off || a.route.UnderFence() {
		return nil
	}
	wait := b.rules.Lingering(a.node, a.pods[0])
	for _, pod := range a.pods[1:min(len(a.pods), 5)] {
		wait.Objects = append(wait.Objects, eviction.PodObject(pod))
	}
	return &wait
}

// noteWaitForPDB lists, once, a PDB that has no room and will get none from the rollout.
func (b *builder) noteWaitForPDB(node string, pod *corev1.Pod) {
	pdb := b.rules.PDB(pod)
	if pdb == nil || b.seen[eviction.PDBObject(pdb)] || b.rules.Handover(pod) || b.willHaveRoom(pdb, pod) {
		return
	}
	b.seen[eviction.PDBObject(pdb)] = true
	b.block(new(b.rules.NoRoom(node, pod, pdb)))
}

// willHaveRoom reports whether a PDB allows a pod's eviction, now or once the pods of dead nodes run elsewhere.
func (b *builder) willHaveRoom(pdb *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
	if eviction.Room(pdb) > 0 {
		return true
	}
	revived := b.revivedAmong(slices.Values(b.Cluster.PodsUnder(pdb)), pod)
	return revived > 0 && int(pdb.Status.CurrentHealthy)+revived > int(pdb.Status.DesiredHealthy)
}

// noteWaitForSibling lists a workload whose last ready pod stays, unless its PDB already says so.
func (b *builder) noteWaitForSibling(node string, pod *corev1.Pod) {
	w, ok := eviction.WorkloadOf(b.Cluster, pod)
	if !ok || !b.rules.LastAvailable(w, pod) || b.rules.Lone(w) || b.revivedAmong(b.Cluster.Owned(w.UID), pod) > 0 {
		return
	}
	if pdb := b.rules.PDB(pod); pdb == nil || eviction.Room(pdb) > 0 {
		b.block(new(b.rules.Unhealthy(node, w, "its last ready pod, "+pod.Name+", stays until another is")))
	}
}

// revivedAmong counts the pods, other than one, whose successors will be ready although they are not.
func (b *builder) revivedAmong(pods iter.Seq[*corev1.Pod], except *corev1.Pod) int {
	count := 0
	for pod := range pods {
		if pod.UID != except.UID && b.revived[pod.UID] {
			count++
		}
	}
	return count
}
