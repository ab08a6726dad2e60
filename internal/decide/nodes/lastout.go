package nodes

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/workload"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/placement"
)

// Hard topology spread counts a cordoned node as a domain. As that node empties, the skew grows, until its last pods fit
// nowhere. They leave last, stay Pending while the node is terminated, and are scheduled once it has gone.

func hasHardSpread(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.DoNotSchedule
	})
}

// fitOnceRemoved reports whether only spread strands these pods, and they all fit once their node has gone. If so, the
// node stays removed from the trial, and the pods stay placed.
func (t *trial) fitOnceRemoved(node string, left []stranded) bool {
	if len(left) == 0 || slices.ContainsFunc(left, func(s stranded) bool { return !s.verdict.SpreadOnly }) {
		return false
	}
	before := t.sim.Checkpoint()
	t.removeWithEmptied(node)
	fit := len(t.moveAll(podsOf(left), placement.Preference{}, nil)) == 0
	if !fit {
		t.sim.Rollback(before)
	}
	return fit
}

// removeWithEmptied removes a node from the trial, and with it the others that are drained and about to be terminated.
func (t *trial) removeWithEmptied(node string) {
	t.sim.RemoveNode(node)
	for r, h := range t.reliableHolds {
		held := t.Held(h)
		underWay := h.State == ledger.Committed || h.Draining() && r.Moving()
		if held == nil || !h.Route.Terminates() || !underWay {
			continue
		}
		if !slices.ContainsFunc(t.rules.Moving(held, t.Cluster.PodsOn(held.Name)), notTerminating) {
			t.sim.RemoveNode(held.Name)
		}
	}
}

// fitLastOut returns the stranded pods that the node's removal does not help. The others are all away at once, so it blocks
// the node if their PDB or their StatefulSet cannot allow that.
func (t *trial) fitLastOut(a *assessment, left []stranded) []stranded {
	if !a.route.Terminates() || a.route.AwaitsRefill() {
		return left
	}
	fit := t.fitOnceRemoved(a.node.Name, left)
	if !fit {
		return left
	}
	a.lastOut = podsOf(left)
	for _, g := range t.groups(a.lastOut) {
		t.blockDeadlock(a, g, "break their topology spread for as long as the node exists",
			status.Fix("set nodeTaintsPolicy: Honor in their spread constraint, or let more be away at once"))
	}
	return nil
}

// lastOutRival returns a wait if several of the node's pods must be away at once, and another draining node has pods under
// the same limit. Each drain could take a part of that limit, and neither would finish.
func (t *trial) lastOutRival(a *assessment, self *ledger.Hold) *status.Blocker {
	for _, g := range t.groups(a.lastOut) {
		if g.pdb == nil || len(g.pods) < 2 {
			continue
		}
		for _, h := range t.reliableHolds {
			onIt := func(pod *corev1.Pod) bool { return pod.Spec.NodeName == h.Node }
			if h != self && h.Draining() && slices.ContainsFunc(t.Cluster.PodsUnder(g.pdb), onIt) {
				return g.awaitOthers(a.node.Name, fmt.Sprintf("several of its pods must be away at once, and share %s with %s", g, h.Node))
			}
		}
	}
	return nil
}

// mayWaitForRemoval reports whether the stranded pods may be evicted to wait for their node's end.
func (b *batcher) mayWaitForRemoval() bool {
	undoing := b.Hold.Revoked != ""
	if !undoing && (!b.Hold.Route.Terminates() || b.Hold.Route.AwaitsRefill()) {
		return false
	}
	return b.fitOnceRemoved(b.Node.Name, b.stranded) && !slices.ContainsFunc(podsOf(b.stranded), b.leavesNoneAvailable)
}

// leavesNoneAvailable reports whether a pod serves, and its workload has no available pod that stays on another node.
func (b *batcher) leavesNoneAvailable(pod *corev1.Pod) bool {
	w, ok := eviction.WorkloadOf(b.Cluster, pod)
	if !ok || !eviction.Serves(pod) || b.rules.Excused(w) {
		return false
	}
	return !slices.ContainsFunc(b.Cluster.PodsOwnedBy(w.UID), func(sibling *corev1.Pod) bool {
		return sibling.Spec.NodeName != b.Node.Name && b.rules.Available(sibling) && !b.goesBefore(sibling, pod)
	})
}

// AwaitingRemoval returns the workloads' Pending pods that will be scheduled once a hold's drained node has gone.
func (f *Facts) AwaitingRemoval(r *ledger.Rollout, h *ledger.Hold, workloads []workload.Owner) map[types.UID]bool {
	if !h.Route.Terminates() || h.Route.AwaitsRefill() {
		return nil
	}
	var pending []*corev1.Pod
	for _, w := range workloads {
		for pod := range f.Cluster.Owned(w.UID) {
			if eviction.Unschedulable(pod) && hasHardSpread(pod) {
				pending = append(pending, pod)
			}
		}
	}
	if len(pending) == 0 {
		return nil
	}
	t := f.newTrial(r)
	heldBack := podsOf(t.moveAll(pending, placement.Preference{}, nil))
	t.removeWithEmptied(h.Node)
	hopeless := podsOf(t.moveAll(heldBack, placement.Preference{}, nil))
	awaiting := map[types.UID]bool{}
	for _, pod := range heldBack {
		awaiting[pod.UID] = !slices.Contains(hopeless, pod)
	}
	return awaiting
}

// HeldBackBySpread returns the workloads whose pods may have been among those AwaitingRemoval.
func (f *Facts) HeldBackBySpread(workloads []workload.Owner) []workload.Owner {
	return filter(workloads, func(w workload.Owner) bool {
		for pod := range f.Cluster.Owned(w.UID) {
			if hasHardSpread(pod) && unscheduled(pod) {
				return true
			}
		}
		return false
	})
}
