package eviction

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/workload"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// maxRecorded bounds each list of workloads in the ledger. A deficit past it is waited for, which errs on the safe side.
const maxRecorded = 500

// Deficits returns how many ready pods each unhealthy workload lacks, for the ledger.
func Deficits(c *snapshot.Cluster) map[types.UID]int {
	deficits := map[types.UID]int{}
	placed := func(pod *corev1.Pod) bool { return c.Node(pod.Spec.NodeName) != nil }
	for uid := range workloads(c) {
		if lack := lacking(c, uid); lack > 0 && count(c.Owned(uid), placed) > 0 {
			deficits[uid] = lack
		}
	}
	// Sorted, so that the same cluster always keeps the same ones.
	for _, uid := range slices.Sorted(maps.Keys(deficits))[min(len(deficits), maxRecorded):] {
		delete(deficits, uid)
	}
	return deficits
}

// Replicated returns the owners that have several pods and no size to read. The ledger remembers them, because while
// one of two pods is being replaced, the other looks like a lone replica.
func Replicated(c *snapshot.Cluster) []types.UID {
	var owners []types.UID
	for _, w := range CustomWorkloads(c) {
		if _, sized := c.Replicas(w.UID); !sized && w.Counted > 1 {
			owners = append(owners, w.UID)
		}
	}
	slices.Sort(owners)
	return owners[:min(len(owners), maxRecorded)]
}

// Recovered lowers each deficit to what its workload lacks now. A deficit that was kept after the workload
// had recovered would let a drain take that many more pods at once. The pods of a backlog are left out, because they come
// and go with each replacement.
func Recovered(c *snapshot.Cluster, deficits, backlog map[types.UID]int) map[types.UID]int {
	left := map[types.UID]int{}
	for uid, was := range deficits {
		lack := lacking(c, uid)
		if _, found := backlog[uid]; found {
			lack -= count(c.Owned(uid), Unschedulable)
		}
		if lack = min(was, lack); lack > 0 {
			left[uid] = lack
		}
	}
	if maps.Equal(left, deficits) {
		return deficits // Nil must stay nil, or the ledger would seem to have changed.
	}
	return left
}

// lacking returns an owner's size less its ready pods.
func lacking(c *snapshot.Cluster, owner types.UID) int {
	size, found := c.Replicas(owner)
	if !found {
		size = count(c.Owned(owner), live)
	}
	return size - count(c.Owned(owner), Serves)
}

// Deficit returns how many ready pods a workload may lack: those that it has lacked since the rollout began, and those
// that may stay Pending.
func (r Rules) Deficit(w workload.Owner) int { return r.recordedDeficit(w) + r.withoutRoom(w) }

func (r Rules) recordedDeficit(w workload.Owner) int {
	deficit := 0
	for _, uid := range r.ledgerKeys(w) {
		deficit += r.Rollout.Deficits[uid]
	}
	return deficit
}

// Expected returns how many available pods the rollout expects of a workload.
func (r Rules) Expected(w workload.Owner) int {
	if r.Excused(w) {
		return 0
	}
	return Replicas(r.Cluster, w) - r.Deficit(w)
}

// Excused reports whether a person has told the rollout to stop waiting for a workload.
func (r Rules) Excused(w workload.Owner) bool {
	return slices.ContainsFunc(r.ledgerKeys(w), func(uid types.UID) bool { return r.Rollout.Approved(excuse(uid)) })
}

func excuse(owner types.UID) string { return "unhealthy:" + string(owner) }

// ledgerKeys returns the UIDs under which the ledger may know a workload. Format 1 names a Deployment's ReplicaSets.
func (r Rules) ledgerKeys(w workload.Owner) []types.UID {
	keys := []types.UID{w.UID}
	for set := range r.Cluster.ReplicaSetsOf(w.UID) {
		keys = append(keys, set.UID)
	}
	return keys
}
