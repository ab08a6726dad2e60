package nodes

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/budget"
	"github.com/tidegate/tidegate/internal/decide/health"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// Verdict is the answer to a hold that asks for a slot. With no blockers, it may have one.
type Verdict struct {
	Blockers []status.Blocker
	// Queued means that nothing but the budget stands in the way.
	Queued bool
	// Ahead counts the rollout's other nodes in flight and their pods, if the hold waits for nodes in flight. When it falls,
	// the wait has made progress.
	Ahead int
}

// Gate decides whether a hold may cordon its node.
func (f *Facts) Gate(r *ledger.Rollout, h *ledger.Hold) Verdict {
	if b := f.Halt(r); b != nil {
		b.Wait = true // The rollout shows it at once.
		return Verdict{Blockers: []status.Blocker{*b}}
	}
	if b := HealthWait(r, h); b != nil {
		return Verdict{Blockers: []status.Blocker{*b}}
	}
	if !f.present(h) {
		return Verdict{Blockers: []status.Blocker{{Reason: status.TerminationStalled, Node: h.Node, Message: "the node is leaving the cluster", Wait: true}}}
	}
	node := f.Held(h)
	a := f.newTrial(r).assess(node, h)
	if a.provisional {
		return f.behindOthers(r, h, a.blockers...)
	}
	if len(a.blockers) > 0 {
		// requeueBlocked is about to give such a hold up. Admission then launches what is missing, or reports the blocker in its turn.
		if f.requeueWastesNothing(h) {
			a.onlyWait()
		}
		return Verdict{Blockers: a.blockers}
	}
	if a.lacksNodes() {
		return Verdict{Blockers: []status.Blocker{*awaitOthers(h.Node, "its pods need one more new node")}}
	}
	if d := budget.NewBoard(f.Facts).Cordon(r, h); d != nil && !h.ClosedForJobs() {
		v := Verdict{Blockers: []status.Blocker{d.Blocker()}}
		if d.Own {
			v = f.behindOthers(r, h, v.Blockers...)
		}
		v.Queued = true
		return v
	}
	if b := f.contention(r, h, node); b != nil {
		return f.behindOthers(r, h, *b)
	}
	return Verdict{}
}

// behindOthers is the verdict of a hold that waits for nodes in flight.
func (f *Facts) behindOthers(r *ledger.Rollout, h *ledger.Hold, blockers ...status.Blocker) Verdict {
	ahead := f.workAhead(r, h)
	// Two holds that are closed for their jobs could each be waiting for the other.
	behind := ahead > 0 && (!h.HasSlot() || slices.ContainsFunc(r.Holds, hasBegunDrain))
	for i := range blockers {
		blockers[i].Behind = blockers[i].Wait && behind
	}
	return Verdict{Blockers: blockers, Ahead: ahead}
}

// workAhead counts the nodes of a rollout's other holds that are under way, and the pods on them. It leaves out other
// rollouts, whose work may go on for ever without helping this hold.
func (f *Facts) workAhead(r *ledger.Rollout, self *ledger.Hold) int {
	work := 0
	for _, h := range r.Holds {
		if h != self && underWay(h) {
			work += 1 + len(f.Cluster.PodsOn(h.Node))
		}
	}
	return work
}

// othersUnderWay reports whether another hold, of any rollout, is under way or has a replacement that is still starting.
func (f *Facts) othersUnderWay(self *ledger.Hold) bool {
	for _, h := range f.Ledger.Holds {
		if h != self && (underWay(h) || f.replacementStarts(h)) {
			return true
		}
	}
	return false
}

// someNodeIsStarting reports whether any node has the taint that it joins with. No hold may have claimed it yet.
func (f *Facts) someNodeIsStarting() bool {
	notReady := func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeNotReady }
	return slices.ContainsFunc(f.Cluster.Nodes(), func(node *corev1.Node) bool { return slices.ContainsFunc(node.Spec.Taints, notReady) })
}

func (f *Facts) replacementStarts(h *ledger.Hold) bool {
	node := f.Node(h.Replacement)
	return node != nil && h.AwaitsDrain() && f.Unusable(node) != ""
}

// underWay reports whether a hold has a slot, and can finish by itself. A kept node stays until its stage has passed.
func underWay(h *ledger.Hold) bool { return h.HasSlot() && !h.IsKept() }

// present reports whether a hold's node is still there and, unless the route keeps it, still in its pool.
func (f *Facts) present(h *ledger.Hold) bool {
	node := f.Held(h)
	return node != nil && (h.Route.KeepsNode() || f.machineOf(node).state != nil)
}

// contention returns a wait if the node's pods fit, but not beside those that are already moving.
func (f *Facts) contention(r *ledger.Rollout, h *ledger.Hold, node *corev1.Node) *status.Blocker {
	t := f.newTrial(r)
	t.shut(node.Name)
	others := t.playOthers(h, false)
	a := t.assess(node, h)
	if b := cmp.Or(t.crowded(a, h), t.lastOutRival(a, h), t.limitTakenUntilReturn(a, h), f.roomNeededByEarlier(r, h)); b != nil {
		return b
	}
	fitsBesideOthers := len(a.blockers) == 0 && !a.lacksNodes()
	if others == 0 || fitsBesideOthers {
		return nil
	}
	return awaitOthers(node.Name, "the room that its pods need may go to pods that are already moving")
}

// Grant gives a hold the slot that Gate has allowed it.
func (f *Facts) Grant(r *ledger.Rollout, h *ledger.Hold) {
	t := f.newTrial(r)
	pods := filter(t.leaving(f.Held(h)), t.needsPlace)
	bound := len(filter(pods, t.bound))
	h.NoteNode(bound > 0, bound < len(pods), lastingTaints(f.Held(h)))
	h.NoteBrokenDaemons(t.lastingBrokenDaemons(f.Held(h)))
	if judgesNodes(r) {
		health.NoteBaseline(t.rules, []*corev1.Node{f.Held(h)})
	}
	f.Ledger.GrantSlot(h)
}

func awaitOthers(node, why string) *status.Blocker {
	return &status.Blocker{
		Reason: status.PodsUnschedulable, Node: node, Message: "the node waits because " + why, Wait: true,
		Remedies: []status.Remedy{status.Fix("free the other nodes in flight, or add capacity"), status.Skip(node)},
	}
}

// Overdrawn reports whether a hold that has launched nothing yet may no longer do so.
func (f *Facts) Overdrawn(r *ledger.Rollout, h *ledger.Hold) bool {
	return r.ReachedMaxFailures() || budget.NewBoard(f.Facts).Overdrawn(r, h)
}

// Need returns what a hold's replacement must have room for.
func (f *Facts) Need(r *ledger.Rollout, h *ledger.Hold) pool.Need {
	node := f.Held(h)
	if state := f.Pools[h.Replacement.Pool]; !f.idle(h) || !state.OnDemand {
		return pool.Need{}
	}
	t := f.newTrial(r)
	t.playOthers(h, true)
	need := pool.Need{DaemonPods: filter(f.Cluster.PodsOn(node.Name), snapshot.DaemonPod)}
	pods := t.leaving(node)
	if needRoom := t.assess(node, nil).needRoom; len(needRoom) > 0 {
		pods = needRoom
	}
	for _, pod := range filter(pods, t.needsPlace) {
		need.Pods = append(need.Pods, t.successor(pod))
	}
	if r.ChangesPool() {
		need.Pods = f.podsForOneNode(r, h, need)
	}
	return need
}
