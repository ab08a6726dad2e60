package node

import (
	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/cluster/marking"

	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tidegate/tidegate/internal/api/workload"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

// Cordon waits for a slot in the budget, takes it, and closes the node to new pods.
func (r *Steps) Cordon(ctx context.Context, req call.NodeRequest) (call.NodeResult, error) {
	return r.forward(ctx, req, (*task).cordon)
}

func (t *task) cordon(ctx context.Context) (wait.Verdict, error) {
	if t.h.State == ledger.Committed {
		return wait.Done, nil
	}
	if v, err := t.checkTarget(ctx); v != nil || err != nil {
		return *cmp.Or(v, &wait.Verdict{}), cmp.Or(err, t.queue(ctx, false))
	}
	if !t.h.HasSlot() {
		return t.awaitSlot(ctx)
	}
	s, err := t.subject(t.h.Machine)
	if err != nil || s.node == nil {
		return wait.Pending, err
	}
	if b, err := t.halted(s.Pool, t.h.Zone); b != nil || err != nil {
		return stop(b, err)
	}
	if v, err := t.close(ctx, s); !v.IsDone() || err != nil {
		return v, err
	}
	return wait.Done, t.decide(func(f *nodes.Facts) {
		t.noteWorkloads(f, f.Rules(t.rollout).Moving(s.node, f.Cluster.PodsOn(s.node.Name)))
	})
}

func (t *task) noteWorkloads(f *nodes.Facts, pods []*corev1.Pod) {
	for _, w := range eviction.Serving(f.Cluster, pods) {
		if !slices.ContainsFunc(t.Workloads, func(known workload.Owner) bool { return known.UID == w.UID }) {
			t.Workloads = append(t.Workloads, w)
		}
	}
}

func (t *task) awaitSlot(ctx context.Context) (wait.Verdict, error) {
	if t.h.Surges() {
		t.grace = cmp.Or(t.grace, time.Now()) // It was usable when the step before ended.
		if v, err := t.usable(ctx); !v.IsDone() || err != nil {
			return v, cmp.Or(err, t.queue(ctx, false))
		}
	}
	var gate nodes.Verdict
	ask := func(scope observe.Scope) (err error) {
		scope.Spec, scope.Pools = t.rollout.Spec, t.rollout.Pools
		if t.sight, err = t.Look(ctx, t.ledger, scope); err != nil {
			return err
		}
		return t.decide(func(f *nodes.Facts) { gate = f.Gate(t.rollout, t.h) })
	}
	err := ask(observe.Scope{Checks: true})
	if err == nil && len(gate.Blockers) == 0 && len(t.sight.Policy().Checks) > 0 {
		err = ask(observe.Scope{FreshChecks: true}) // The last node's drain may have changed the answer.
	}
	if err != nil || len(gate.Blockers) > 0 {
		return wait.Blocked(gate.Blockers...), cmp.Or(err, t.queue(ctx, gate.Queued))
	}

	// The same question again, now against the very book that the answer is written to.
	return wait.Acted, t.update(ctx, func() bool {
		if !t.mayAct() || t.h.HasSlot() {
			return false
		}
		return t.decide(func(f *nodes.Facts) {
			if len(f.Gate(t.rollout, t.h).Blockers) == 0 {
				f.Grant(t.rollout, t.h)
			}
		}) == nil && t.h.HasSlot()
	})
}

// queue joins or leaves the line for a slot. Others stand back only for holds that can use one.
func (t *task) queue(ctx context.Context, queued bool) error {
	if queued != t.h.Queued.IsZero() {
		return nil
	}
	return t.record(ctx, func() {
		if t.h.Queued = (time.Time{}); queued && t.h.Revoked == "" && !t.h.HasSlot() {
			t.h.Queued = time.Now().UTC()
		}
	})
}

// close cordons, taints and marks a node in one write, and does so again if someone lifts that.
// It is done once the cache shows it.
func (t *task) close(ctx context.Context, s subject) (wait.Verdict, error) {
	// Another rollout's hold stands still in a fenced zone. Its mark stays, and the fence keeps pods out.
	if other, held := mark.Held(s.node); held && other.Owner != t.owner() && t.h.Route == ledger.Evacuate && s.Machine == t.h.Machine {
		return wait.Done, nil
	}
	leavesBalancers := false
	if err := t.decide(func(f *nodes.Facts) { leavesBalancers = f.LeavesBalancers(t.rollout, s.node) }); err != nil {
		return wait.Verdict{}, err
	}
	edit := func(node *corev1.Node) {
		now := time.Now()
		// A fence keeps pods out already, and a cordon would make operators fail over those that stay.
		if t.h.Route == ledger.Evacuate && s.Machine == t.h.Machine {
			mark.Claim(node, t.owner(), now)
			return
		}
		mark.Cordon(node, t.owner(), now)
		if leavesBalancers {
			mark.Exclude(node, t.owner(), now)
		}
	}
	wanted := s.node.DeepCopy()
	if edit(wanted); !mark.HeldBy(wanted, t.owner()) {
		other, _ := mark.Held(s.node)
		return t.waiting(status.CompetingController, s.node.Name+" carries the mark of the rollout "+other.Rollout, "run tidegate cleanup for that rollout"), nil
	}
	if marking.SameNode(s.node, wanted) {
		return wait.Done, nil
	}
	// The ledger is read after the node. If the hold is undone after that, the undo changes the
	// node's version, and this write fails.
	_, err := marking.EditNode(ctx, t.Kube, s.node.Name, s.node.UID, func(node *corev1.Node) error {
		edit(node)
		return t.confirm(ctx)
	})
	return wait.Pending, err
}
