package snapshot

import (
	"iter"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/tidegate/tidegate/internal/api/mark"
)

func setOwner[T metav1.Object](c *Cluster, owners map[objectKey]T, owner T, replicas *int32, present bool) {
	swapIndexed(owners, keyOf(owner), owner, present, func(owner T, present bool) { c.indexReplicas(owner, replicas, present) })
}

func (c *Cluster) indexReplicas(owner metav1.Object, replicas *int32, present bool) {
	swap(c.replicas, owner.GetUID(), int(ptr.Deref(replicas, 1)), present) // 1 is the API's default.
}

func (c *Cluster) indexReplicaSet(set *appsv1.ReplicaSet, present bool) {
	c.indexReplicas(set, set.Spec.Replicas, present)
	if owner := metav1.GetControllerOfNoCopy(set); owner != nil {
		c.replicaSetsByOwner.set(owner.UID, set, present)
	}
}

// Scale is what a custom resource's scale subresource has answered.
type Scale struct {
	Replicas int
	// Refusal has the API server's words if we may not read it.
	Refusal string
}

// SetScales replaces the scales of the custom resources that own pods. The map must not be changed afterwards.
func (c *Cluster) SetScales(scales map[types.UID]Scale) { c.scales = scales }

// ScaleRefusal returns why an owner's size may not be read, or "".
func (c *Cluster) ScaleRefusal(owner types.UID) string { return c.scales[owner].Refusal }

// Replicas returns how many pods an owner wants. It is not found if the owner is gone, or is of a kind that a Cluster
// does not hold and has no scale subresource; HoldsKind tells those apart.
func (c *Cluster) Replicas(owner types.UID) (desired int, found bool) {
	if scale, read := c.scales[owner]; read {
		return scale.Replicas, scale.Refusal == ""
	}
	desired, found = c.replicas[owner]
	return desired, found
}

// HoldsKind reports whether an owner is a Deployment, ReplicaSet, StatefulSet or DaemonSet of Kubernetes' own.
func HoldsKind(owner *metav1.OwnerReference) bool {
	return owner != nil && strings.HasPrefix(owner.APIVersion, appsv1.GroupName+"/") &&
		slices.Contains([]string{"Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"}, owner.Kind)
}

// ReplicaSetOf returns the ReplicaSet that controls a pod, or nil.
func (c *Cluster) ReplicaSetOf(pod *corev1.Pod) *appsv1.ReplicaSet {
	return controllerIn(c.replicaSets, pod)
}

// StatefulSetOf returns the StatefulSet that controls a pod, or nil.
func (c *Cluster) StatefulSetOf(pod *corev1.Pod) *appsv1.StatefulSet {
	return controllerIn(c.statefulSets, pod)
}

// JobOf returns the Job that controls a pod, or nil.
func (c *Cluster) JobOf(pod *corev1.Pod) *batchv1.Job { return controllerIn(c.jobs, pod) }

func controllerIn[T metav1.Object](owners map[objectKey]T, pod *corev1.Pod) T {
	var none T
	ref := metav1.GetControllerOfNoCopy(pod)
	if ref == nil {
		return none
	}
	owner, found := owners[objectKey{pod.Namespace, ref.Name}]
	if !found || owner.GetUID() != ref.UID {
		return none
	}
	return owner
}

// TopOwner returns what keeps a pod's application at its size: the pod's controller or, if that is a ReplicaSet, the
// controller of that. An outgoing pod still belongs to its Deployment. It returns nil for a pod that has none.
func (c *Cluster) TopOwner(pod *corev1.Pod) *metav1.OwnerReference {
	if marks, outgoing := mark.Outgoing(pod); outgoing {
		return marks.Deployment
	}
	if set := c.ReplicaSetOf(pod); set != nil {
		if owner := metav1.GetControllerOfNoCopy(set); owner != nil {
			return owner
		}
	}
	return metav1.GetControllerOfNoCopy(pod)
}

// ReplicaSetsOf yields the ReplicaSets that an owner controls, in no particular order.
func (c *Cluster) ReplicaSetsOf(owner types.UID) iter.Seq[*appsv1.ReplicaSet] {
	return c.replicaSetsByOwner[owner].all
}

// Owned yields the pods that an owner controls, directly or through its ReplicaSets, in no particular order. Outgoing
// pods are not among them.
func (c *Cluster) Owned(owner types.UID) iter.Seq[*corev1.Pod] {
	return func(yield func(*corev1.Pod) bool) {
		for pod := range c.podsByOwner[owner].all {
			if !yield(pod) {
				return
			}
		}
		for set := range c.replicaSetsByOwner[owner].all {
			for pod := range c.podsByOwner[set.UID].all {
				if !yield(pod) {
					return
				}
			}
		}
	}
}

// PodsOwnedBy returns the pods that Owned yields, sorted.
func (c *Cluster) PodsOwnedBy(owner types.UID) []*corev1.Pod { return sorted(c.Owned(owner)) }

// Deployment returns the Deployment of that name.
func (c *Cluster) Deployment(namespace, name string) *appsv1.Deployment {
	return c.deployments[objectKey{namespace, name}]
}

// DaemonPod reports whether a DaemonSet controls a pod.
func DaemonPod(pod *corev1.Pod) bool {
	controller := metav1.GetControllerOfNoCopy(pod)
	return controller != nil && controller.Kind == "DaemonSet"
}

// ReplicaSet returns the ReplicaSet of that name.
func (c *Cluster) ReplicaSet(namespace, name string) *appsv1.ReplicaSet {
	return c.replicaSets[objectKey{namespace, name}]
}

// StatefulSet returns the StatefulSet of that name.
func (c *Cluster) StatefulSet(namespace, name string) *appsv1.StatefulSet {
	return c.statefulSets[objectKey{namespace, name}]
}

// StatefulSets returns every StatefulSet.
func (c *Cluster) StatefulSets() []*appsv1.StatefulSet { return sorted(maps.Values(c.statefulSets)) }

// DaemonSets returns every DaemonSet.
func (c *Cluster) DaemonSets() []*appsv1.DaemonSet { return sorted(maps.Values(c.daemonSets)) }

func (c *Cluster) setPDB(pdb *policyv1.PodDisruptionBudget, present bool) {
	if old, existed := swap(c.pdbs, keyOf(pdb), pdb, present); existed {
		c.protecting.Remove(old)
	}
	if present {
		c.protecting.Add(pdb, pdb.Namespace, Selector(pdb.Spec.Selector))
	}
}

// PDB returns the PodDisruptionBudget of that name.
func (c *Cluster) PDB(namespace, name string) *policyv1.PodDisruptionBudget {
	return c.pdbs[objectKey{namespace, name}]
}

// PDBsFor returns the PodDisruptionBudgets that select a pod.
func (c *Cluster) PDBsFor(pod *corev1.Pod) []*policyv1.PodDisruptionBudget {
	pdbs := c.protecting.Matching(pod.Namespace, pod.Labels)
	slices.SortFunc(pdbs, func(a, b *policyv1.PodDisruptionBudget) int { return strings.Compare(a.Name, b.Name) })
	return pdbs
}

// PodsUnder returns the pods that a PodDisruptionBudget selects, finished ones too.
func (c *Cluster) PodsUnder(pdb *policyv1.PodDisruptionBudget) []*corev1.Pod {
	return sorted(c.PodsMatching(pdb.Namespace, Selector(pdb.Spec.Selector)))
}
