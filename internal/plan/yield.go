package plan

import (
	"slices"

	"github.com/tidegate/tidegate/internal/budget"
	"github.com/tidegate/tidegate/internal/hold"
)

// idle reports whether a hold could still be given up without having disrupted anything.
func (f *Facts) idle(h *hold.Hold) bool {
	node := f.Held(h)
	return h.Revoked == "" && !h.HasSlot() && node != nil && (f.memberOf(node).state != nil || h.Route == hold.Evacuate)
}

func (f *Facts) blocked(r *hold.Rollout, h, as *hold.Hold) bool {
	return len(f.newTrial(r).assess(f.Held(h), as).blockers) > 0
}

// requeueBlocked gives up the holds whose pods can no longer move, where that wastes no launch, so
// that they keep no other node waiting. An evacuation keeps what it has launched in any case.
func (ad *admitter) requeueBlocked() {
	r := ad.rollout
	for _, h := range r.Holds {
		kept := h.Route == hold.Evacuate && ad.Unusable(ad.Node(h.Spare)) == ""
		// Another pool may serve, if this one can no longer be asked.
		unserved := h.State == hold.Reserved && h.Surges() && ad.Unreadable[h.Spare.Pool] != nil
		if ad.idle(h) && (unserved || (h.State == hold.Reserved || kept) && ad.blocked(r, h, h)) {
			h.Revoke(hold.Requeued)
		} else if ad.outgrown(h) {
			// It counts as a failure, so that the tries are bounded.
			r.Fail(h.Spare.ID + " in " + h.SpareZone + ", was too small for the pods of " + h.Node + " by the time that they could move")
			h.Revoke(hold.Requeued)
		}
	}
}

// outgrown reports whether a hold's replacement was sized for less than its pods need by now, because
// room that they counted on has gone to others. A new one would be sized afresh.
func (ad *admitter) outgrown(h *hold.Hold) bool {
	spare := ad.Node(h.Spare)
	if h.Route != hold.Replace || !ad.idle(h) || spare == nil || !ad.Pools[h.Spare.Pool].OnDemand || ad.Unusable(spare) != "" {
		return false
	}
	has, had := spare.Status.Allocatable, ad.Held(h).Status.Allocatable
	smaller := has.Cpu().Cmp(*had.Cpu()) < 0 || has.Memory().Cmp(*had.Memory()) < 0 || has.Pods().Cmp(*had.Pods()) < 0
	return smaller && ad.blocked(ad.rollout, h, h) && !ad.blocked(ad.rollout, h, unlaunched(h))
}

// unlaunched returns a hold like h whose replacement is yet to come.
func unlaunched(h *hold.Hold) *hold.Hold {
	return &hold.Hold{Spare: hold.Member{Pool: h.Spare.Pool}, SpareZone: h.Zone, Route: h.Route}
}

// leaveZones makes way for a disrupted node that maxZones shuts out, if it uses the slots that the
// holds in the other zones wait for.
func (ad *admitter) leaveZones(a *assessment) {
	r := ad.rollout
	if !ad.board.Disrupted(a.node.Name) || slices.ContainsFunc(r.Holds, func(h *hold.Hold) bool {
		return !ad.idle(h) || ad.board.Disrupted(h.Node) || ad.board.Cordon(r, h) == nil
	}) {
		return
	}
	for _, h := range r.Holds {
		h.Revoke(hold.Requeued)
	}
}

// takeSpare frees surge for a node that lacks it, from a hold that cannot use its own: one whose
// pods cannot move, or one that waits for a slot which only this disrupted node's end will free.
func (ad *admitter) takeSpare(a *assessment) bool {
	rescue := ad.board.Disrupted(a.node.Name)
	if d := ad.board.Reserve(ad.rollout, budget.Request{Node: a.node.Name}); rescue && d != nil {
		return false // It could not start even with the surge.
	}
	for _, h := range ad.Book.Holds {
		if h.Surges() && h.Revoked != "" && ad.Closed(h.SpareZone) == nil {
			return true // Surge is about to come free.
		}
	}
	for r, h := range ad.Book.Holds {
		if h.Spare.ID != "" && ad.Closed(h.SpareZone) != nil {
			continue // A machine in a closed zone may not be reachable to drain.
		}
		if !ad.idle(h) || !h.Surges() || h.Spare.Pool != a.sites[0].pool.Ref || ad.board.Disrupted(h.Node) && !ad.blocked(r, h, h) {
			continue
		}
		// A dead zone's pods come before the work of any other rollout.
		outranked := r != ad.rollout && !evacuating(r) && ad.board.Urgent(ad.rollout, a.node.Name)
		starved := outranked || rescue && ad.board.Cordon(r, h) != nil
		if !starved && (r != ad.rollout || h.Spare.ID == "" || !ad.blocked(r, h, h)) {
			continue
		}
		if r == ad.rollout && ad.handOver(h, a) {
			return true
		}
		// A hold that only its own spare lets down would be admitted again, and launch for ever.
		if starved || ad.blocked(r, h, unlaunched(h)) {
			h.Revoke(hold.Requeued)
			return true
		}
	}
	return false
}

// handOver gives a hold's spare to another node, if it serves that node as its own would.
func (ad *admitter) handOver(from *hold.Hold, a *assessment) bool {
	r := ad.rollout
	zoneFits := from.SpareZone == a.sites[0].zone || a.sites[0].pool.Blind
	otherZone := r.Spec.Budget.MaxZones > 0 && !slices.ContainsFunc(r.Holds, func(h *hold.Hold) bool { return h.Zone == a.member.Zone })
	if from.Spare.ID == "" || !zoneFits || otherZone || len(ad.newTrial(r).assess(a.node, from).blockers) > 0 {
		return false
	}
	to := ad.reserve(a)
	to.State, to.Spare, to.SpareZone, to.SpareSince = hold.Launched, from.Spare, from.SpareZone, from.SpareSince
	to.Clock = from.Clock
	from.Spare, from.Order = hold.Member{}, nil
	from.Revoke(hold.Requeued)
	ad.board = budget.NewBoard(ad.Facts.Facts)
	return true
}
