package node

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/workload"
	"github.com/tidegate/tidegate/internal/cluster/marking"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

// Cordon waits for a slot in the budget, takes it, and closes the node to new pods.
func (r *Steps) Cordon(ctx context.Context, req call.NodeRequest) (call.NodeResult, error) {
	return r.runUnlessRevoked(ctx, req, (*task).cordon)
}

func (t *task) cordon(ctx context.Context) (wait.Verdict, error) {
	if t.h.State == ledger.Committed {
		return wait.Done, nil
	}
	if v, err := t.checkTarget(ctx); !v.IsDone() || err != nil {
		return v, cmp.Or(err, t.queue(ctx, false))
	}
	if t.h.AwaitsDrain() {
		return t.awaitSlot(ctx)
	}
	s, err := t.subject(t.h.Machine)
	if err != nil || s.node == nil {
		return wait.Pending, err
	}
	if v, err := t.checkHalt(s.Pool, t.h.Zone); !v.IsDone() || err != nil {
		return v, err
	}
	if v, err := t.closeNode(ctx, s); !v.IsDone() || err != nil {
		return v, err
	}
	return wait.Done, t.decide(func(f *nodes.Facts) {
		t.noteWorkloads(f, f.Rules(t.rollout).Moving(s.node, f.Cluster.PodsOn(s.node.Name)))
	})
}

func (t *task) noteWorkloads(f *nodes.Facts, pods []*corev1.Pod) {
	for _, w := range f.Rules(t.rollout).Serving(pods) {
		if !slices.ContainsFunc(t.Workloads, func(known workload.Owner) bool { return known.UID == w.UID }) {
			t.Workloads = append(t.Workloads, w)
		}
	}
}

func (t *task) awaitSlot(ctx context.Context) (wait.Verdict, error) {
	if t.h.Surges() {
		if v, err := t.awaitReplacements(ctx, (*task).stillUsable); !v.IsDone() || err != nil {
			return v, cmp.Or(err, t.queue(ctx, false))
		}
	}
	return t.passGate(ctx, func(f *nodes.Facts) { f.Grant(t.rollout, t.h) })
}

// passGate calls grant, as a change of the ledger, once nothing keeps the hold from a slot.
func (t *task) passGate(ctx context.Context, grant func(*nodes.Facts)) (wait.Verdict, error) {
	gate, err := t.askGate(ctx, observe.Scope{Checks: true})
	if err == nil && len(gate.Blockers) == 0 && len(t.sight.Policy().Checks) > 0 {
		gate, err = t.askGate(ctx, observe.Scope{FreshChecks: true}) // The last node's drain may have changed the answer.
	}
	if err != nil || len(gate.Blockers) > 0 {
		t.Memo.Left = gate.Ahead
		return wait.Blocked(gate.Blockers...), cmp.Or(err, t.queue(ctx, gate.Queued))
	}

	// The same question again, now against the very ledger that the answer is written to.
	return wait.Acted, t.update(ctx, func() bool {
		if !t.attempt().MayAct() || !t.h.AwaitsDrain() {
			return false
		}
		before := t.h.Slot
		err := t.decide(func(f *nodes.Facts) {
			if len(f.Gate(t.rollout, t.h).Blockers) == 0 {
				grant(f)
			}
		})
		return err == nil && t.h.Slot != before
	})
}

// askGate asks whether the hold may have a slot now.
func (t *task) askGate(ctx context.Context, scope observe.Scope) (nodes.Verdict, error) {
	scope.Spec, scope.Pools = t.rollout.Spec, t.rollout.Pools
	if err := t.look(ctx, scope); err != nil {
		return nodes.Verdict{}, err
	}
	return ask(t, func(f *nodes.Facts) nodes.Verdict { return f.Gate(t.rollout, t.h) })
}

// queue joins or leaves the line for a slot. Others stand back only for holds that can use one.
func (t *task) queue(ctx context.Context, queued bool) error {
	inLine := !t.h.Queued.IsZero()
	if queued == inLine {
		return nil
	}
	return t.record(ctx, func() {
		if queued {
			t.h.JoinQueue(t.Now())
		} else {
			t.h.LeaveQueue()
		}
	})
}

// closeNode cordons, taints and marks a node in one write, and does so again if someone lifts that.
// It is done once the cache shows it.
func (t *task) closeNode(ctx context.Context, s subject) (wait.Verdict, error) {
	// Another rollout's hold stands still in a fenced zone. Its mark stays, and the fence keeps pods out.
	if other, held := mark.Held(s.node); held && other.Owner != t.owner() && t.evacuates(s.Machine) {
		return wait.Done, nil
	}
	leavesBalancers, err := ask(t, func(f *nodes.Facts) bool { return f.LeavesBalancers(t.rollout, s.node) })
	if err != nil {
		return wait.Verdict{}, err
	}
	edit := func(node *corev1.Node) {
		now := t.Now()
		// A fence keeps pods out already, and a cordon would make operators fail over those that stay.
		if t.evacuates(s.Machine) {
			mark.Claim(node, t.owner(), now)
			return
		}
		// A replacement that is undone as it joins has no mark yet, and would pass for a target.
		if t.h.ReplacedBy(s.Machine) {
			mark.AsReplacement(node, t.replacementMark())
		}
		mark.Cordon(node, t.owner(), now)
		if leavesBalancers {
			mark.Exclude(node, t.owner(), now)
		}
	}
	wanted := s.node.DeepCopy()
	edit(wanted)
	if !mark.HeldBy(wanted, t.owner()) {
		other, _ := mark.Held(s.node)
		return t.waiting(status.CompetingController, s.node.Name+" carries the mark of the rollout "+other.Rollout, "run tidegate cleanup for that rollout"), nil
	}
	if marking.SameNode(s.node, wanted) {
		return wait.Done, nil
	}
	// The ledger is read after the node. If the hold is undone after that, the undo changes the
	// node's version, and this write fails.
	_, err = marking.EditNode(ctx, t.Kube, s.node.Name, s.node.UID, func(node *corev1.Node) error {
		edit(node)
		return t.checkMayAct(ctx)
	})
	return wait.Pending, err
}
