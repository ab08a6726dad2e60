package placement

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Node returns a node as it is in the simulation, or nil.
func (s *Sim) Node(name string) *corev1.Node {
	if n := s.node(name); n != nil {
		return n.Node
	}
	return nil
}

// Open lifts a node's cordon.
func (s *Sim) Open(node string) {
	s.edit(node, func(spec *corev1.NodeSpec) {
		spec.Unschedulable = false
		spec.Taints = slices.DeleteFunc(spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&cordonTaint) })
	})
}

// Move is Remove, then Place: a pod that gets no node is left on none.
func (s *Sim) Move(pod *corev1.Pod, prefer Preference) Verdict {
	s.Remove(pod)
	return s.Place(pod, prefer)
}
