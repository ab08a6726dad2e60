package nodes

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/decide/placement"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// evacuateZone fences a zone and empties its nodes, which keep running. Once it is told to restore, it
// removes the machines that it added elsewhere, as a scale-down would.
type evacuateZone struct{}

func init() { kinds[spec.EvacuateZone] = evacuateZone{} }

func (evacuateZone) targets(f *Facts, r *ledger.Rollout, _ Job) ([]*corev1.Node, error) {
	zone, zones := r.Fence.Zone, f.zones()
	if !slices.Contains(zones, zone) {
		return nil, fmt.Errorf("zone: the cluster has no node in %q; its zones are %s", zone, text.List(zones, 10))
	}
	for _, o := range f.Ledger.Rollouts {
		if o.Key != r.Key && o.Fence.Zone == zone && (o.Stage == ledger.Opening || o.Stage == ledger.Active) {
			return nil, alreadyEvacuated(r, o)
		}
	}
	if b := f.fenceRefusal(r); b != nil && b.Consent == "" {
		return nil, fmt.Errorf("zone: %s", b.Message)
	}
	if r.Spec.Mode == spec.ModeFence {
		return nil, nil
	}
	return slices.DeleteFunc(slices.Collect(f.Cluster.NodesLabelled(corev1.LabelTopologyZone, zone)), snapshot.Fargate), nil
}

// alreadyEvacuated is the refusal of a second evacuation of one zone.
func alreadyEvacuated(wanted, open *ledger.Rollout) error {
	advice := ""
	if open.Spec.Mode == spec.ModeFence && wanted.Spec.Mode == spec.ModeDrain {
		advice = ", which moves no pods. To move them, run tidegate abort " + text.Shell(open.ID) + " and start again; the fence is down in between"
	}
	return fmt.Errorf("zone: %s is already being evacuated by %s%s", wanted.Fence.Zone, open.ID, advice)
}

// record has nothing to enter: the targets are whichever nodes are in the zone.
func (evacuateZone) record(*Facts, *ledger.Rollout, []*corev1.Node) {}

func (evacuateZone) isTarget(f *Facts, r *ledger.Rollout, node *corev1.Node) bool {
	if r.Stage == ledger.Restoring || !r.Work.Recorded {
		return machineTargets{}.isTarget(f, r, node)
	}
	drains := r.Fencing() && r.Spec.Mode == spec.ModeDrain
	return drains && snapshot.Zone(node) == r.Fence.Zone && !snapshot.Fargate(node) && !r.Work.Evacuated(node.UID)
}

func (evacuateZone) route(r *ledger.Rollout) ledger.Route {
	if r.Stage == ledger.Restoring {
		return ledger.Remove
	}
	return ledger.Evacuate
}

func (evacuateZone) fit(t *trial, a *assessment, h *ledger.Hold) []stranded {
	switch {
	case a.route.ShrinksPool():
		return t.fitRemoval(a, h)
	case replacementSettled(h):
		return t.fitHeldReplacement(a, h)
	}
	return t.fitElsewhere(a)
}

func (evacuateZone) admit(ad *admitter) {
	r := ad.rollout
	fenceMarks := ad.KeepFence(r)
	for _, m := range fenceMarks {
		ad.FenceFaults = append(ad.FenceFaults, m.Node)
	}
	if r.Stage == ledger.Restoring {
		ad.forgetGone()
	}
	left := ad.takeStock()
	otherMarks := filter(left.marks, func(m Marking) bool { return !slices.Contains(ad.FenceFaults, m.Node) })
	ad.Marks = append(fenceMarks, otherMarks...)

	if !ad.Halted {
		ad.block(ad.fenceBlocker())
	}
	if ad.mayStart() {
		ad.requeueBlocked()
		left.nodes = ad.makeWayForMovablePods(left.nodes)
		ad.start(left, ad.ledgerRoom(left))
		ad.reclaimBudget()
	}
	if r.Stage == ledger.Opening || r.Stage == ledger.Active {
		// Nodes join and leave the zone, so the total may fall as well as rise.
		r.Tally.Total = r.Tally.Done + r.Tally.Skipped + ad.unfinished()
	} else {
		// The nodes that a restore or an abort leaves undrained still count.
		ad.raiseTotal()
	}
}

func (evacuateZone) preview(b *builder, _ []*corev1.Node) {
	r := b.rollout
	b.block(cmp.Or(b.fenceRefusal(r), b.fenceTrouble(r, 0)))
	// The rest is played as it would go once those blockers are gone.
	r.Fence.Raised, b.WebhookErr = b.Now, nil
	for node := range b.Cluster.NodesLabelled(corev1.LabelTopologyZone, r.Fence.Zone) {
		b.sim.Taint(node.Name, mark.FenceTaint())
	}
	b.Staying = b.Facts.Staying(r)
	b.zone(r.Fence.Zone).After = 0
	b.remark(&b.Warnings, "zone/"+r.Fence.Zone, FenceCaveat)
}

// FenceCaveat says what a fence does not stop.
const FenceCaveat = "groups and autoscalers can still launch in the zone, and a group's health check can still replace an instance there; nodes that arrive are fenced too"

// fitElsewhere finds room outside a fenced zone, adding as few nodes as it can.
func (t *trial) fitElsewhere(a *assessment) []stranded {
	left := t.moveAll(slices.Concat(a.pods, t.displaced(a.pods)), placement.Preference{}, a.noteUnknown)
	a.needRoom = podsOf(left)
	var refused *status.Blocker
	for progress := true; progress && len(left) > 0; {
		progress = false
		for _, s := range t.sitesFor(a.machine.state) {
			template := t.template(s.pool, a)
			if template == nil {
				continue
			}
			before := t.sim.Checkpoint()
			added := t.add(template, s.zone)
			rest := t.moveAll(podsOf(left), placement.Preference{First: []string{added}}, a.noteUnknown)
			b := t.refusal(s)
			if len(rest) < len(left) && b == nil {
				a.sites = append(a.sites, s)
				left, progress = rest, true
				t.added[s.zone]++
				break
			}
			t.sim.Rollback(before)
			if len(rest) < len(left) && refused == nil {
				refused = b
			} else if len(rest) == len(left) {
				left = rest // What still stops them beside a new node is the cause worth naming.
			}
		}
	}
	if left = t.mustFit(left); len(left) > 0 {
		a.block(cmp.Or(refused, t.unreadPool(left)))
	}
	// Pods that are Pending already lose nothing by the drain, so they do not hold it up.
	return filter(left, func(s stranded) bool { return !unscheduled(s.pod) })
}

// template returns a node that shows what a pool launches, or nil if it has none.
func (t *trial) template(state *pool.State, a *assessment) *corev1.Node {
	if state == a.machine.state {
		return a.node
	}
	for _, m := range state.Machines {
		if node := t.Cluster.NodeByProviderID(m.ProviderID); node != nil {
			return node
		}
	}
	return nil
}
