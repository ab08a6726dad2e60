package nodes

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/workload"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/placement"
)

// RoomForHeldBack looks at the workloads' pods that are unschedulable and have a hard topology spread. It returns a
// node on which one of them would now fit, and that is no target, or nil if there is none.
func (f *Facts) RoomForHeldBack(r *ledger.Rollout, workloads []workload.Owner) *corev1.Node {
	t := f.newTrial(r)
	noTarget := placement.Preference{Only: func(node *corev1.Node) bool { return !mark.Targeted(node) && !f.IsTarget(r, node) }}
	for _, w := range workloads {
		for pod := range f.Cluster.Owned(w.UID) {
			if !eviction.Unschedulable(pod) || !hasHardSpread(pod) {
				continue
			}
			if verdict := t.sim.Place(pod, noTarget); verdict.Outcome == placement.Fits {
				return f.Cluster.Node(verdict.Node)
			}
		}
	}
	return nil
}
