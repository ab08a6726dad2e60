package nodes

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// remaining is the work that a rollout has left and has no hold on.
type remaining struct {
	// nodes are sorted by name.
	nodes []*corev1.Node
	// nodeless are target machines that run although their Node is gone.
	nodeless []ledger.Machine
	// marks put right the target marks that differ from the ledger.
	marks []Marking
}

// key names the machine as the ledger does. It is zero for a node of no known pool.
func (m machine) key() ledger.Machine {
	if m.state == nil {
		return ledger.Machine{}
	}
	return ledger.Machine{Pool: m.state.Ref, ID: m.ID}
}

// Record enters a rollout's targets in the ledger.
func (f *Facts) Record(r *ledger.Rollout, targets []*corev1.Node) {
	r.Work.Recorded, r.Work.Planned = true, len(targets)
	kindOf(r).record(f, r, targets)
}

// machineTargets is the part of a kind whose targets are a list of machines to terminate.
type machineTargets struct{}

func (machineTargets) record(f *Facts, r *ledger.Rollout, targets []*corev1.Node) {
	var entries []ledger.Entry
	for _, node := range targets {
		entries = append(entries, f.machineOf(node).key().Entry())
	}
	r.Work.Targets = ledger.NewEntries(entries)
	// A machine that is still joining could not be selected, so the result warns of it.
	r.Work.OtherDrifted = len(filter(f.drifted(r), func(m machine) bool { return !f.stillJoining(r, m) }))
}

func (machineTargets) isTarget(f *Facts, r *ledger.Rollout, node *corev1.Node) bool {
	if m := f.machineOf(node); r.Work.Recorded && m.state != nil {
		return r.Removes(m.key())
	}
	// The ledger cannot name a Node whose machine has left its pool, so its label decides.
	behindFence := r.Stage == ledger.Restoring && snapshot.Zone(node) == r.Fence.Zone
	return !behindFence && node.Labels[mark.TargetKey(r.ID)] != ""
}

// recordMarks enters the targets of a rollout that an earlier release opened, which kept only marks.
func (f *Facts) recordMarks(r *ledger.Rollout) {
	var targets []*corev1.Node
	key := mark.TargetKey(r.ID)
	for _, node := range f.Cluster.Nodes() {
		switch {
		case mark.HasAnyOfTarget(node, key) || r.HoldOn(node.Name) != nil:
			targets = append(targets, node)
		case mark.FencedBy(node) == r.ID && r.Spec.Mode == spec.ModeDrain:
			r.Work.Emptied = r.Work.Emptied.With(ledger.NodeEntry(node.UID))
		}
	}
	f.Record(r, targets)
}

// IsTarget reports whether a rollout still has to do a node.
func (f *Facts) IsTarget(r *ledger.Rollout, node *corev1.Node) bool {
	return kindOf(r).isTarget(f, r, node)
}

// MayMark reports whether a target may be marked now. Marks keep pods off a node, so another rollout's replacement is
// marked only after that rollout has released its hold. An evacuation marks its targets at once.
func (f *Facts) MayMark(r *ledger.Rollout, target *corev1.Node) bool {
	_, h := f.otherHoldReplacedBy(r, target)
	return h == nil || evacuating(r)
}

// remaining compares the ledger's record with the cluster and the pools.
func (f *Facts) remaining(r *ledger.Rollout) remaining {
	heldNodes, heldMachines := map[string]bool{}, map[ledger.Machine]bool{}
	for _, h := range r.Holds {
		heldNodes[h.Node], heldMachines[h.Machine] = true, true
	}

	var left remaining
	key := mark.TargetKey(r.ID)
	for _, node := range f.Cluster.Nodes() {
		// A hold's own steps remove its node's marks, just before the ledger says why.
		if heldNodes[node.Name] {
			continue
		}
		target := f.IsTarget(r, node)
		if target {
			left.nodes = append(left.nodes, node)
		}
		wanted := target && f.MayMark(r, node)
		if wanted && !mark.HasAllOfTarget(node, key) || !wanted && mark.HasAnyOfTarget(node, key) {
			left.marks = append(left.marks, f.marking(r, node))
		}
	}
	left.nodeless = filter(f.Nodeless(r), func(m ledger.Machine) bool { return !heldMachines[m] })
	return left
}

// Nodeless returns a rollout's target machines that run although their Node is gone. A kubelet
// registers again when it restarts, and its pods may never have stopped.
func (f *Facts) Nodeless(r *ledger.Rollout) []ledger.Machine {
	return filter(f.unjoined(r), r.Removes)
}

// stillJoining reports whether a machine has no Node, and is young enough for one to be expected.
func (f *Facts) stillJoining(r *ledger.Rollout, m machine) bool {
	return f.Node(m.key()) == nil && m.Phase != pool.Off && f.Now.Sub(m.Created) < r.Spec.ReadyTimeout.Std()
}

// unjoined returns the live machines of a rollout's pools that have no Node.
func (f *Facts) unjoined(r *ledger.Rollout) []ledger.Machine {
	var machines []ledger.Machine
	for _, m := range f.machines(r) {
		if f.Cluster.NodeByProviderID(m.ProviderID) == nil {
			machines = append(machines, m.key())
		}
	}
	return machines
}

// machines returns the machines of a rollout's pools, less those that are being terminated.
func (f *Facts) machines(r *ledger.Rollout) []machine {
	var machines []machine
	for _, ref := range r.Pools {
		state := f.Pools[ref]
		if state == nil {
			continue
		}
		for _, m := range state.Machines {
			if m.Phase != pool.Terminating {
				machines = append(machines, machine{m, state})
			}
		}
	}
	return machines
}

func nodelessBlocker(m ledger.Machine) status.Blocker {
	return status.Blocker{
		Reason: status.TerminationStalled, Objects: []string{"instance/" + m.ID, string(m.Pool)}, Wait: true,
		Message:  fmt.Sprintf("the Node of %s was deleted while the machine runs, so nothing shows that it is empty", m.ID),
		Remedies: []status.Remedy{status.Fix("restart its kubelet so that it registers again, or terminate the machine"), status.Skip(m.ID)},
	}
}

// followNodes keeps each hold with its machine when that has registered again, as a new Node.
func (ad *admitter) followNodes() {
	for _, h := range ad.rollout.Holds {
		if node := ad.Node(h.Machine); node != nil {
			h.FollowNode(node.Name, node.UID)
		}
	}
}

// drifted returns the drifted machines of a rollout's pools that are neither its targets nor skipped.
func (f *Facts) drifted(r *ledger.Rollout) []machine {
	return filter(f.machines(r), func(m machine) bool {
		return m.Drift != "" && !r.Removes(m.key()) && !r.Work.Skipped.Has(m.key().Entry())
	})
}

// overrunLimit is how many nodes a rollout may do before it concludes that something keeps adding them: about twice its plan.
func overrunLimit(r *ledger.Rollout) int { return 2*r.Work.Planned + 3 }
