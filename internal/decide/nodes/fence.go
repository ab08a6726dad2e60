package nodes

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// ErrNoAnswerYet stands in for a reading that an evacuation has not waited for.
var ErrNoAnswerYet = errors.New("it has not answered yet")

// Marking is the marks that one node should have of a rollout.
type Marking struct {
	Node                    string
	Fenced, Target, Suspect bool
}

// Apply sets and clears the marks.
func (m Marking) Apply(node *corev1.Node, rollout string) {
	if m.Fenced {
		mark.Fence(node, rollout)
	} else {
		mark.Unfence(node, rollout)
	}
	if m.Target {
		mark.Target(node, rollout)
	} else {
		mark.Untarget(node, rollout)
	}
	if m.Suspect {
		mark.Suspect(node, rollout)
	} else {
		mark.Unsuspect(node, rollout)
	}
}

// marking returns the marks that a node should have of a rollout.
func (f *Facts) marking(r *ledger.Rollout, node *corev1.Node) Marking {
	return Marking{Node: node.Name, Fenced: r.Fencing() && snapshot.Zone(node) == r.Fence.Zone, Target: f.IsTarget(r, node) && f.MayMark(r, node)}
}

// KeepFence raises an evacuation's fence when it may and lifts it when its time is over. It returns the
// marks for the nodes on which the fence is not as it should be. It needs no pool.
func (f *Facts) KeepFence(r *ledger.Rollout) []Marking {
	if !r.Work.Recorded {
		f.recordMarks(r)
	}
	if r.Stage == ledger.Active && f.Halt(r) == nil {
		if r.Fence.Raised.IsZero() && f.fenceRefusal(r) == nil {
			r.Fence.Raised = f.Now
		}
		if f.fenceExpired(r) {
			r.Restore()
		}
	}

	var marks []Marking
	for node := range f.Cluster.NodesLabelled(corev1.LabelTopologyZone, r.Fence.Zone) {
		missing := r.Fencing() && !mark.HasAllOfFence(node, r.ID)
		leftOver := r.Stage == ledger.Restoring && mark.HasAnyOfFence(node, r.ID)
		if missing || leftOver {
			marks = append(marks, f.marking(r, node))
		}
	}
	return marks
}

// fenceExpired reports whether fenceFor has passed, and the zone is known to be well.
func (f *Facts) fenceExpired(r *ledger.Rollout) bool {
	over := r.Fencing() && r.Spec.FenceFor > 0 && !f.Now.Before(r.Fence.Raised.Add(r.Spec.FenceFor.Std()))
	return over && f.Impaired[r.Fence.Zone] == "" && f.ZonesErr == nil
}

// forgetGone drops the added machines that a restore no longer has to remove.
func (ad *admitter) forgetGone() {
	r := ad.rollout
	r.Fence.Added = filter(r.Fence.Added, func(m ledger.Machine) bool {
		state := ad.Pools[m.Pool]
		if state == nil {
			return true
		}
		machine, listed := state.Machine(m.ID)
		return listed && (machine.Phase != pool.Terminating || ad.Node(m) != nil)
	})
}

// fenceBlocker returns what keeps an evacuation from working on its nodes, or nil.
func (ad *admitter) fenceBlocker() *status.Blocker {
	r := ad.rollout
	switch {
	case r.Stage == ledger.Active && r.Fence.Raised.IsZero():
		return ad.fenceRefusal(r)
	case len(ad.FenceFaults) > 0:
		return &status.Blocker{
			Reason: status.CompetingController, Objects: []string{"zone/" + r.Fence.Zone}, Wait: true,
			Message:  "the fence is not yet as it should be on " + text.List(ad.FenceFaults, 3),
			Remedies: []status.Remedy{status.Fix("stop whatever rewrites the taints and annotations of these nodes")},
		}
	case r.Stage == ledger.Active:
		return ad.fenceTrouble(r, ad.Pending)
	}
	return nil
}

// reliableHolds visits the holds whose moves the trial must reckon with. An evacuation neither waits for
// nor makes room for those that cannot go on.
func (t *trial) reliableHolds(yield func(*ledger.Rollout, *ledger.Hold) bool) {
	for r, h := range t.Ledger.Holds {
		if !t.overtaken(r, h) && !yield(r, h) {
			return
		}
	}
}

// overtaken reports whether an evacuation cannot count on another rollout's hold to move any pod: that
// rollout stands still, or the hold needs a zone that is closed.
func (t *trial) overtaken(r *ledger.Rollout, h *ledger.Hold) bool {
	if !evacuating(t.rollout) || r.Key == t.rollout.Key || h.State == ledger.Committed {
		return false
	}
	inClosedZone := !evacuating(r) && t.Closed(h.Zone) != nil
	awaitsClosedZone := !h.HasSlot() && h.Surges() && t.Closed(h.ReplacementZone) != nil
	return t.Halt(r) != nil || inClosedZone || awaitsClosedZone
}

// unreadable returns the blocker of a pool that cannot be read, or nil.
func (f *Facts) unreadable(ref pool.Ref) *status.Blocker {
	err := f.Unreadable[ref]
	if err == nil {
		return nil
	}
	return &status.Blocker{
		Reason: status.Unavailable, Objects: []string{string(ref)}, Wait: errors.Is(err, ErrNoAnswerYet),
		Message:  fmt.Sprintf("pods need a new node, and %s cannot be asked for one: %s", ref, text.Clip(err.Error(), 500)),
		Remedies: []status.Remedy{status.Fix("restore the worker's access to the pool, or add nodes outside the zone")},
	}
}

// unreadPool names a pool that might have had a node for these pods, had it ever been read. It returns
// nil if there is none, or if no new node would help.
func (f *Facts) unreadPool(left []stranded) *status.Blocker {
	if !slices.ContainsFunc(left, func(s stranded) bool { return !s.verdict.SpreadOnly }) {
		return nil
	}
	for _, ref := range slices.Sorted(maps.Keys(f.Unreadable)) {
		if f.Pools[ref] == nil {
			return f.unreadable(ref)
		}
	}
	return nil
}

// fenceRefusal returns what keeps a zone from being closed while others are, or nil.
func (f *Facts) fenceRefusal(r *ledger.Rollout) *status.Blocker {
	others := filter(f.zones(), func(zone string) bool { return zone != r.Fence.Zone })
	closed := filter(others, func(zone string) bool { return f.Closed(zone) != nil })
	b := &status.Blocker{Objects: []string{"zone/" + r.Fence.Zone}}
	switch {
	case len(closed) == len(others):
		b.Reason, b.Message = status.ZoneImpaired, r.Fence.Zone+" is the last open zone, so its pods would have nowhere to go"
		b.Remedies = []status.Remedy{status.Fix("restore another zone first")}
	case len(closed) > 0 && !r.Approved("second zone"):
		b.Reason, b.Manual, b.Consent = status.ApprovalRequired, true, "second zone"
		b.Message = fmt.Sprintf("%s is closed already, and closing %s too leaves %s",
			text.List(closed, 3), r.Fence.Zone, text.Count(len(others)-len(closed), "zone"))
		b.Remedies = []status.Remedy{status.Approve("close this zone too"), status.Abort("leave it open")}
	default:
		return nil
	}
	return b
}

// fenceTrouble returns what keeps a fenced zone from being drained, or nil.
func (f *Facts) fenceTrouble(r *ledger.Rollout, pending int) *status.Blocker {
	switch {
	case r.Spec.Respread && f.WebhookErr != nil:
		return &status.Blocker{
			Reason: status.Misconfigured, Message: "respread needs tidegate's webhook: " + f.WebhookErr.Error(),
			Remedies: []status.Remedy{status.Fix("install the webhook")},
		}
	// A node needs a new one in each open zone at most. More means that they do not take its pods.
	case pending > 0 && len(r.Fence.Added) >= max(1, r.Tally.Total)*len(f.zones()):
		return &status.Blocker{
			Reason: status.PodsUnschedulable, Manual: true,
			Message:  text.Count(len(r.Fence.Added), "node") + " were added, and the zone's pods still do not fit on them",
			Remedies: []status.Remedy{{Text: "remove them and open the zone", Signal: status.SignalRestore}},
		}
	}
	return nil
}
