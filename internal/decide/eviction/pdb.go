package eviction

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// PDBObject names a PDB in a blocker's objects.
func PDBObject(pdb *policyv1.PodDisruptionBudget) string { return "poddisruptionbudget/" + Name(pdb) }

// PDB returns the budget that evicting the pod would draw on, or nil if it would draw on none.
func (r Rules) PDB(pod *corev1.Pod) *policyv1.PodDisruptionBudget {
	return drawnOn(pod, r.pdbsChecked(pod))
}

func drawnOn(pod *corev1.Pod, pdbs []*policyv1.PodDisruptionBudget) *policyv1.PodDisruptionBudget {
	if len(pdbs) != 1 || !snapshot.PodReady(pod) && freeWhenUnready(pdbs[0]) {
		return nil
	}
	return pdbs[0]
}

// pdbsChecked returns the PDBs that the API server would look at.
func (r Rules) pdbsChecked(pod *corev1.Pod) []*policyv1.PodDisruptionBudget {
	if pod.Status.Phase == corev1.PodPending || pod.DeletionTimestamp != nil || r.Forced(pod) {
		return nil
	}
	return r.Cluster.PDBsFor(pod)
}

func freeWhenUnready(pdb *policyv1.PodDisruptionBudget) bool {
	return alwaysAllows(pdb) || pdb.Status.DesiredHealthy > 0 && pdb.Status.CurrentHealthy >= pdb.Status.DesiredHealthy
}

// Room returns how many evictions a PDB allows now. Its status means nothing just after an edit.
func Room(pdb *policyv1.PodDisruptionBudget) int {
	if pdb.Status.ObservedGeneration < pdb.Generation {
		return 0
	}
	return int(pdb.Status.DisruptionsAllowed)
}

// Capacity returns how many of a PDB's pods may be away at once when all of them are healthy.
func (r Rules) Capacity(pdb *policyv1.PodDisruptionBudget) int {
	expected := int(pdb.Status.ExpectedPods)
	// With a number for minAvailable the status counts pods that exist, and so dips while one moves.
	if floor := pdb.Spec.MinAvailable; floor != nil && floor.StrVal == "" {
		expected = max(expected, r.desiredReplicas(pdb))
	}
	return expected - int(pdb.Status.DesiredHealthy)
}

// desiredReplicas adds up the replicas of the workloads whose every pod is under the PDB.
func (r Rules) desiredReplicas(pdb *policyv1.PodDisruptionBudget) int {
	under := map[types.UID]int{}
	for _, pod := range r.Cluster.PodsUnder(pdb) {
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
			under[owner.UID]++
		}
	}
	total := 0
	for uid := range under {
		if desired, found := r.Cluster.Replicas(uid); found && under[uid] == len(r.Cluster.PodsOf(uid)) {
			total += desired
		}
	}
	return total
}

// NeverHasRoom reports whether a PDB would allow no eviction even if all its pods were healthy.
func (r Rules) NeverHasRoom(pdb *policyv1.PodDisruptionBudget) bool {
	return pdb.Status.ExpectedPods > 0 && pdb.Status.DesiredHealthy >= pdb.Status.ExpectedPods && r.Capacity(pdb) <= 0
}

func (r Rules) pdbObstacle(pod *corev1.Pod) *status.Blocker {
	handover, pdbs := r.Handover(pod), r.pdbsChecked(pod)
	// Other operators remove the pod themselves, but a former primary still has to be evicted.
	if len(pdbs) > 1 && (!handover || switchesOver(pod)) {
		b := &status.Blocker{Reason: status.PDBConflict, Objects: []string{PodObject(pod)}}
		var names []string
		for _, pdb := range pdbs {
			names, b.Objects = append(names, Name(pdb)), append(b.Objects, PDBObject(pdb))
		}
		b.Message = fmt.Sprintf("PDBs %s select %s, and the API server evicts no pod that has more than one", text.List(names, 4), Name(pod))
		b.Remedies = []status.Remedy{status.Fix("change their selectors so that one remains")}
		return b
	}
	pdb := drawnOn(pod, pdbs)
	if handover || pdb == nil || mark.IsOutgoing(pod) || r.Revivable(pod) {
		return nil
	}
	if stuck := r.stuckPDB(pod, pdb); stuck != nil || !r.NeverHasRoom(pdb) || r.StartsFirst(pod) {
		return stuck
	}
	b := &status.Blocker{Reason: status.PDBBlocked, Objects: []string{PodObject(pod), PDBObject(pdb)}}
	if peers := r.peers(pod); len(peers) > 0 {
		b.Message = fmt.Sprintf("PDB %s allows no eviction of %s, and its operator has no ready peer on an open node to hand over to", Name(pdb), Name(pod))
		b.Wait, b.Remedies = true, []status.Remedy{status.Fix("make a peer ready, on a node that is not cordoned")}
		slices.SortFunc(peers, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
		r.nameAiling(b, peers)
		return b
	}
	has := fmt.Sprintf("there are only %d", pdb.Status.ExpectedPods)
	if pdb.Status.ExpectedPods == 1 {
		has = Name(pod) + " is the only one"
	}
	b.Message = fmt.Sprintf("PDB %s needs %s and %s, so it can never allow this eviction",
		Name(pdb), text.Count(int(pdb.Status.DesiredHealthy), "healthy pod"), has)
	b.Remedies = []status.Remedy{status.Fix("relax the PDB or add a replica")}
	r.offerStartFirst(b, pod, pdb)
	return b
}

// TooManyReturned describes a node to which more of a PDB's pods have come back than may end with it.
func (r Rules) TooManyReturned(node string, pod *corev1.Pod, pdb *policyv1.PodDisruptionBudget, count int) status.Blocker {
	b := status.Blocker{
		Reason: status.PDBBlocked, Objects: []string{PodObject(pod), PDBObject(pdb)},
		Message: fmt.Sprintf("%d pods have come back to the node, and PDB %s lets only %d be away at once",
			count, Name(pdb), r.Capacity(pdb)),
		Remedies: []status.Remedy{status.Fix("keep them off the node, or relax the PDB")},
	}
	r.addSkipAndForce(&b, node, pod)
	return b
}

// NoRoom describes a pod's wait for its PDB, and names the pods that use the room up.
func (r Rules) NoRoom(node string, pod *corev1.Pod, pdb *policyv1.PodDisruptionBudget) status.Blocker {
	b := r.lacksRoom(pod, pdb, r.Cluster.PodsUnder(pdb))
	b.Wait = !r.trappedOnSuspect(pod, pdb)
	r.addSkipAndForce(&b, node, pod)
	return b
}

// Denied describes an eviction that the API server or a webhook has refused.
func (r Rules) Denied(node string, pod *corev1.Pod, words string) status.Blocker {
	b := status.Blocker{
		Reason: status.EvictionDenied, Objects: []string{PodObject(pod)}, Wait: true,
		Message:  fmt.Sprintf("the eviction of %s was denied: %s", Name(pod), text.Clip(words, 400)),
		Remedies: []status.Remedy{status.Fix("clear the cause that the denial names")},
	}
	r.addSkipAndForce(&b, node, pod)
	return b
}

// Lingering describes a pod that has been evicted and is still there.
func (r Rules) Lingering(node *corev1.Node, pod *corev1.Pod) status.Blocker {
	b := status.Blocker{Reason: status.PodsTerminating, Objects: []string{PodObject(pod)}, Wait: true}
	b.Message = Name(pod) + " was evicted and has not stopped yet"
	b.Remedies = []status.Remedy{status.Fix("wait for it to stop")}
	switch {
	case !snapshot.NodeReady(node):
		b.Reason = status.NodeUnreachable
		b.Message = fmt.Sprintf("the node is not Ready but its machine may be running, so nothing confirms that %s has stopped", Name(pod))
		b.Remedies = []status.Remedy{status.Fix("bring the node back, or stop its instance")}
	case len(pod.Finalizers) > 0:
		b.Message = fmt.Sprintf("%s was evicted and is held by the finalizer %s", Name(pod), text.List(pod.Finalizers, 3))
		b.Remedies = []status.Remedy{status.Fix("mend the controller that removes the finalizer")}
	}
	if r.Overdue(node, pod) {
		r.addSkipAndForce(&b, node.Name, pod)
	} else {
		b.Node, b.Remedies = node.Name, append(b.Remedies, status.Skip(node.Name))
	}
	return b
}

// Overdue reports whether a terminating pod may be deleted at once: its grace period is over, or its node is not Ready.
func (r Rules) Overdue(node *corev1.Node, pod *corev1.Pod) bool {
	grace := pod.DeletionGracePeriodSeconds
	if pod.DeletionTimestamp == nil || grace != nil && *grace <= 0 {
		return false // It is not terminating, or has been deleted at once already.
	}
	return !snapshot.NodeReady(node) || r.Now.After(pod.DeletionTimestamp.Time)
}
