// Package placement predicts where kube-scheduler can put a pod. It follows the default profile's filters, not its
// scores: a verdict says whether some node fits, and the node that it names is only one that would do.
package placement

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// Sim is a cluster as it would be after some changes. It reads from its Cluster only what a question needs, so the
// Cluster must not change while the Sim is in use. A Sim is for one goroutine. It knows a pod by namespace and name,
// so a changed copy of a pod stands for that pod, and it ignores a change to a node that it does not have.
type Sim struct {
	cluster *snapshot.Cluster
	// strangers indexes the placed pods that are not in the cluster, or differ from its copy.
	strangers *snapshot.Cluster

	nodes     map[string]*node
	originals map[*corev1.Node]*node
	ring      ring
	residents map[types.NamespacedName]*resident // of loaded nodes; nil for a pod taken off its node
	// slab keeps nodes close together in memory, which makes a search of them all several times quicker.
	slab     []node
	versions int

	classes    map[string]*class
	scratch    []byte // for the ID of a class
	sizes      map[snapshot.Shape]snapshot.Resources
	topologies map[string]*topology
	tallies    tallies

	journal []func()
}

type resident struct {
	pod         *corev1.Pod
	node        *node
	held        snapshot.Resources
	terminating bool
	stranger    bool
}

// Checkpoint is a state of a Sim to return to.
type Checkpoint int

// New returns a simulation that starts from the cluster.
func New(cluster *snapshot.Cluster) *Sim {
	return &Sim{
		cluster:    cluster,
		strangers:  snapshot.New(),
		nodes:      map[string]*node{},
		originals:  map[*corev1.Node]*node{},
		ring:       newRing(cluster.NodeCount()),
		residents:  map[types.NamespacedName]*resident{},
		classes:    map[string]*class{},
		sizes:      map[snapshot.Shape]snapshot.Resources{},
		topologies: map[string]*topology{},
		tallies:    newTallies(),
	}
}

// Checkpoint marks the present state. Checkpoints nest, and cost nothing.
func (s *Sim) Checkpoint() Checkpoint { return Checkpoint(len(s.journal)) }

// Rollback undoes every change since the checkpoint, and so voids later checkpoints.
func (s *Sim) Rollback(to Checkpoint) {
	for _, undo := range slices.Backward(s.journal[to:]) {
		undo()
	}
	s.journal = slices.Delete(s.journal, int(to), len(s.journal))
}

// Keep makes the changes so far final, which frees their journal. No earlier checkpoint may be used after it.
func (s *Sim) Keep() { s.journal = slices.Delete(s.journal, 0, len(s.journal)) }

// PodsOn returns the pods that occupy a node in the simulation, sorted. Their spec.nodeName may be out of date.
func (s *Sim) PodsOn(node string) []*corev1.Pod {
	var pods []*corev1.Pod
	if n := s.node(node); n != nil {
		for _, r := range s.load(n) {
			pods = append(pods, r.pod)
		}
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return pods
}

// NodeOf returns the node that a pod occupies in the simulation, or "".
func (s *Sim) NodeOf(pod *corev1.Pod) string {
	if r := s.resident(pod); r != nil {
		return r.node.Name
	}
	return ""
}

// Remove takes a pod off its node.
func (s *Sim) Remove(pod *corev1.Pod) {
	if r := s.resident(pod); r != nil {
		s.leave(r)
	}
}

// Fits judges a pod's successor: the pod itself is gone, its spec.nodeName does not count, and its bound volumes are
// kept. Nothing changes.
func (s *Sim) Fits(pod *corev1.Pod) Verdict {
	defer s.Rollback(s.Checkpoint())
	s.Remove(pod)
	return s.newCandidate(pod).judge(Preference{})
}

// Place judges a pod as Fits does, and puts it on the verdict's node in place of any victims. If the verdict has no
// node, nothing changes.
func (s *Sim) Place(pod *corev1.Pod, prefer Preference) Verdict {
	before := s.Checkpoint()
	s.Remove(pod)
	c := s.newCandidate(pod)
	verdict := c.judge(prefer)
	if verdict.Node == "" {
		s.Rollback(before)
		return verdict
	}
	for _, victim := range verdict.Victims {
		s.Remove(victim)
	}
	s.arrive(pod, s.node(verdict.Node), c.requests)
	return verdict
}

func nameOf(pod *corev1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}

// resident finds the pod of that name, wherever it now is.
func (s *Sim) resident(pod *corev1.Pod) *resident {
	if r, known := s.residents[nameOf(pod)]; known {
		return r
	}
	if original := s.cluster.Pod(pod.Namespace, pod.Name); original != nil {
		if n := s.node(original.Spec.NodeName); n != nil {
			s.load(n)
		}
	}
	return s.residents[nameOf(pod)]
}

// load returns a node's residents, and copies them from the cluster on first use. Call it before changing them.
func (s *Sim) load(n *node) []*resident {
	if n.loaded {
		return n.residents
	}
	n.loaded = true
	for _, pod := range s.cluster.PodsOn(n.Name) {
		if snapshot.Occupies(pod) {
			r := &resident{pod: pod, node: n, held: s.held(pod), terminating: pod.DeletionTimestamp != nil}
			n.residents = append(n.residents, r)
			s.residents[nameOf(pod)] = r
		}
	}
	return n.residents
}

func (s *Sim) arrive(pod *corev1.Pod, n *node, held snapshot.Resources) {
	r := &resident{pod: pod, node: n, held: held}
	if s.cluster.Pod(pod.Namespace, pod.Name) != pod || !snapshot.Occupies(pod) {
		bound := *pod
		bound.Spec.NodeName, bound.Status = n.Name, corev1.PodStatus{Phase: corev1.PodRunning}
		r.pod, r.stranger = &bound, true
	}
	s.attach(r)
	s.journal = append(s.journal, func() { s.detach(r) })
}

func (s *Sim) leave(r *resident) {
	s.detach(r)
	s.journal = append(s.journal, func() { s.attach(r) })
}

func (s *Sim) attach(r *resident) {
	n := r.node
	n.residents = append(s.load(n), r)
	n.free = n.free.Plus(r.held, -1)
	s.residents[nameOf(r.pod)] = r
	if r.stranger {
		s.strangers.Put(r.pod)
	}
	s.count(r, 1)
}

func (s *Sim) detach(r *resident) {
	n := r.node
	n.residents = slices.DeleteFunc(n.residents, func(other *resident) bool { return other == r })
	n.free = n.free.Plus(r.held, 1)
	s.residents[nameOf(r.pod)] = nil
	if r.stranger {
		s.strangers.Delete(r.pod)
	}
	s.count(r, -1)
}
