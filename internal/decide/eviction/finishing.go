package eviction

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// EndsByItself reports whether a pod's obstacle will clear with nobody's help, because the pod is meant to finish.
func (r Rules) EndsByItself(node *corev1.Node, pod *corev1.Pod, obstacle *status.Blocker) bool {
	// On a node that is down nothing finishes, and an evacuation cannot wait.
	if !snapshot.NodeReady(node) || r.evacuates(node) {
		return false
	}
	switch obstacle.Reason {
	case status.WorkInProgress:
		return true
	case status.DoNotDisrupt:
		return r.Awaited(pod)
	case status.PodsUnschedulable:
		return ofJob(pod) && Pinned(r.Cluster, pod)
	case status.PDBBlocked:
		return r.guardedJob(pod)
	}
	return false
}

// guardedJob reports whether a pod is meant to finish, and has a PDB that allows no eviction. Only a Job's pod or a
// bare one counts: an operator's pod that never restarts and has a PDB is more likely a server.
func (r Rules) guardedJob(pod *corev1.Pod) bool {
	pdb := r.PDB(pod)
	if pdb == nil || !r.NeverHasRoom(pdb) || whyUncounted(pod, pdb) != "" {
		return false
	}
	return ofJob(pod) || runsToCompletion(pod) && metav1.GetControllerOfNoCopy(pod) == nil
}
