package nodes

import (
	"slices"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/decide/budget"
)

// idle reports whether a hold could still be given up without having moved a pod.
func (f *Facts) idle(h *ledger.Hold) bool {
	return h.AwaitsDrain() && f.present(h)
}

// blocked reports whether the pods of h's node cannot move, given the replacement of the hold as.
func (f *Facts) blocked(r *ledger.Rollout, h, as *ledger.Hold) bool {
	return len(f.newTrial(r).assess(f.Held(h), as).blockers) > 0
}

// requeueBlocked gives up the holds whose pods can no longer move, where that wastes no launch, so
// that they keep no other node waiting.
func (ad *admitter) requeueBlocked() {
	r := ad.rollout
	for _, h := range r.Holds {
		// Another pool may serve, if this one can no longer be asked.
		unserved := h.State == ledger.Reserved && h.Surges() && ad.Unreadable[h.Replacement.Pool] != nil
		if ad.idle(h) && (unserved || ad.requeueWastesNothing(h) && ad.blocked(r, h, h)) {
			h.Revoke(ledger.Requeued)
		} else if ad.outgrown(h) {
			// It counts as a failure, so that the tries are bounded.
			r.Fail(h.Replacement.ID + " in " + h.ReplacementZone + ", was too small for the pods of " + h.Node + " by the time that they could move")
			h.Revoke(ledger.Requeued)
		}
	}
}

// requeueWastesNothing reports whether giving up an idle hold would waste no launch. An evacuation keeps what it has launched in any case.
func (f *Facts) requeueWastesNothing(h *ledger.Hold) bool {
	return h.State == ledger.Reserved || h.Route.UnderFence() && f.Unusable(f.Node(h.Replacement)) == ""
}

// outgrown reports whether a hold's replacement was sized for less than its pods need by now, because
// room that they counted on has gone to others. A new one would be sized afresh.
func (ad *admitter) outgrown(h *ledger.Hold) bool {
	replacement := ad.Node(h.Replacement)
	if !h.Route.ReplacesFirst() || h.Route.ChangesPool() || !ad.idle(h) || replacement == nil {
		return false
	}
	if !ad.Pools[h.Replacement.Pool].OnDemand || ad.Unusable(replacement) != "" {
		return false
	}
	has, had := replacement.Status.Allocatable, ad.Held(h).Status.Allocatable
	smaller := has.Cpu().Cmp(*had.Cpu()) < 0 || has.Memory().Cmp(*had.Memory()) < 0 || has.Pods().Cmp(*had.Pods()) < 0
	return smaller && ad.blocked(ad.rollout, h, h) && !ad.blocked(ad.rollout, h, unlaunched(h))
}

// unlaunched returns a hold like h whose replacement is yet to come.
func unlaunched(h *ledger.Hold) *ledger.Hold {
	return &ledger.Hold{Replacement: ledger.Machine{Pool: h.Replacement.Pool}, ReplacementZone: h.Zone, Route: h.Route}
}

// leaveZones makes way for a disrupted node that maxZones shuts out, if it uses the slots that the
// holds in the other zones wait for.
func (ad *admitter) leaveZones(a *assessment) {
	r := ad.rollout
	atWork := filter(r.Holds, func(h *ledger.Hold) bool { return !h.IsKept() })
	canGoOn := func(h *ledger.Hold) bool {
		return !ad.idle(h) || ad.board.Disrupted(h.Node) || ad.board.Cordon(r, h) == nil
	}
	if !ad.board.Disrupted(a.node.Name) || slices.ContainsFunc(atWork, canGoOn) {
		return
	}
	for _, h := range atWork {
		h.Revoke(ledger.Requeued)
	}
}

// takeReplacement frees surge for a node that lacks it, from a hold that cannot use its own: one whose
// pods cannot move, or one that waits for a slot which only this disrupted node's end will free.
func (ad *admitter) takeReplacement(a *assessment) bool {
	rescue := ad.board.Disrupted(a.node.Name)
	if d := ad.board.Reserve(ad.rollout, budget.Request{Node: a.node.Name}); rescue && d != nil {
		return false // It could not start even with the surge.
	}
	for _, h := range ad.Ledger.Holds {
		if h.Surges() && h.Revoked != "" && ad.Closed(h.ReplacementZone) == nil {
			return true // Surge is about to come free.
		}
	}
	for r, h := range ad.Ledger.Holds {
		if !ad.couldYield(r, h, a.sites[0].pool.Ref) {
			continue
		}
		// A dead zone's pods come before the work of any other rollout.
		outranked := r != ad.rollout && !evacuating(r) && ad.board.Urgent(ad.rollout, a.node.Name)
		starved := outranked || rescue && ad.board.Cordon(r, h) != nil
		if !starved && (r != ad.rollout || h.Replacement.ID == "" || !ad.blocked(r, h, h)) {
			continue
		}
		if r == ad.rollout && ad.canHandOver(h, a) {
			h.HandOver(ad.reserve(a))
			ad.board = budget.NewBoard(ad.Facts.Facts)
			return true
		}
		// A hold that is blocked only by its own replacement would be admitted again, and launch for ever.
		if starved || ad.blocked(r, h, unlaunched(h)) {
			h.Revoke(ledger.Requeued)
			return true
		}
	}
	return false
}

// couldYield reports whether a hold uses surge in this pool, and could give it up without harm.
func (ad *admitter) couldYield(r *ledger.Rollout, h *ledger.Hold, ref pool.Ref) bool {
	if h.Replacement.ID != "" && ad.Closed(h.ReplacementZone) != nil {
		return false // A machine in a closed zone may not be reachable to drain.
	}
	if !ad.idle(h) || !h.Surges() || h.Replacement.Pool != ref {
		return false
	}
	return !ad.board.Disrupted(h.Node) || ad.blocked(r, h, h)
}

// canHandOver reports whether a hold's replacement would serve another node as that node's own would.
func (ad *admitter) canHandOver(from *ledger.Hold, a *assessment) bool {
	r := ad.rollout
	zoneFits := from.ReplacementZone == a.sites[0].zone || a.sites[0].pool.Blind
	inZone := func(h *ledger.Hold) bool { return h.Zone == a.machine.Zone }
	opensZone := r.Spec.Budget.MaxZones > 0 && !slices.ContainsFunc(r.Holds, inZone)
	if from.Replacement.ID == "" || !zoneFits || opensZone {
		return false
	}
	return len(ad.newTrial(r).assess(a.node, from).blockers) == 0
}
