package eviction

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	scheduling "k8s.io/component-helpers/scheduling/corev1"

	"github.com/tidegate/tidegate/internal/api/workload"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// Backlog finds the owners with unschedulable pods that were created before a time. For each it returns how many pods have
// room: its size less those pods. A later pod is left out, as it may be a successor that a drain is waiting for.
func Backlog(c *snapshot.Cluster, before time.Time) map[types.UID]int {
	waiting := map[types.UID]int{}
	for _, pod := range c.Unscheduled() {
		owner := c.TopOwner(pod)
		if owner != nil && Unschedulable(pod) && !snapshot.DaemonPod(pod) && pod.CreationTimestamp.Time.Before(before) {
			waiting[owner.UID]++
		}
	}
	backlog := map[types.UID]int{}
	for _, uid := range slices.Sorted(maps.Keys(waiting))[:min(len(waiting), maxRecorded)] {
		size, _ := c.Replicas(uid)
		backlog[uid] = max(size, count(c.Owned(uid), live)) - waiting[uid]
	}
	return backlog
}

// Placeholder reports whether a pod only keeps room for others: its priority is negative, and nothing suggests that anyone
// relies on it. It has no claim, no PDB and no Service.
func Placeholder(c *snapshot.Cluster, pod *corev1.Pod) bool {
	return scheduling.PodPriority(pod) < 0 && len(c.Volumes(pod)) == 0 && len(c.PDBsFor(pod)) == 0 && !c.BehindService(pod)
}

// withoutRoom counts a workload's unschedulable pods that nobody waits for: its placeholders, or as many as its backlog had.
func (r Rules) withoutRoom(w workload.Owner) int {
	allowed := 0
	if placed, found := r.Rollout.Backlog[w.UID]; found {
		allowed = Replicas(r.Cluster, w) - placed
	}
	if r.onlyPlaceholders(w) {
		allowed = Replicas(r.Cluster, w)
	}
	if allowed <= 0 {
		return 0
	}
	return min(allowed, count(r.Cluster.Owned(w.UID), Unschedulable))
}

func (r Rules) onlyPlaceholders(w workload.Owner) bool {
	for pod := range r.Cluster.Owned(w.UID) {
		if !Placeholder(r.Cluster, pod) {
			return false
		}
	}
	return true
}
