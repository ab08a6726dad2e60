package nodes

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/decide/budget"
	"github.com/tidegate/tidegate/internal/decide/placement"
)

// cost orders nodes by how much their removal disturbs.
type cost struct {
	healthy, pods, current int
	cpu                    int64
}

func (c cost) compare(o cost) int {
	return cmp.Or(cmp.Compare(c.healthy, o.healthy), cmp.Compare(c.pods, o.pods), cmp.Compare(c.cpu, o.cpu), cmp.Compare(c.current, o.current))
}

func (t *trial) cost(node *corev1.Node) cost {
	m := t.machineOf(node)
	c := cost{pods: len(t.rules.Moving(node, t.Cluster.PodsOn(node.Name))), cpu: t.Cluster.Requested(node.Name).MilliCPU}
	if budget.Trouble(node, m.Phase) == "" {
		c.healthy = 1
	}
	if m.Drift == "" {
		c.current = 1
	}
	return c
}

func (t *trial) byCost(nodes []*corev1.Node) []*corev1.Node {
	costs := make(map[*corev1.Node]cost, len(nodes))
	for _, node := range nodes {
		costs[node] = t.cost(node)
	}
	return slices.SortedStableFunc(slices.Values(nodes), func(a, b *corev1.Node) int { return costs[a].compare(costs[b]) })
}

// surplus returns by how many machines a scale-down's pools exceed its goal, once the holds in flight
// are done. It counts those that are still booting, and those that a pool has yet to launch.
func (f *Facts) surplus(r *ledger.Rollout) (surplus int, known bool) {
	if r.Spec.Kind != spec.ScaleDownNodes || r.Spec.To == nil {
		return 0, false
	}
	for _, ref := range r.Pools {
		surplus += f.Pools[ref].Unfilled
	}
	return surplus + len(f.lasting(r)) - *r.Spec.To, true
}

// lasting returns the machines that a rollout's pools will have once the holds in flight are done.
func (f *Facts) lasting(r *ledger.Rollout) []machine {
	passing := map[ledger.Machine]bool{}
	for _, h := range f.Ledger.Holds {
		switch {
		case h.Route == ledger.Remove && h.Outcome() == ledger.Done, h.Route == ledger.Replace && h.State == ledger.Committed:
			passing[h.Machine] = true
		case h.Route == ledger.Replace:
			passing[h.Replacement] = true
		}
	}
	return filter(f.machines(r), func(m machine) bool { return !passing[m.key()] })
}

// requeueSurplus gives up the latest holds of a scale-down that would now end below its goal.
func (ad *admitter) requeueSurplus() {
	surplus, _ := ad.surplus(ad.rollout)
	for _, h := range slices.Backward(ad.rollout.Holds) {
		// A machine that has gone already is not one that can be kept.
		if node := ad.Held(h); surplus < 0 && h.Revoked == "" && h.State != ledger.Committed && node != nil && ad.machineOf(node).alive() {
			h.Revoke(ledger.Requeued)
			surplus++
		}
	}
}

// chooseAgain gives a scale-down new targets when those that it has would not end at its goal: a pool
// has replaced one of them, or others have added or removed machines. It reports whether it did.
func (ad *admitter) chooseAgain(left remaining) bool {
	r := ad.rollout
	surplus, known := ad.surplus(r)
	if !known {
		return false
	}
	// No other node goes in place of one that a person has skipped.
	skipped := r.Tally.Skipped + len(filter(r.Holds, func(h *ledger.Hold) bool { return h.Outcome() == ledger.Skipped }))
	lasting := map[ledger.Machine]bool{}
	for _, m := range ad.lasting(r) {
		lasting[m.key()] = true
	}
	requeued := len(filter(r.Holds, func(h *ledger.Hold) bool { return h.Outcome() == ledger.Requeued && lasting[h.Machine] }))
	chosen := requeued + len(left.nodeless) + len(filter(left.nodes, func(node *corev1.Node) bool { return lasting[ad.machineOf(node).key()] }))
	wanted := max(0, min(max(chosen, surplus-skipped), surplus))
	if wanted == chosen {
		return false
	}

	// Machines in flight stay targets, and so do those whose Node may yet come back, as far as they are wanted.
	var entries []ledger.Entry
	open := wanted - requeued
	for _, h := range r.Holds {
		entries = append(entries, h.Machine.Entry())
	}
	for _, m := range left.nodeless {
		if open > 0 {
			entries, open = append(entries, m.Entry()), open-1
		}
	}
	candidates := filter(ad.poolNodes(r.Pools), func(node *corev1.Node) bool {
		m := ad.machineOf(node).key()
		return r.HoldOn(node.Name) == nil && lasting[m] && !r.Work.Skipped.Has(m.Entry())
	})
	ad.unchosen = max(0, open-len(candidates))
	if open < len(candidates) {
		candidates = ad.cheapest(r, candidates, open)
	}
	for _, node := range candidates {
		entries = append(entries, ad.machineOf(node).key().Entry())
	}
	r.Work.Targets = ledger.NewEntries(entries)
	return true
}

// awaitJoining is the wait of a scale-down that can reach its goal only by machines that have no Node yet.
func (ad *admitter) awaitJoining() status.Blocker {
	return status.Blocker{
		Reason: status.TerminationStalled, Wait: true,
		Message: fmt.Sprintf("%s must still go, and those that are left have not joined the cluster, so nothing shows that they are empty",
			text.Count(ad.unchosen, "machine")),
		Remedies: []status.Remedy{status.Fix("wait for them to join, or terminate them and lower the pool's size"), status.Abort("stop at this size")},
	}
}

// regrowing stops a scale-down that would drain nodes for ever, because something keeps adding them.
func regrowing(r *ledger.Rollout) *status.Blocker {
	if r.Spec.To == nil {
		return nil
	}
	rounds := r.Tally.Done / (2*r.Work.Planned + 3)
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
func (ad *admitter) overShrinking(targets []*corev1.Node) *status.Blocker {
	if len(ad.rollout.Holds) > 0 {
		return nil // The proof was made before they started, and pods in transit would blur it.
	}
	return ad.newTrial(ad.rollout).overShrinking(targets)
}

func (t *trial) overShrinking(targets []*corev1.Node) *status.Blocker {
	r := t.rollout
	if r.Spec.Kind != spec.ScaleDownNodes || AcceptsPending(r, "") {
		return nil
	}
	start := t.sim.Checkpoint()
	defer t.sim.Rollback(start)
	booting := len(t.unjoined(r))
	smallest := len(t.poolNodes(r.Pools)) + booting
	goal := smallest - len(targets)
	var first *status.Blocker
	for _, node := range t.byCost(targets) {
		before := t.sim.Checkpoint()
		t.shut(node.Name)
		left := t.moveAll(t.leaving(node), placement.Preference{Avoid: mark.Targeted}, nil)
		if len(left) == 0 {
			t.sim.RemoveNode(node.Name)
			smallest--
			continue
		}
		if t.sim.Rollback(before); first == nil {
			b := t.nowhere(node.Name, left)
			first = &b
		}
	}
	if first == nil {
		return nil
	}
	return &status.Blocker{
		Reason: first.Reason, Objects: first.Objects, Consent: unplaced(""),
		Wait:    booting > 0, // The proof cannot count their room until they have joined.
		Message: fmt.Sprintf("the pods would not fit on %s, and the smallest size that fits is %d: %s", text.Count(goal, "node"), smallest, first.Message),
		Remedies: []status.Remedy{
			status.Abort(fmt.Sprintf("end the rollout, and start one with to: %d", smallest)),
			status.Fix("remove pods or shrink their requests"), status.Approve("remove the nodes although pods will stay Pending"),
		},
	}
}
