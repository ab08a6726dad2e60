package snapshot

import (
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func setOwner[T metav1.Object](c *Cluster, owners map[objectKey]T, owner T, replicas *int32, present bool) {
	if old, existed := swap(owners, keyOf(owner), owner, present); existed {
		delete(c.replicas, old.GetUID())
	}
	if !present {
		return
	}
	c.replicas[owner.GetUID()] = 1 // the API's default
	if replicas != nil {
		c.replicas[owner.GetUID()] = int(*replicas)
	}
}

// Replicas returns how many pods a controller wants. It is not found if it is nil, gone, or of a kind that a Cluster
// does not hold; HoldsKind tells the last two apart.
func (c *Cluster) Replicas(controller *metav1.OwnerReference) (desired int, found bool) {
	if controller == nil {
		return 0, false
	}
	desired, found = c.replicas[controller.UID]
	return desired, found
}

// HoldsKind reports whether a controller is a ReplicaSet, StatefulSet or DaemonSet of Kubernetes' own.
func HoldsKind(controller *metav1.OwnerReference) bool {
	return controller != nil && strings.HasPrefix(controller.APIVersion, appsv1.GroupName+"/") &&
		slices.Contains([]string{"ReplicaSet", "StatefulSet", "DaemonSet"}, controller.Kind)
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
