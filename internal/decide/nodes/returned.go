package nodes

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

const (
	// maxReturns is how often a controller's pods are evicted from a node that they have come back to.
	maxReturns = 3
	// bindingTime is how long after a cordon a pod may be created that the scheduler still binds to the node.
	bindingTime = 2 * time.Second
)

// keepsReturning returns the pause for a pod that has come back to the node once too often, or nil.
func (b *batcher) keepsReturning(pod *corev1.Pod) *status.Blocker {
	if !b.cameBack(pod) || b.Hold.Returns[controllerOf(pod)] < maxReturns {
		return nil
	}
	return b.rules.KeepsReturning(b.Node.Name, pod, maxReturns)
}

// cameBack reports whether a pod has got onto the node past its cordon, as opposed to just before it.
func (b *batcher) cameBack(pod *corev1.Pod) bool {
	held, _ := mark.Held(b.Node)
	wellAfterCordon := pod.CreationTimestamp.After(held.Since.Add(bindingTime))
	return eviction.Successor(b.Node, pod) && (eviction.ToleratesDrain(pod) || wellAfterCordon)
}

// toSeal returns the draining and fenced nodes that have room, for as long as a pod that tolerates their taints is on its
// way off this node. The scheduler would prefer them for its successor, because they are the emptiest.
func (b *batcher) toSeal(leaving []*corev1.Pod) []string {
	onItsWay := func(pod *corev1.Pod) bool {
		gone := b.going[pod.UID] || pod.DeletionTimestamp != nil || slices.Contains(b.Delete, pod)
		return eviction.ToleratesDrain(pod) && (gone || mark.IsOutgoing(pod) || slices.Contains(b.movedNow(), pod))
	}
	if !slices.ContainsFunc(leaving, onItsWay) {
		return nil
	}
	var open []string
	for _, node := range b.Cluster.Nodes() {
		_, held := mark.Held(node)
		if (held || mark.FencedBy(node) != "") && !snapshot.Sealed(node) {
			open = append(open, node.Name)
		}
	}
	return open
}

// Returns names the controllers whose pods had come back to the node, and are among those evicted or taken out.
func (b Batch) Returns(moved map[types.UID]bool) []types.UID {
	var controllers []types.UID
	for _, pod := range b.again {
		if moved[pod.UID] && !slices.Contains(controllers, controllerOf(pod)) {
			controllers = append(controllers, controllerOf(pod))
		}
	}
	return controllers
}

func controllerOf(pod *corev1.Pod) types.UID { return metav1.GetControllerOfNoCopy(pod).UID }

// LastEvictions decides about the pods that a person has let end with their node. No approval overrides a PDB, so those under one
// are evicted first, all at once and just before the termination, since their successors come back.
func (f *Facts) LastEvictions(d Drain, leftBehind []*corev1.Pod) Batch {
	b := f.newBatcher(d)
	leftBehind = filter(leftBehind, func(pod *corev1.Pod) bool { return !d.Evicted[pod.UID] })
	under := map[*policyv1.PodDisruptionBudget]int{}
	for _, pod := range leftBehind {
		under[b.rules.PDB(pod)]++
	}
	for _, pod := range leftBehind {
		pdb := b.rules.PDB(pod)
		blocker := b.rules.Obstacle(d.Node.Name, pod)
		switch {
		case blocker != nil || pdb == nil:
		case under[pdb] > max(1, b.rules.Capacity(pdb), eviction.Room(pdb)):
			blocker = new(b.rules.TooManyReturned(d.Node.Name, pod, pdb, under[pdb]))
		default:
			blocker = b.noRoom(pod)
			b.take(pod)
		}
		if blocker != nil {
			b.Blockers = append(b.Blockers, *blocker)
		}
	}
	if len(b.Blockers) > 0 {
		b.Evict = nil
	}
	return b.Batch
}
