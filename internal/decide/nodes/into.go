package nodes

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// A ReplaceNodes with into is a move: it launches in one pool, the destination, and shrinks the others, its source pools.
// This file has what a move does as a whole. into_fit.go decides what it launches for one node, into_shape.go what such a
// new node is like, and into_undo.go which new nodes an undo keeps.

// destinationOf returns the ledger's record of where a job moves its nodes, which is zero for a job without into.
func destinationOf(job Job) ledger.Destination {
	if job.Into == "" {
		return ledger.Destination{}
	}
	s := job.Spec
	narrowed := s.NodeSelector != "" || len(s.Nodes) > 0 || s.OlderThan > 0
	return ledger.Destination{Pool: job.Into, TakesAll: s.Select == spec.SelectAll && !narrowed}
}

// sourcePools returns the pools that a move shrinks.
func sourcePools(pools []pool.Ref, into pool.Ref) []pool.Ref {
	return filter(pools, func(ref pool.Ref) bool { return ref != into })
}

// sourcePoolMachines returns the live machines of the pools that a move shrinks.
func (f *Facts) sourcePoolMachines(r *ledger.Rollout) []machine {
	return filter(f.machines(r), func(m machine) bool { return m.state.Ref != r.Into.Pool })
}

// launchPoolMachines returns the live machines of the pools that a rollout's new nodes come from.
func (f *Facts) launchPoolMachines(r *ledger.Rollout) []machine {
	refs := r.LaunchPools()
	return filter(f.machines(r), func(m machine) bool { return slices.Contains(refs, m.state.Ref) })
}

// countOneForOne records the size that the destination would have if each target got one new node. A node there that runs
// no workload is not added, since it can serve as one of those.
func (f *Facts) countOneForOne(r *ledger.Rollout, targets []*corev1.Node) {
	if !r.ChangesPool() {
		return
	}
	r.Into.OneForOne = map[string]int{}
	for _, node := range slices.Concat(filter(f.poolNodes(r.LaunchPools()), f.runsWorkload), f.countedOnce(r, targets)) {
		r.Into.OneForOne[snapshot.Zone(node)]++
	}
}

// belowMinimum stops a move if a source pool's minimum size would keep it from finishing. leaving are the machines still to go.
func (f *Facts) belowMinimum(r *ledger.Rollout, leaving []machine) *status.Blocker {
	if !r.ChangesPool() {
		return nil
	}
	for _, ref := range sourcePools(r.Pools, r.Into.Pool) {
		state := f.Pools[ref]
		count := len(filter(leaving, func(m machine) bool { return m.state == state }))
		// A size that an outsider has lowered has a pause of its own.
		if count == 0 || count <= state.Floor.Room || state.Excess > 0 {
			continue
		}
		return &status.Blocker{
			Reason: status.Misconfigured, Objects: []string{string(ref)},
			Message: fmt.Sprintf("moving %s out of %s would take it below its minimum (%s), which tidegate does not change",
				text.Count(count, "node"), ref, state.Floor.Limit),
			Remedies: []status.Remedy{status.FixBy(state.RemedyToShrinkBy(count)), status.Abort("leave the rest where they are")},
		}
	}
	return nil
}

// uncommittedTargets returns the target machines whose termination has not begun.
func (f *Facts) uncommittedTargets(r *ledger.Rollout) []machine {
	committedOrSkipped := map[ledger.Machine]bool{}
	for _, h := range r.Holds {
		committedOrSkipped[h.Machine] = h.State == ledger.Committed || h.Outcome() == ledger.Skipped
	}
	return filter(f.sourcePoolMachines(r), func(m machine) bool { return r.Removes(m.key()) && !committedOrSkipped[m.key()] })
}

// latecomers returns the machines that a move of every node would leave in its source pools, though nobody has skipped them.
func (f *Facts) latecomers(r *ledger.Rollout) []machine {
	if !r.Into.TakesAll {
		return nil
	}
	return filter(f.sourcePoolMachines(r), func(m machine) bool {
		return !r.Removes(m.key()) && !r.Work.Skipped.Has(m.key().Entry()) && r.HoldOnMachine(m.key()) == nil
	})
}

// takeOnLatecomers makes targets of the nodes that have joined a source pool since the move began, because that pool is
// meant to end empty. It gives up at overrunLimit, so that it does not race an autoscaler for ever.
func (ad *admitter) takeOnLatecomers() {
	r := ad.rollout
	room := overrunLimit(r) - r.Tally.Total
	for _, m := range ad.latecomers(r) {
		_, holder := ad.holdReplacedBy(m)
		switch {
		case room <= 0 || holder != nil:
		case ad.Node(m.key()) != nil:
			r.Work.Targets = r.Work.Targets.With(m.key().Entry())
			room--
		case ad.stillJoining(r, m):
			ad.Undecided = true
			ad.Note = fmt.Sprintf("%s has launched %s, which is moved too once it has joined", m.state.Ref, m.ID)
		}
	}
}

// latecomerWarnings names what keeps a source pool from being empty at the end of a move of every node.
func (f *Facts) latecomerWarnings(r *ledger.Rollout) []string {
	if !r.Into.TakesAll {
		return nil
	}
	var warnings []string
	late := f.latecomers(r)
	for _, ref := range sourcePools(r.Pools, r.Into.Pool) {
		state := f.Pools[ref]
		if count := state.Unfilled + len(filter(late, func(m machine) bool { return m.state == state })); count > 0 {
			warnings = append(warnings, fmt.Sprintf("%s is not empty: it has, or is about to launch, %s that the rollout has not moved; stop what adds them, such as an autoscaler, and start it again",
				ref, text.Count(count, "machine")))
		}
	}
	return warnings
}
