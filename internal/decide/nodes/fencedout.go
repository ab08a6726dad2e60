package nodes

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/workload"
	"github.com/tidegate/tidegate/internal/decide/budget"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/placement"
	"github.com/tidegate/tidegate/internal/decide/steer"
)

// A pod that is bound to a fenced zone, and restarts, is fenced out: it stays Pending until the restore. A hold that waited
// for it would keep its share of the budget that long, and the evacuation may need that share in order to finish.

// fencedOutOf returns the fenced zone that a Pending pod waits for, or "".
func (f *Facts) fencedOutOf(pod *corev1.Pod) string {
	if !eviction.Unschedulable(pod) || placement.Tolerates(pod, mark.FenceTaint()) {
		return ""
	}
	if zones := placement.BoundZones(f.Cluster, steer.Undo(pod)); len(zones) == 1 && f.Ledger.Fenced(zones[0]) != nil {
		return zones[0]
	}
	return ""
}

func (f *Facts) someZoneIsFenced() bool {
	return slices.ContainsFunc(f.Ledger.Rollouts, (*ledger.Rollout).Fencing)
}

// WithFencedOut returns later, plus the pods that a hold need not wait for because they are fenced out. It still waits for
// those of its own zone for as long as its node exists, since they may have come from that node.
func (f *Facts) WithFencedOut(later map[types.UID]bool, r *ledger.Rollout, h *ledger.Hold, workloads []workload.Owner) map[types.UID]bool {
	if !f.someZoneIsFenced() {
		return later
	}
	all := map[types.UID]bool{}
	maps.Copy(all, later)
	for _, w := range workloads {
		var fencedOut []*corev1.Pod
		unusedDeficit := f.Rules(r).Deficit(w)
		for pod := range f.Cluster.Owned(w.UID) {
			if zone := f.fencedOutOf(pod); zone != "" && (zone != h.Zone || f.Held(h) == nil) {
				fencedOut = append(fencedOut, pod)
			} else if !eviction.Serves(pod) && pod.CreationTimestamp.Time.Before(r.Opened) {
				unusedDeficit--
			}
		}
		// The deficit excuses that many of them already. To count them twice would excuse a pod from this node.
		for i, pod := range fencedOut {
			if i >= unusedDeficit {
				all[pod.UID] = true
			}
		}
	}
	return all
}

// awaitsRestore returns a blocker if one of a node's pods may not go for as long as its peers are fenced out.
func (t *trial) awaitsRestore(node string, pods []*corev1.Pod) *status.Blocker {
	if evacuating(t.rollout) || !t.someZoneIsFenced() {
		return nil
	}
	leavesAGap := func(pod *corev1.Pod) bool {
		return eviction.Serves(pod) && !t.rules.Forced(pod) && !t.rules.StartsFirst(pod)
	}
	for _, g := range t.groups(filter(pods, leavesAGap)) {
		fencedOut := filter(t.peers(g), func(peer *corev1.Pod) bool { return t.fencedOutOf(peer) != "" })
		if len(fencedOut) == 0 {
			continue
		}
		if b := t.cannotSpareMore(node, g, fencedOut); b != nil {
			closed := t.Closed(t.fencedOutOf(fencedOut[0]))
			b.Message += "; " + closed.Message
			b.Objects, b.Remedies, b.Wait = slices.Concat(b.Objects, closed.Objects), slices.Concat(closed.Remedies, b.Remedies), false
			return b
		}
	}
	return nil
}

// peers returns all the pods that count against a group's limit, on any node or none.
func (t *trial) peers(g *group) []*corev1.Pod {
	if g.pdb != nil {
		return t.Cluster.PodsUnder(g.pdb)
	}
	return t.Cluster.PodsOwnedBy(g.workload.UID)
}

// cannotSpareMore returns the wait that a drain would meet, if only the absent pods of a group were down. It returns nil
// if the drain could finish.
func (t *trial) cannotSpareMore(node string, g *group, absent []*corev1.Pod) *status.Blocker {
	if g.pdb != nil && len(absent) >= g.capacity {
		return new(t.rules.NoRoom(node, g.pods[0], g.pdb))
	}
	for _, pod := range g.pods {
		if w, ok := eviction.WorkloadOf(t.Cluster, pod); ok && t.getsNoTurn(w, pod, absent) {
			return new(t.rules.Unhealthy(node, w, eviction.Name(pod)+" may not go"))
		}
	}
	return nil
}

// getsNoTurn reports whether a pod's workload cannot do without it for as long as the absent pods are down.
func (t *trial) getsNoTurn(w workload.Owner, pod *corev1.Pod, absent []*corev1.Pod) bool {
	absentSiblings := filter(absent, func(other *corev1.Pod) bool {
		owner, _ := eviction.WorkloadOf(t.Cluster, other)
		return owner.UID == w.UID
	})
	keep := t.mustKeep(w, pod, 0) // What its controller is about to remove holds it up only for a while.
	if keep == 0 || len(absentSiblings) == 0 {
		return false
	}
	staying := eviction.Replicas(t.Cluster, w) - len(absentSiblings) - 1
	isBelow := func(other *corev1.Pod) bool { return ordinal(other) < ordinal(pod) }
	wouldNotComeBack := eviction.Ordered(t.Cluster, w) && slices.ContainsFunc(absentSiblings, isBelow)
	return staying < keep || wouldNotComeBack
}

// reclaimBudget requeues other rollouts' holds that cannot finish before the restore, if the evacuation lacks a slot or surge.
func (ad *admitter) reclaimBudget() {
	if !evacuating(ad.rollout) || !ad.waitsForOthersBudget() {
		return
	}
	for r, h := range ad.Ledger.Holds {
		if !ad.couldBePutBack(r, h) {
			continue
		}
		t := ad.newTrial(r)
		stuckOn := func(node *corev1.Node) bool { return node != nil && t.awaitsRestore(node.Name, t.leaving(node)) != nil }
		// The undo drains the replacement, and frees nothing if that drain is stuck too.
		if stuckOn(ad.Held(h)) && !stuckOn(ad.Node(h.Replacement)) {
			h.Revoke(ledger.Requeued)
		}
	}
}

// waitsForOthersBudget reports whether an evacuation has a node that other rollouts' holds may be keeping from its turn.
func (ad *admitter) waitsForOthersBudget() bool {
	r := ad.rollout
	if len(ad.Ledger.Rollouts) == 1 {
		return false
	}
	if ad.denial != nil && !ad.denial.Own || ad.lacksSurge && len(r.Holds) == 0 {
		return true
	}
	board := budget.NewBoard(ad.Facts.Facts)
	return slices.ContainsFunc(r.Holds, func(h *ledger.Hold) bool { return !h.Queued.IsZero() && !board.Urgent(r, h.Node) })
}

// couldBePutBack reports whether a hold could be undone now. That of a halted rollout stays as it is, for a person to look at,
// and a node in a closed zone is the evacuation's to empty.
func (f *Facts) couldBePutBack(r *ledger.Rollout, h *ledger.Hold) bool {
	reversible := h.AwaitsDrain() || h.Draining() && !h.IsKept() && !h.Maintenance.HasBegun()
	return reversible && f.Halt(r) == nil && f.Closed(h.Zone) == nil && f.Closed(h.ReplacementZone) == nil
}
