package nodes

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/decide/placement"
)

// scaleDownNodes removes the named nodes of some pools, or as many as it takes to reach a size.
type scaleDownNodes struct{ machineTargets }

func init() { kinds[spec.ScaleDownNodes] = scaleDownNodes{} }

func (scaleDownNodes) targets(f *Facts, r *ledger.Rollout, job Job) ([]*corev1.Node, error) {
	nodes, err := f.narrowToNamed(job, f.poolNodes(job.Pools))
	if err != nil {
		return nil, err
	}
	if surplus, known := f.surplus(r); known {
		return f.cheapest(r, f.lastingNodes(r, nodes), surplus), nil
	}
	return nodes, nil
}

func (scaleDownNodes) route(*ledger.Rollout) ledger.Route { return ledger.Remove }

func (scaleDownNodes) fit(t *trial, a *assessment, h *ledger.Hold) []stranded {
	return t.fitRemoval(a, h)
}

func (scaleDownNodes) admit(ad *admitter) {
	left := ad.takeStock()
	changed, unchosen := ad.chooseAgain(left)
	if changed {
		left = ad.takeStock()
	}
	ad.Pending += unchosen
	if ad.mayStart() {
		ad.requeueBlocked()
		ad.requeueSurplus()
		ad.start(left, ad.roomToShrink(left))
		if unchosen > 0 && len(left.nodes) == 0 && len(ad.rollout.Holds) == 0 {
			ad.block(awaitJoining(unchosen))
		}
	}
	ad.countMachines()
}

func (scaleDownNodes) preview(b *builder, targets []*corev1.Node) {
	b.block(b.overShrinking(targets))
}

// fitRemoval judges a node that goes with nothing in its place.
func (t *trial) fitRemoval(a *assessment, h *ledger.Hold) []stranded {
	a.block(t.floor(a, h))
	return t.moveAll(a.pods, placement.Preference{Avoid: mark.Targeted}, a.noteUnknown)
}

// roomToShrink returns how many more nodes a scale-down may start on, before any budget.
func (ad *admitter) roomToShrink(left remaining) int {
	r, room := ad.rollout, ad.ledgerRoom(left)
	if surplus, known := ad.surplus(r); known {
		room = min(room, surplus)
	}
	if room <= 0 {
		return 0
	}
	blocker := regrowing(r)
	// With holds in flight the fit has been checked already, and pods in transit would blur the answer.
	if blocker == nil && len(r.Holds) == 0 {
		blocker = ad.newTrial(r).overShrinking(left.nodes)
	}
	if blocker != nil {
		ad.block(blocker)
		return 0
	}
	return room
}

// surplus returns by how many machines a scale-down's pools exceed its goal, once the holds in flight
// are done. It counts those that are still booting, and those that a pool has yet to launch.
func (f *Facts) surplus(r *ledger.Rollout) (surplus int, known bool) {
	if r.Spec.To == nil {
		return 0, false
	}
	for _, ref := range r.Pools {
		surplus += f.Pools[ref].Unfilled
	}
	return surplus + len(f.lastingMachines(r)) - *r.Spec.To, true
}

// lastingMachines returns the machines that a rollout's pools will have once the holds in flight are done. It leaves
// out those that an evacuation has added and its restore will remove.
func (f *Facts) lastingMachines(r *ledger.Rollout) []machine {
	temporary := map[ledger.Machine]bool{}
	for _, other := range f.Ledger.Rollouts {
		for _, added := range other.Fence.Added {
			temporary[added] = other.Working()
		}
	}
	for _, h := range f.Ledger.Holds {
		switch {
		case h.Route.ShrinksPool() && h.Outcome() == ledger.Done, h.Route.ReplacesFirst() && h.State == ledger.Committed:
			temporary[h.Machine] = true
		case h.Route.ChangesPool() && h.Revoked == "":
			temporary[h.Machine] = true
		case h.Route.ReplacesFirst(), h.Route.UnderFence():
			temporary[h.Replacement] = true
		}
	}
	return filter(f.machines(r), func(m machine) bool { return !temporary[m.key()] })
}

// lastingMachineSet is lastingMachines as a set.
func (f *Facts) lastingMachineSet(r *ledger.Rollout) map[ledger.Machine]bool {
	lasting := map[ledger.Machine]bool{}
	for _, m := range f.lastingMachines(r) {
		lasting[m.key()] = true
	}
	return lasting
}

// lastingNodes returns those of the nodes whose machines are lasting.
func (f *Facts) lastingNodes(r *ledger.Rollout, nodes []*corev1.Node) []*corev1.Node {
	lasting := f.lastingMachineSet(r)
	return filter(nodes, func(node *corev1.Node) bool { return lasting[f.machineOf(node).key()] })
}

// requeueSurplus gives up the latest holds of a scale-down that would now end below its goal.
func (ad *admitter) requeueSurplus() {
	surplus, _ := ad.surplus(ad.rollout)
	for _, h := range slices.Backward(ad.rollout.Holds) {
		if surplus < 0 && ad.canKeep(h) {
			h.Revoke(ledger.Requeued)
			surplus++
		}
	}
}

// canKeep reports whether giving a hold up would leave its machine in the pool.
func (f *Facts) canKeep(h *ledger.Hold) bool {
	node := f.Held(h)
	return h.Revoked == "" && h.State != ledger.Committed && node != nil && f.machineOf(node).alive()
}

// chooseAgain gives a scale-down new targets when those that it has would not end at its goal: a pool
// has replaced one of them, or others have added or removed machines. unchosen is how many more
// machines must go than there are Nodes to choose from.
func (ad *admitter) chooseAgain(left remaining) (changed bool, unchosen int) {
	r := ad.rollout
	surplus, known := ad.surplus(r)
	if !known {
		return false, 0
	}
	// No other node goes in place of one that a person has skipped.
	skipped := r.Tally.Skipped + len(filter(r.Holds, func(h *ledger.Hold) bool { return h.Outcome() == ledger.Skipped }))
	lasting := ad.lastingMachineSet(r)
	requeued := len(filter(r.Holds, func(h *ledger.Hold) bool { return h.Outcome() == ledger.Requeued && lasting[h.Machine] }))
	pending := len(filter(left.nodes, func(node *corev1.Node) bool { return lasting[ad.machineOf(node).key()] }))
	chosen := requeued + pending + len(left.nodeless)
	// Keep what is chosen, add what the goal still needs, and never go past the goal.
	wanted := max(chosen, surplus-skipped)
	wanted = min(wanted, max(0, surplus))
	if wanted == chosen {
		return false, 0
	}

	// Machines in flight stay targets, and so do those whose Node may yet come back, as far as they are wanted.
	var entries []ledger.Entry
	open := wanted - requeued
	for _, h := range r.Holds {
		entries = append(entries, h.Machine.Entry())
	}
	for _, m := range left.nodeless {
		if open > 0 {
			entries = append(entries, m.Entry())
			open--
		}
	}
	candidates := filter(ad.poolNodes(r.Pools), func(node *corev1.Node) bool {
		m := ad.machineOf(node).key()
		return r.HoldOn(node.Name) == nil && lasting[m] && !r.Work.Skipped.Has(m.Entry())
	})
	unchosen = max(0, open-len(candidates))
	if open < len(candidates) {
		candidates = ad.cheapest(r, candidates, open)
	}
	for _, node := range candidates {
		entries = append(entries, ad.machineOf(node).key().Entry())
	}
	r.Work.Targets = ledger.NewEntries(entries)
	return true, unchosen
}

// awaitJoining is the wait of a scale-down that can reach its goal only by machines that have no Node yet.
func awaitJoining(unchosen int) *status.Blocker {
	return &status.Blocker{
		Reason: status.TerminationStalled, Wait: true,
		Message: fmt.Sprintf("%s must still go, and those that are left have not joined the cluster, so nothing shows that they are empty",
			text.Count(unchosen, "machine")),
		Remedies: []status.Remedy{status.Fix("wait for them to join, or terminate them and lower the pool's size"), status.Abort("stop at this size")},
	}
}

// regrowing stops a scale-down that would drain nodes for ever, because something keeps adding them.
func regrowing(r *ledger.Rollout) *status.Blocker {
	if r.Spec.To == nil {
		return nil
	}
	// A person is asked again each time that a little over twice the planned number has been removed.
	rounds := r.Tally.Done / overrunLimit(r)
	consent := fmt.Sprint("keep shrinking:", rounds)
	if rounds == 0 || r.Approved(consent) {
		return nil
	}
	return &status.Blocker{
		Reason: status.CompetingController, Manual: true, Consent: consent,
		Message: fmt.Sprintf("%s have been removed where %d were planned, and the pools are still above %d, so something keeps adding nodes",
			text.Count(r.Tally.Done, "node"), r.Work.Planned, *r.Spec.To),
		Remedies: []status.Remedy{status.Approve("go on removing nodes"), status.Abort("stop at this size")},
	}
}

// overShrinking blocks a scale-down, before it evicts anything, if its pods would not all fit in the end.
func (t *trial) overShrinking(targets []*corev1.Node) *status.Blocker {
	r := t.rollout
	if AcceptsPending(r, "") {
		return nil
	}
	start := t.sim.Checkpoint()
	defer t.sim.Rollback(start)
	booting := len(t.unjoined(r))
	smallest := len(t.lastingNodes(r, t.poolNodes(r.Pools))) + booting
	goal := smallest - len(targets)
	var first *status.Blocker
	for _, node := range t.byCost(targets) {
		before := t.sim.Checkpoint()
		t.shut(node.Name)
		left := t.mustFit(t.moveAll(t.leaving(node), placement.Preference{Avoid: mark.Targeted}, nil))
		if len(left) == 0 || t.fitOnceRemoved(node.Name, left) {
			t.sim.RemoveNode(node.Name)
			smallest--
			continue
		}
		t.sim.Rollback(before)
		if first == nil {
			first = new(t.nowhere(node.Name, left))
		}
	}
	if first == nil {
		return nil
	}
	return &status.Blocker{
		Reason: first.Reason, Objects: first.Objects, Consent: unplaced(""),
		Wait:    booting > 0, // Their room cannot be counted until they have joined.
		Message: fmt.Sprintf("the pods would not fit on %s, and the smallest size that fits is %d: %s", text.Count(goal, "node"), smallest, first.Message),
		Remedies: []status.Remedy{
			status.Abort(fmt.Sprintf("end the rollout, and start one with to: %d", smallest)),
			status.Fix("remove pods or shrink their requests"), status.Approve("remove the nodes although pods will stay Pending"),
		},
	}
}
