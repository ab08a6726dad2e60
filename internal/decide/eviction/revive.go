package eviction

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// restartTime is how long a pod may be down and still be expected back at once.
const restartTime = 5 * time.Second

// Revivable reports whether a pod is down on a node that is probably to blame, and may have its successor started beside it.
// A PDB that is short of healthy pods refuses to evict even an unready one, so only a ready successor lets it leave.
func (r Rules) Revivable(pod *corev1.Pod) bool {
	if !r.downOnSuspect(pod) || mark.IsOutgoing(pod) || r.Forced(pod) {
		return false
	}
	w, ok := WorkloadOf(r.Cluster, pod)
	if !ok || w.Kind != "Deployment" || Replicas(r.Cluster, w) == 0 || r.WhyNotTwo(pod) != "" {
		return false
	}
	pdb := r.PDB(pod)
	return pdb == nil || r.Capacity(pdb) >= 0
}

// beingRevived reports whether a pod is Revivable, or has a successor on its way already.
func (r Rules) beingRevived(pod *corev1.Pod) bool {
	return r.Revivable(pod) || mark.IsOutgoing(pod) && r.downOnSuspect(pod)
}

// trappedOnSuspect reports whether waiting cannot meet a pod's PDB: every pod that it lacks stays down on a node that is
// probably to blame, and can have no successor beside it.
func (r Rules) trappedOnSuspect(pod *corev1.Pod, pdb *policyv1.PodDisruptionBudget) bool {
	trapped := func(p *corev1.Pod) bool {
		return r.downOnSuspect(p) && !r.beingRevived(p) && r.Now.Sub(UnreadySince(p)) >= restartTime
	}
	if !trapped(pod) {
		return false
	}
	pods := r.Cluster.PodsUnder(pdb)
	mayChange := func(p *corev1.Pod) bool { return !Serves(p) && !trapped(p) }
	return len(pods) >= int(pdb.Status.ExpectedPods) && !slices.ContainsFunc(pods, mayChange)
}

func (r Rules) downOnSuspect(pod *corev1.Pod) bool {
	down := !snapshot.PodReady(pod) && live(pod) && pod.Status.Phase == corev1.PodRunning
	return down && r.suspect(r.Cluster.Node(pod.Spec.NodeName))
}

// suspect reports whether the pods that are down on a node would probably run elsewhere: the node is a target on a known
// bad image, a replacement that is being removed, or one that the rollout was aborted because of.
func (r Rules) suspect(node *corev1.Node) bool {
	if node == nil {
		return false
	}
	rollout := r.Rollout
	if replacement, marked := mark.ReplacementOf(node); marked && replacement.Rollout == rollout.ID {
		if h := rollout.HoldOn(replacement.Node); h != nil && h.RejectsReplacement() {
			return true
		}
	}
	abortedOverIt := rollout.Stage == ledger.Aborting && mark.SuspectedBy(node) == rollout.ID
	return abortedOverIt || rollout.Health.BadNodes.Has(ledger.NodeEntry(node.UID))
}
