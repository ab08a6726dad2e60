// Package placement predicts where kube-scheduler can put a pod.
package placement

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/snapshot"
)

const pending = "placement: the body of this function has not landed yet"

// Sim is a cluster as it would be after some changes. The Cluster must not change while its Sim is in use.
type Sim struct{}

// Checkpoint is a state of a Sim to return to.
type Checkpoint int

// New returns a simulation that starts from the cluster.
func New(cluster *snapshot.Cluster) *Sim { panic(pending) }

// Checkpoint marks the present state.
func (s *Sim) Checkpoint() Checkpoint { panic(pending) }

// Rollback undoes every change since the checkpoint.
func (s *Sim) Rollback(to Checkpoint) { panic(pending) }

// Node returns a node as it is in the simulation, or nil.
func (s *Sim) Node(name string) *corev1.Node { panic(pending) }

// PodsOn returns the pods that occupy a node in the simulation.
func (s *Sim) PodsOn(node string) []*corev1.Pod { panic(pending) }

// NodeOf returns the node that a pod occupies in the simulation, or "".
func (s *Sim) NodeOf(pod *corev1.Pod) string { panic(pending) }

// Close cordons a node.
func (s *Sim) Close(node string) { panic(pending) }

// Open uncordons a node.
func (s *Sim) Open(node string) { panic(pending) }

// Taint adds a taint to a node.
func (s *Sim) Taint(node string, taint corev1.Taint) { panic(pending) }

// RemoveNode removes a node with its pods.
func (s *Sim) RemoveNode(node string) { panic(pending) }

// AddLike adds a fresh node of the template's shape in a zone.
func (s *Sim) AddLike(template *corev1.Node, name, zone string) *corev1.Node { panic(pending) }

// Remove takes a pod off its node.
func (s *Sim) Remove(pod *corev1.Pod) { panic(pending) }

// Fits judges the pod's successor, and changes nothing.
func (s *Sim) Fits(pod *corev1.Pod) Verdict { panic(pending) }

// Place puts a pod on the verdict's node, if it has one.
func (s *Sim) Place(pod *corev1.Pod, prefer Preference) Verdict { panic(pending) }

// Move is Remove, then Place.
func (s *Sim) Move(pod *corev1.Pod, prefer Preference) Verdict { panic(pending) }

// BoundZones returns the zones that a pod is tied to, or nil if it is free.
func BoundZones(cluster *snapshot.Cluster, pod *corev1.Pod) []string { panic(pending) }

// LocalVolumes returns the claims whose volume is tied to the pod's node.
func LocalVolumes(cluster *snapshot.Cluster, pod *corev1.Pod) []*corev1.PersistentVolumeClaim {
	panic(pending)
}

// ToleratesCordon reports whether the scheduler would put a pod on a cordoned node.
func ToleratesCordon(pod *corev1.Pod) bool { panic(pending) }

// DaemonSetsFor returns the DaemonSets that should run on a node.
func DaemonSetsFor(cluster *snapshot.Cluster, node *corev1.Node) []*appsv1.DaemonSet { panic(pending) }
