package eviction

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/workload"
)

// Settling waits until workloads have back the pods that one drain took from them.
//
// It cannot just wait for full health: while other nodes drain, the next eviction follows each
// recovery at once. So when a workload has all its pods again, it notes those that are not ready,
// and waits for these alone. Losing that memory only makes it wait for a later set.
type Settling struct {
	workloads []workload.Owner
	awaited   map[types.UID][]types.UID
}

// NewSettling starts to wait for workloads whose pods have all left the node.
func NewSettling(workloads []workload.Owner) *Settling {
	return &Settling{workloads: slices.Clone(workloads), awaited: map[types.UID][]types.UID{}}
}

// Check returns a blocker for each workload that has not settled. pendingApproved says that a person has
// accepted that pods stay Pending. The pods in later are not waited for.
func (s *Settling) Check(r Rules, node string, pendingApproved bool, later map[types.UID]bool) []status.Blocker {
	back := func(pod *corev1.Pod) bool { return r.Available(pod) || later[pod.UID] }
	s.workloads = slices.DeleteFunc(s.workloads, func(w workload.Owner) bool { return s.settled(r, w, pendingApproved, back) })
	var blockers []status.Blocker
	for _, w := range s.workloads {
		blockers = append(blockers, r.Unhealthy(node, w, "the work on this node is not done"))
	}
	return blockers
}

func (s *Settling) settled(r Rules, w workload.Owner, pendingApproved bool, back func(*corev1.Pod) bool) bool {
	pods := slices.DeleteFunc(slices.Collect(r.Cluster.Owned(w.UID)), func(p *corev1.Pod) bool { return !live(p) })
	expected := r.Expected(w)
	if count(slices.Values(pods), back) >= expected || pendingApproved && slices.ContainsFunc(pods, Unschedulable) {
		return true
	}
	ready := map[types.UID]bool{}
	var unready []types.UID
	for _, pod := range pods {
		ready[pod.UID] = back(pod)
		if !ready[pod.UID] {
			unready = append(unready, pod.UID)
		}
	}
	awaited, noted := s.awaited[w.UID]
	vanished := slices.ContainsFunc(awaited, func(uid types.UID) bool {
		_, exists := ready[uid]
		return !exists
	})
	if !noted || vanished {
		delete(s.awaited, w.UID)
		if len(pods) >= Replicas(r.Cluster, w) {
			s.awaited[w.UID] = unready
		}
		return false
	}
	awaited = slices.DeleteFunc(awaited, func(uid types.UID) bool { return ready[uid] })
	s.awaited[w.UID] = awaited
	return len(awaited) <= r.Deficit(w)
}
