package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/budget"
	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/mark"
	"github.com/tidegate/tidegate/internal/placement"
	"github.com/tidegate/tidegate/internal/pool"
	"github.com/tidegate/tidegate/internal/snapshot"
	"github.com/tidegate/tidegate/internal/spec"
	"github.com/tidegate/tidegate/internal/status"
	"github.com/tidegate/tidegate/internal/text"
)

// cheapest chooses n nodes to remove: each time from the fullest zone, the one that is cheapest to
// empty and whose pods can move. If too few can, the rest are chosen regardless, and will pause.
func (f *Facts) cheapest(r *hold.Rollout, nodes []*corev1.Node, n int) []*corev1.Node {
	// A check that fails for now is no reason to choose differently.
	calm := *f
	calm.Failing = nil
	t := calm.newTrial(r)

	size := map[string]int{}
	queues := map[string][]*corev1.Node{}
	for _, node := range t.byCost(nodes) {
		zone := snapshot.Zone(node)
		size[zone]++
		queues[zone] = append(queues[zone], node)
	}

	var chosen []*corev1.Node
	pick := func(accept func(*corev1.Node) bool) {
		passed := map[string][]*corev1.Node{}
		for len(chosen) < n && len(queues) > 0 {
			zone := slices.MinFunc(slices.Sorted(maps.Keys(queues)), func(a, b string) int {
				return cmp.Or(cmp.Compare(size[b], size[a]), t.cost(queues[a][0]).compare(t.cost(queues[b][0])))
			})
			node := queues[zone][0]
			if queues[zone] = queues[zone][1:]; len(queues[zone]) == 0 {
				delete(queues, zone)
			}
			if accept(node) {
				chosen = append(chosen, node)
				size[zone]--
			} else {
				passed[zone] = append(passed[zone], node)
			}
		}
		queues = passed
	}
	pick(func(node *corev1.Node) bool { return len(t.play(node).blockers) == 0 })
	pick(func(*corev1.Node) bool { return true })
	return chosen
}

// cost orders nodes by how much their removal disturbs.
type cost struct {
	healthy, pods, current int
	cpu                    int64
}

func (c cost) compare(o cost) int {
	return cmp.Or(cmp.Compare(c.healthy, o.healthy), cmp.Compare(c.pods, o.pods), cmp.Compare(c.cpu, o.cpu), cmp.Compare(c.current, o.current))
}

func (t *trial) cost(node *corev1.Node) cost {
	m := t.memberOf(node)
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

// surplus returns by how many members a scale-down's pools exceed its goal, once the holds in flight
// are done. Others may have removed nodes since the targets were chosen.
func (ad *admitter) surplus() (surplus int, known bool) {
	r := ad.rollout
	if r.Spec.Kind != spec.ScaleDownNodes || r.Spec.To == nil {
		return 0, false
	}
	passing := map[hold.Member]bool{}
	for _, h := range ad.Book.Holds {
		switch {
		case h.Route == hold.Remove && h.Outcome() == hold.Done, h.Route == hold.Replace && h.State == hold.Committed:
			passing[h.Member] = true
		case h.Route == hold.Replace:
			passing[h.Spare] = true
		}
	}
	for _, ref := range r.Pools {
		surplus += ad.Pools[ref].Unfilled
		for _, m := range ad.Pools[ref].Members {
			if m.Phase != pool.Terminating && !passing[hold.Member{Pool: ref, ID: m.ID}] {
				surplus++
			}
		}
	}
	return surplus - *r.Spec.To, true
}

// requeueSurplus gives up the latest holds of a scale-down that would now end below its goal.
func (ad *admitter) requeueSurplus() {
	surplus, _ := ad.surplus()
	for _, h := range slices.Backward(ad.rollout.Holds) {
		// A machine that has gone already is not one that can be kept.
		if node := ad.Held(h); surplus < 0 && h.Revoked == "" && h.State != hold.Committed && node != nil && ad.memberOf(node).alive() {
			h.Revoke(hold.Requeued)
			surplus++
		}
	}
}

// keepSize returns how many more nodes may go. With none, and none in flight, the targets are let off.
func (ad *admitter) keepSize(surplus int, targets []*corev1.Node) int {
	if surplus <= 0 && len(ad.rollout.Holds) == 0 {
		for _, node := range targets {
			ad.Marks = append(ad.Marks, Marking{Node: node.Name})
		}
	}
	return surplus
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
	smallest := len(t.poolNodes(r.Pools))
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
		Message: fmt.Sprintf("the pods would not fit on %s, and the smallest size that fits is %d: %s", text.Count(goal, "node"), smallest, first.Message),
		Remedies: []status.Remedy{
			status.Abort(fmt.Sprintf("end the rollout, and start one with to: %d", smallest)),
			status.Fix("remove pods or shrink their requests"), status.Approve("remove the nodes although pods will stay Pending"),
		},
	}
}
