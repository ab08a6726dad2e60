package plan

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/evict"
	"github.com/tidegate/tidegate/internal/mark"
	"github.com/tidegate/tidegate/internal/status"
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
	return evict.Returned(b.Node, pod) || evict.Successor(b.Node, pod) && pod.CreationTimestamp.After(held.Since.Add(bindingTime))
}

// Returns names the controllers whose pods had come back to the node, and are among those evicted.
func (b Batch) Returns(evicted map[types.UID]bool) []types.UID {
	var controllers []types.UID
	for _, pod := range b.again {
		if evicted[pod.UID] && !slices.Contains(controllers, controllerOf(pod)) {
			controllers = append(controllers, controllerOf(pod))
		}
	}
	return controllers
}

func controllerOf(pod *corev1.Pod) types.UID { return metav1.GetControllerOfNoCopy(pod).UID }

// Last decides about the pods that have come back to the node since its drain began. Their successors may land there
// again, so they are evicted all at once, just before the termination, and only if their workloads can spare them.
// If too many of one workload are there for that, they are evicted one by one first, in the hope of another node;
// the batch then has some Left.
func (f *Facts) Last(d Drain, returned []*corev1.Pod) Batch {
	b := f.newBatcher(d)
	returned = filter(returned, func(pod *corev1.Pod) bool { return !d.Evicted[pod.UID] && pod.DeletionTimestamp == nil })
	for _, pod := range returned {
		if obstacle := b.rules.Obstacle(d.Node.Name, pod); obstacle != nil {
			b.Blockers = append(b.Blockers, *obstacle)
		}
	}
	if len(b.Blockers) > 0 {
		return b.Batch
	}
	for _, pod := range returned {
		if crowd := b.crowdOf(pod, returned); crowd > 0 {
			b.thinOut(pod, crowd)
			return b.Batch
		}
	}
	for _, pod := range returned {
		wait := cmp.Or(b.noRoom(pod), b.outOfRetries(pod))
		if wait == nil && !b.rules.LeftBehind(d.Node.Name, pod) {
			wait = b.turn(pod)
		}
		if wait != nil {
			b.Blockers = append(b.Blockers, *wait)
		}
		b.take(pod)
	}
	if len(b.Blockers) > 0 {
		return Batch{Blockers: b.Blockers}
	}
	// A Job's pod would spend one retry on its eviction, and its successor another on the node's end.
	b.Evict = filter(b.Evict, func(pod *corev1.Pod) bool { return b.rules.PDB(pod) != nil || b.Cluster.JobOf(pod) == nil })
	return b.Batch
}

// crowdOf returns how many pods share this one's PDB or workload, if that is more than can ever be away together.
// Otherwise it returns 0.
func (b *batcher) crowdOf(pod *corev1.Pod, returned []*corev1.Pod) int {
	if pdb := b.rules.PDB(pod); pdb != nil {
		under := filter(returned, func(other *corev1.Pod) bool { return b.rules.PDB(other) == pdb })
		if len(under) > max(1, b.rules.Capacity(pdb), evict.Room(pdb)) {
			return len(under)
		}
	}
	s := b.serviceOf(pod)
	if s.keep == 0 || b.rules.LeftBehind(b.Node.Name, pod) {
		return 0
	}
	siblings := filter(returned, func(other *corev1.Pod) bool { return b.Cluster.TopOwner(other).UID == s.workload.UID })
	if len(siblings) > max(1, s.workload.Replicas(b.Cluster)-s.keep) {
		return len(siblings)
	}
	return 0
}

// thinOut evicts one pod of a crowd, or says why that does not help.
func (b *batcher) thinOut(pod *corev1.Pod, crowd int) {
	b.Left = crowd
	wait := cmp.Or(b.noRoom(pod), b.turn(pod))
	if b.Hold.Returns[controllerOf(pod)] >= maxReturns {
		wait = b.rules.KeepsReturning(b.Node.Name, pod, maxReturns)
		// No approval overrides a PDB.
		if pdb := b.rules.PDB(pod); pdb != nil && (wait == nil || crowd > max(1, b.rules.Capacity(pdb))) {
			wait = new(b.rules.TooManyReturned(b.Node.Name, pod, pdb, crowd))
		}
	}
	if wait != nil {
		b.Blockers = append(b.Blockers, *wait)
		return
	}
	b.take(pod)
	b.again = b.Evict
}
