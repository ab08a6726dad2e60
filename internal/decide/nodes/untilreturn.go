package nodes

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/api/workload"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/placement"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// In maintenance no new node comes, so a pod that fits nowhere else stays Pending until its own node returns. Such pods
// leave last and together. A pod that only lacks room may wait too, as long as its workload can spare it.

// fitUntilReturn moves the pods that can run elsewhere, and returns those that can neither do that nor wait for the node.
func (t *trial) fitUntilReturn(a *assessment, h *ledger.Hold) []stranded {
	// Such room as there is goes to the pods that could not wait.
	pods := slices.Concat(filter(a.pods, t.rules.StartsFirst), slices.DeleteFunc(slices.Clone(a.pods), t.rules.StartsFirst))
	left := t.mustFit(t.moveAll(pods, placement.Preference{Avoid: mark.Targeted}, a.noteUnknown))
	if !snapshot.NodeReady(a.node) {
		return nil // Its pods are down already, and lose nothing by waiting.
	}
	if better := t.betterAfterOthers(left, h); better != nil {
		a.block(awaitOthers(a.node.Name, eviction.Name(better)+" may find room once the nodes in flight are back"))
		a.provisional = true
		return nil
	}
	a.needRoom = podsOf(left)
	if refused := t.cannotWait(left); len(refused) > 0 {
		return refused
	}
	if len(left) > 0 && mark.CordonedByOthers(a.node) && !AcceptsPending(t.rollout, a.node.Name) {
		b := t.nowhere(a.node.Name, left)
		b.Message += "; the node was cordoned before and would stay so, so they could not come back to it either"
		b.Remedies[0] = status.FixBy("uncordon the node: kubectl uncordon " + text.Shell(a.node.Name))
		a.block(&b)
	}
	for _, pod := range a.needRoom {
		a.block(t.webhookWithoutRoom(a.node.Name, pod))
	}
	if !AcceptsPending(t.rollout, a.node.Name) {
		t.blockUnlessAllCanWait(a)
	}
	return nil
}

// blockUnlessAllCanWait blocks a node if a PDB or a StatefulSet cannot spare all its waiting pods at once. An approval has the
// drain evict as many as it may, since some operators then relax the PDB.
func (t *trial) blockUnlessAllCanWait(a *assessment) {
	others := len(a.blockers)
	for _, g := range t.groups(a.needRoom) {
		t.blockDeadlock(a, g, "can run nowhere else until the node returns", status.Fix("let more be away at once, or move some of them to another node"))
	}
	for i := others; i < len(a.blockers); i++ {
		a.blockers[i].Consent = unplaced(a.node.Name)
	}
}

// mayNotWaitForReturn returns those of a drain's stranded pods that must not be evicted yet.
func (b *batcher) mayNotWaitForReturn() []stranded {
	switch {
	case !snapshot.NodeReady(b.Node):
		return nil
	case b.betterAfterOthers(b.stranded, b.Hold) != nil:
		return b.stranded
	}
	return b.cannotWait(b.stranded)
}

// betterAfterOthers returns a stranded pod that should not be evicted while an earlier node is out of service, or nil.
func (t *trial) betterAfterOthers(left []stranded, self *ledger.Hold) *corev1.Pod {
	if !t.earlierNodeIsOut(self) {
		return nil
	}
	pods := podsOf(left)
	for _, s := range left {
		hasLocalData := len(placement.LocalVolumes(t.Cluster, s.pod)) > 0
		if !hasLocalData && (s.verdict.Cause == placement.CauseResources || t.cannotBeSpared(s.pod, pods)) {
			return s.pod
		}
	}
	return nil
}

// roomNeededByEarlier returns a wait if closing a node would strand pods that other nodes in maintenance are still moving.
func (f *Facts) roomNeededByEarlier(r *ledger.Rollout, self *ledger.Hold) *status.Blocker {
	if !self.Route.ReturnsNode() || !f.someNodeIsInMaintenance() {
		return nil
	}
	t := f.newTrial(r)
	moving := slices.DeleteFunc(slices.Clone(t.backlog()), snapshot.DaemonPod)
	for _, h := range t.reliableHolds {
		if node := t.Held(h); node != nil && h.Route.ReturnsNode() && h.Draining() {
			t.shut(h.Node)
			moving = append(moving, t.leaving(node)...)
		}
	}
	start := t.sim.Checkpoint()
	strandedAnyway := len(t.moveAll(moving, placement.Preference{}, nil))
	t.sim.Rollback(start)
	t.shut(self.Node)
	if len(t.moveAll(moving, placement.Preference{}, nil)) > strandedAnyway {
		return awaitOthers(self.Node, "it has the only place for pods that other nodes in flight are still moving")
	}
	return nil
}

// earlierNodeIsOut reports whether a node in maintenance goes before this hold. Before admission, when self is nil, all do.
func (t *trial) earlierNodeIsOut(self *ledger.Hold) bool {
	for _, h := range t.reliableHolds {
		earlier := !h.Inert()
		if self != nil {
			earlier = h.HasSlot() && (!self.HasSlot() || h.Slot < self.Slot)
		}
		if earlier && h.Route.ReturnsNode() {
			return true
		}
	}
	return false
}

// cannotWait returns the stranded pods that only lack room, and that their workloads cannot spare. More room would
// avoid that harm, so a person decides.
func (t *trial) cannotWait(left []stranded) []stranded {
	pods := podsOf(left)
	return filter(left, func(s stranded) bool {
		return s.verdict.Cause == placement.CauseResources && t.cannotBeSpared(s.pod, pods)
	})
}

// cannotBeSpared reports whether a pod's PDB or workload would lack too many pods, if all of these were away at once.
func (t *trial) cannotBeSpared(pod *corev1.Pod, away []*corev1.Pod) bool {
	tooMany := func(g *group) bool { return len(g.pods) > g.capacity && slices.Contains(g.pods, pod) }
	return slices.ContainsFunc(t.groups(away), tooMany) || t.takesWorkloadDown(pod, away)
}

// takesWorkloadDown reports whether a pod serves, and its workload has no ready pod but those that would be away with it.
func (t *trial) takesWorkloadDown(pod *corev1.Pod, away []*corev1.Pod) bool {
	w, ok := eviction.WorkloadOf(t.Cluster, pod)
	return ok && eviction.Serves(pod) && !slices.ContainsFunc(t.Cluster.PodsOwnedBy(w.UID), func(sibling *corev1.Pod) bool {
		isAway := slices.ContainsFunc(away, func(p *corev1.Pod) bool { return p.UID == sibling.UID })
		return eviction.Serves(sibling) && !isAway
	})
}

// limitTakenUntilReturn returns a wait if pods that await another node's return use all of a limit that this node's drain needs.
func (t *trial) limitTakenUntilReturn(a *assessment, self *ledger.Hold) *status.Blocker {
	if !a.route.ReturnsNode() || !t.earlierNodeIsOut(self) {
		return nil
	}
	for _, g := range t.groups(a.pods) {
		if len(filter(t.peers(g), eviction.Unschedulable)) >= max(1, g.capacity) {
			return g.awaitOthers(a.node.Name, fmt.Sprintf("its pods share %s with some that are Pending until another node returns", g))
		}
	}
	return nil
}

// AwaitingReturn returns the workloads' Pending pods that have no place until some node in maintenance has returned.
func (f *Facts) AwaitingReturn(r *ledger.Rollout, workloads []workload.Owner) map[types.UID]bool {
	var pending []*corev1.Pod
	for _, w := range workloads {
		pending = append(pending, filter(f.Cluster.PodsOwnedBy(w.UID), eviction.Unschedulable)...)
	}
	if len(pending) == 0 || !f.someNodeIsInMaintenance() {
		return nil
	}
	awaiting := map[types.UID]bool{}
	for _, s := range f.newTrial(r).moveAll(pending, placement.Preference{}, nil) {
		awaiting[s.pod.UID] = true
	}
	return awaiting
}

// WorkloadsOf names those of some workloads that have any of these pods.
func (f *Facts) WorkloadsOf(pods map[types.UID]bool, workloads []workload.Owner) []string {
	var objects []string
	for _, w := range workloads {
		if slices.ContainsFunc(f.Cluster.PodsOwnedBy(w.UID), func(pod *corev1.Pod) bool { return pods[pod.UID] }) {
			objects = append(objects, w.Object())
		}
	}
	return objects
}

func (f *Facts) someNodeIsInMaintenance() bool {
	for _, h := range f.Ledger.Holds {
		if h.Route.ReturnsNode() && h.Draining() {
			return true
		}
	}
	return false
}

// noteWaitForReturn lists the workloads that are down, or short of pods, until a node returns.
func (b *builder) noteWaitForReturn(a *assessment) {
	if !snapshot.NodeReady(a.node) {
		// The plan takes the repair to succeed, so later nodes can count on this one's pods.
		for _, pod := range b.Cluster.PodsOn(a.node.Name) {
			b.readyOnceMoved[pod.UID] = !eviction.Serves(pod)
		}
		return
	}
	staying := filter(b.Cluster.PodsOn(a.node.Name), b.rules.Stays)
	for _, pod := range slices.Concat(a.needRoom, staying) {
		w, ok := eviction.WorkloadOf(b.Cluster, pod)
		switch {
		case !ok || eviction.ServesItsNode(pod):
		case b.takesWorkloadDown(pod, slices.Concat(a.needRoom, staying)):
			b.Downtime = slices.DeleteFunc(b.Downtime, func(r Remark) bool { return r.Object == w.Object() })
			b.Downtime = append(b.Downtime, Remark{w.Object(), "its pods can run nowhere else, so it is down for as long as " + a.node.Name + " is"})
		case slices.Contains(a.needRoom, pod):
			b.remark(&b.Warnings, w.Object(), "pods that can run nowhere else stay Pending while their node is in maintenance")
		}
	}
}
