package evict

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/placement"
	"github.com/tidegate/tidegate/internal/snapshot"
)

// Workload is the top owner of pods that are meant to keep running: a Deployment, and not its ReplicaSets. It is
// recorded in workflow histories.
type Workload struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Namespace  string    `json:"namespace"`
	Name       string    `json:"name"`
	UID        types.UID `json:"uid"`
	// Counted is how many pods a custom owner had before the drain. It stands in for the size of one that has no
	// scale subresource.
	Counted int `json:"ready"`
}

func (w Workload) String() string { return w.Kind + " " + w.Namespace + "/" + w.Name }

// Object names the workload in a blocker's objects.
func (w Workload) Object() string { return strings.ToLower(w.Kind) + "/" + w.Namespace + "/" + w.Name }

// WorkloadOf returns the owner that keeps a pod running. A pod that is meant to finish has none.
func WorkloadOf(c *snapshot.Cluster, pod *corev1.Pod) (Workload, bool) {
	owner := c.TopOwner(pod)
	if owner == nil || runsToCompletion(pod) {
		return Workload{}, false
	}
	w := Workload{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name, UID: owner.UID}
	if w.custom() {
		w.Counted = count(c.Owned(w.UID), live)
	}
	return w, true
}

// workloads returns every workload that has a pod, but for DaemonSets.
func workloads(c *snapshot.Cluster) map[types.UID]Workload {
	all := map[types.UID]Workload{}
	for pod := range c.OnePodPerController {
		if w, ok := WorkloadOf(c, pod); ok && !snapshot.DaemonPod(pod) {
			all[w.UID] = w
		}
	}
	return all
}

// CustomWorkloads returns the workloads whose size only a scale subresource can tell.
func CustomWorkloads(c *snapshot.Cluster) []Workload {
	var custom []Workload
	for _, w := range workloads(c) {
		if w.custom() {
			custom = append(custom, w)
		}
	}
	return custom
}

// Serving returns the workloads that have a ready pod among these, and can get it back. A pod whose
// volume is local cannot come back while its claim exists.
func Serving(c *snapshot.Cluster, pods []*corev1.Pod) []Workload {
	var workloads []Workload
	for _, pod := range pods {
		w, ok := WorkloadOf(c, pod)
		if ok && Serves(pod) && len(placement.LocalVolumes(c, pod)) == 0 && !slices.Contains(workloads, w) {
			workloads = append(workloads, w)
		}
	}
	return workloads
}

func (w Workload) custom() bool {
	return !snapshot.HoldsKind(&metav1.OwnerReference{APIVersion: w.APIVersion, Kind: w.Kind})
}

// Replicas returns how many pods the workload should have. One that has been deleted wants none.
func (w Workload) Replicas(c *snapshot.Cluster) int {
	desired, found := c.Replicas(w.UID)
	if !found && w.custom() {
		return w.Counted
	}
	return desired
}

// Ordered reports whether the workload is a StatefulSet that starts its members one by one.
func (w Workload) Ordered(c *snapshot.Cluster) bool {
	set := w.statefulSet(c)
	return set != nil && set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
}

// statefulSet returns nil for any other kind of workload.
func (w Workload) statefulSet(c *snapshot.Cluster) *appsv1.StatefulSet {
	if set := c.StatefulSet(w.Namespace, w.Name); set != nil && set.UID == w.UID {
		return set
	}
	return nil
}

// deployment returns nil for any other kind of workload.
func (w Workload) deployment(c *snapshot.Cluster) *appsv1.Deployment {
	if deployment := c.Deployment(w.Namespace, w.Name); deployment != nil && deployment.UID == w.UID {
		return deployment
	}
	return nil
}
