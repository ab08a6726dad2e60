package plan

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/evict"
	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/mark"
	"github.com/tidegate/tidegate/internal/spec"
	"github.com/tidegate/tidegate/internal/status"
	"github.com/tidegate/tidegate/internal/text"
)

// Marking is the marks that one node should have of a rollout.
type Marking struct {
	Node           string
	Fenced, Target bool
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
}

// keepFence raises, maintains and lifts an evacuation's fence. It reports whether nodes may be admitted.
func (ad *admitter) keepFence() bool {
	r := ad.rollout
	if r.Stage == hold.Active && r.Fence.Raised.IsZero() {
		if ad.Halted {
			return false
		}
		if b := ad.fenceRefusal(r); b != nil {
			ad.Blockers = append(ad.Blockers, *b)
			return false
		}
		r.Fence.Raised = ad.Now
	}
	over := r.Spec.FenceFor > 0 && !ad.Now.Before(r.Fence.Raised.Add(r.Spec.FenceFor.Std()))
	if r.Stage == hold.Active && over && !ad.Halted && ad.Impaired[r.Fence.Zone] == "" && ad.ZonesErr == nil {
		r.Restore()
	}

	for node := range ad.Cluster.NodesLabelled(corev1.LabelTopologyZone, r.Fence.Zone) {
		switch by := mark.FencedBy(node); {
		case r.Stage == hold.Active && by == "":
			ad.Marks = append(ad.Marks, Marking{Node: node.Name, Fenced: true, Target: r.Spec.Mode == spec.ModeDrain})
		case r.Stage == hold.Restoring && by == r.ID:
			ad.Marks = append(ad.Marks, Marking{Node: node.Name})
		}
	}
	if r.Stage == hold.Restoring {
		r.Fence.Added = filter(r.Fence.Added, func(m hold.Member) bool { return ad.Node(m) != nil })
		for _, m := range r.Fence.Added {
			if node := ad.Node(m); node.Labels[mark.TargetKey(r.ID)] == "" && r.HoldOn(node.Name) == nil {
				ad.Marks = append(ad.Marks, Marking{Node: node.Name, Target: true})
			}
		}
		return len(ad.Marks) == 0
	}
	if b := ad.fenceTrouble(r, ad.Pending); b != nil {
		ad.Blockers = append(ad.Blockers, *b)
		return false
	}
	return len(ad.Marks) == 0
}

// fenceRefusal returns what keeps a zone from being closed while others are, or nil.
func (f *Facts) fenceRefusal(r *hold.Rollout) *status.Blocker {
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
func (f *Facts) fenceTrouble(r *hold.Rollout, pending int) *status.Blocker {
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

// Staying lists the pods that an evacuation leaves in its zone.
func (f *Facts) Staying(r *hold.Rollout) []status.Staying {
	var staying []status.Staying
	if r.Spec.Mode != spec.ModeDrain {
		return nil
	}
	for node := range f.Cluster.NodesLabelled(corev1.LabelTopologyZone, r.Fence.Zone) {
		for _, pod := range f.Cluster.PodsOn(node.Name) {
			if reason := evict.Tied(f.Cluster, pod, r.Fence.Zone); reason != "" && evict.MustMove(node, pod) {
				staying = append(staying, status.Staying{Pod: evict.Name(pod), Node: node.Name, Reason: reason})
			}
		}
	}
	return staying
}

// evacuationTargets checks a zone and returns the nodes to drain there.
func (f *Facts) evacuationTargets(r *hold.Rollout) ([]*corev1.Node, error) {
	zone, zones := r.Fence.Zone, f.zones()
	if !slices.Contains(zones, zone) {
		return nil, fmt.Errorf("zone: the cluster has no node in %q; its zones are %s", zone, text.List(zones, 10))
	}
	for _, o := range f.Book.Rollouts {
		if o.Key != r.Key && o.Fence.Zone == zone && (o.Stage == hold.Opening || o.Stage == hold.Active) {
			return nil, fmt.Errorf("zone: %s is already being evacuated by %s", zone, o.ID)
		}
	}
	if b := f.fenceRefusal(r); b != nil && b.Consent == "" {
		return nil, fmt.Errorf("zone: %s", b.Message)
	}
	if r.Spec.Mode == spec.ModeFence {
		return nil, nil
	}
	return slices.Collect(f.Cluster.NodesLabelled(corev1.LabelTopologyZone, zone)), nil
}
