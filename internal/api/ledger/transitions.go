package ledger

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/pool"
)

// PlanReplacement says where a new hold's replacement is to come from.
func (h *Hold) PlanReplacement(ref pool.Ref, zone string) {
	if h.State == Reserved {
		h.Replacement.Pool, h.ReplacementZone = ref, zone
	}
}

// EvenZones marks a new hold whose node is no target.
func (h *Hold) EvenZones() { h.EvensZones = h.State == Reserved }

// FollowNode keeps the hold with its machine, which has registered as a new Node. Under another name it is requeued.
func (h *Hold) FollowNode(name string, uid types.UID) {
	if uid == h.UID || h.Revoked != "" || h.State == Committed || h.Route.KeepsNode() {
		return
	}
	if name == h.Node {
		h.UID = uid
	} else {
		h.Revoke(Requeued)
	}
}

// JoinQueue puts the hold in line for a slot, or keeps its place there.
func (h *Hold) JoinQueue(now time.Time) {
	if h.Queued.IsZero() && h.wantsSlot() {
		h.Queued = now
	}
}

// LeaveQueue gives up the hold's place in line.
func (h *Hold) LeaveQueue() { h.Queued = time.Time{} }

func (h *Hold) wantsSlot() bool { return h.Revoked == "" && !h.HasSlot() && h.State != Committed }

// GrantSlot lets a hold drain its node. One that is closed for its jobs gets a new number, behind the drains that began meanwhile.
func (l *Ledger) GrantSlot(h *Hold) bool {
	if !h.AwaitsDrain() {
		return false
	}
	l.Slots++
	h.State, h.Slot, h.Queued = Cordoned, l.Slots, time.Time{}
	return true
}

// NoteNode records what the node is like as its drain begins.
func (h *Hold) NoteNode(tied, loose bool, taints []string) {
	h.Tied, h.Loose, h.Taints = tied, loose, taints
}

// NoteBrokenDaemons records the DaemonSets that fail on the node as its drain begins.
func (h *Hold) NoteBrokenDaemons(sets []types.UID) { h.BrokenDaemons = sets }

// maxDenied bounds a hold's Denied. The siblings of a further pod wait for it, which errs on the safe side.
const maxDenied = 20

// Unrecorded returns those of the denied pods that NoteDenied would add.
func (h *Hold) Unrecorded(denied []types.UID) []types.UID {
	fresh := slices.DeleteFunc(slices.Clone(denied), func(uid types.UID) bool { return slices.Contains(h.Denied, uid) })
	return fresh[:min(len(fresh), max(0, maxDenied-len(h.Denied)))]
}

// NoteDenied records pods whose eviction has been denied. They stay recorded, so the order of their turns never changes back.
func (h *Hold) NoteDenied(denied []types.UID) {
	h.Denied = slices.Concat(h.Denied, h.Unrecorded(denied))
}

// CountReturns records that these controllers' pods are evicted from the node once more.
func (h *Hold) CountReturns(controllers []types.UID) {
	counts := map[types.UID]int{}
	maps.Copy(counts, h.Returns)
	for _, uid := range controllers {
		counts[uid]++
	}
	h.Returns = counts
}

// Revoke asks for the hold to be undone. A skip outranks a requeue; otherwise the first cause stays.
func (h *Hold) Revoke(outcome Outcome) {
	if h.Revoked == "" || h.Revoked == Requeued {
		h.Revoked, h.Queued = outcome, time.Time{}
	}
}

// Skip revokes the hold at a person's word. A termination cannot be taken back, so it is only no longer waited for.
func (h *Hold) Skip() {
	h.Abandoned = h.Abandoned || h.State == Committed
	h.Revoke(Skipped)
}

// RejectsReplacement reports whether the hold's replacement is not meant to stay.
func (h *Hold) RejectsReplacement() bool { return h.Revoked != "" || h.ReplacementFailed }

// SkipReplacement stops the wait for a rejected replacement to be removed.
func (h *Hold) SkipReplacement() {
	if h.RejectsReplacement() {
		h.Abandoned = true
		h.Revoke(Skipped)
	}
}

// HandOver gives the replacement to a new hold, and requeues this one.
func (h *Hold) HandOver(to *Hold) {
	if h.Replacement.ID == "" || !h.AwaitsDrain() || to.State != Reserved {
		return
	}
	to.State, to.Clock = Launched, h.Clock
	to.Replacement, to.ReplacementZone, to.ReplacementSince = h.Replacement, h.ReplacementZone, h.ReplacementSince
	to.Earlier = h.Earlier
	h.Replacement, h.Earlier, h.Order = Machine{}, nil, nil
	h.Revoke(Requeued)
}

// RecoverReplacement gives a revoked hold of a rebuilt ledger the replacement that a node's mark names.
func (h *Hold) RecoverReplacement(m Machine, zone string) {
	if h.Revoked != "" {
		h.Replacement, h.ReplacementZone = m, zone
	}
}

// FailReplacement counts a replacement that never became usable, and requeues its hold.
func (r *Rollout) FailReplacement(h *Hold, why string) {
	if h.Revoked == "" {
		r.Fail(why)
		h.Revoke(Requeued)
	}
}

// FailRefill counts a refill that never became usable. Its hold stays, to terminate it and await the next.
func (r *Rollout) FailRefill(h *Hold, why string) {
	if !h.ReplacementFailed {
		r.Fail(why)
		h.ReplacementFailed = true
	}
}

// LoseMachine settles a hold whose own machine something else has ended, so that the pool ends at the right size.
// refilled says whether the pool brings another in its place.
func (a Attempt) LoseMachine(refilled bool) {
	r, h := a.Rollout, a.Hold
	switch {
	case h.State == Committed || h.Revoked != "":
	case h.Route.ShrinksPool() && refilled && r.Spec.To != nil:
		h.Revoke(Requeued) // The pool is no smaller, so another node is chosen.
	case h.Route.ShrinksPool() && refilled:
		h.Revoke(Skipped)
		r.NoteLeft(h.Node, "something else ended its machine and the pool brought another, so the pool is no smaller")
	case h.Route.ReplacesFirst() && (refilled && !h.Route.ChangesPool() || h.Replacement.ID == ""):
		h.Revoke(Done) // Our replacement would be one too many.
	default:
		h.State, h.Terminated, h.Queued = Committed, h.Machine.ID, time.Time{}
		a.swapAdded(h.Machine, h.Replacement)
	}
}

// ReleaseAs releases a hold whose marks were removed while it was as seen. Work that was finished by then counts as
// done, whatever has revoked it since. Any other change of outcome is refused, as it needs other marks.
func (r *Rollout) ReleaseAs(h, seen *Hold, now time.Time) bool {
	if seen.Revoked == "" {
		h.Revoked = ""
	} else if h.Outcome() != seen.Outcome() {
		return false
	}
	r.Release(h, now)
	return true
}
