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

// WithFencedOut returns the pods that a hold does not wait for: those in notAwaited, and those that are fenced out. A pod bound
// to the hold's own zone is still awaited while the held node exists, because the drain may have evicted it.
func (f *Facts) WithFencedOut(notAwaited map[types.UID]bool, r *ledger.Rollout, h *ledger.Hold, workloads []workload.Owner) map[types.UID]bool {
	if !f.someZoneIsFenced() {
		return notAwaited
	}
	all := map[types.UID]bool{}
	maps.Copy(all, notAwaited)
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
		// The workload's deficit already covers the first unusedDeficit of them. Adding those too would hide a pod that this drain evicted.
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
	for _, pod := range filter(pods, leavesAGap) {
		if b, fencedOut := t.blockedByFencedOut(node, pod); b != nil {
			closed := t.Closed(t.fencedOutOf(fencedOut[0]))
			b.Message += "; " + closed.Message
			b.Objects, b.Remedies, b.Wait = slices.Concat(b.Objects, closed.Objects), slices.Concat(closed.Remedies, b.Remedies), false
			return b
		}
	}
	return nil
}

// blockedByFencedOut returns what would block a pod's eviction even if all pods but the fenced-out ones were healthy, and
// the fenced-out pods that are the cause. It returns nil if the pod could go.
func (t *trial) blockedByFencedOut(node string, pod *corev1.Pod) (*status.Blocker, []*corev1.Pod) {
	isFencedOut := func(peer *corev1.Pod) bool { return t.fencedOutOf(peer) != "" }
	if pdb := t.rules.PDB(pod); pdb != nil {
		if fencedOut := filter(t.Cluster.PodsUnder(pdb), isFencedOut); len(fencedOut) >= max(1, t.rules.Capacity(pdb)) {
			return new(t.rules.NoRoom(node, pod, pdb)), fencedOut
		}
	}
	if w, ok := eviction.WorkloadOf(t.Cluster, pod); ok {
		if fencedOut := filter(t.Cluster.PodsOwnedBy(w.UID), isFencedOut); len(fencedOut) > 0 && t.workloadNeeds(w, pod, fencedOut) {
			return new(t.rules.Unhealthy(node, w, eviction.Name(pod)+" may not go")), fencedOut
		}
	}
	return nil, nil
}

// workloadNeeds reports whether a workload cannot do without a pod for as long as its fenced-out pods are down.
func (t *trial) workloadNeeds(w workload.Owner, pod *corev1.Pod, fencedOut []*corev1.Pod) bool {
	const aboutToRemove = 0 // An update or a scale-down ends without the restore.
	keep := t.mustKeep(w, pod, aboutToRemove)
	if keep == 0 {
		return false
	}
	// A fenced-out pod may be one beyond the replicas, as in an update. Then more serve than the subtraction leaves.
	serving := len(filter(t.Cluster.PodsOwnedBy(w.UID), eviction.Serves))
	staying := max(serving, eviction.Replicas(t.Cluster, w)-len(fencedOut)) - 1
	isBelow := func(other *corev1.Pod) bool { return ordinal(other) < ordinal(pod) }
	wouldNotComeBack := eviction.Ordered(t.Cluster, w) && slices.ContainsFunc(fencedOut, isBelow)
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

// waitsForOthersBudget reports whether the evacuation may be waiting for a slot or surge that another rollout holds.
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

// couldBePutBack reports whether a hold could be undone now. A halted rollout's hold is left for a person to inspect,
// and a node or replacement in a closed zone is left for the evacuation to empty.
func (f *Facts) couldBePutBack(r *ledger.Rollout, h *ledger.Hold) bool {
	reversible := h.AwaitsDrain() || h.Draining() && !h.IsKept() && !h.Maintenance.HasBegun()
	return reversible && f.Halt(r) == nil && f.Closed(h.Zone) == nil && f.Closed(h.ReplacementZone) == nil
}
