package health

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/workload"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// The failures of a new revision may be its own, so it is not watched while other pods show that the new nodes work. But
// if deploys replace all of those during a canary, its soak would prove nothing. The new revisions are then watched.

// workloadEntry stands among a canary's watched revisions for a workload that has had a healthy one.
func workloadEntry(w workload.Owner) ledger.Entry { return ledger.RevisionEntry(w.UID, "any") }

// followDeploys watches the revisions that have taken over from watched ones, if nothing else on the new nodes is watched.
func (w *watcher) followDeploys(nodes []NewNode) {
	if _, inStage := w.Rollout.CanaryStage(); !inStage || slices.ContainsFunc(nodes, w.runsWatchedPod) {
		return
	}
	for _, node := range nodes {
		for _, pod := range w.Cluster.PodsOn(node.Name) {
			owner, ok := eviction.WorkloadOf(w.Cluster, pod)
			if ok && w.record.Revisions.Has(workloadEntry(owner)) && w.fullyDeployed(owner, revisionOf(pod)) {
				w.record.Revisions = w.record.Revisions.With(revisionOf(pod))
			}
		}
	}
}

func (w *watcher) runsWatchedPod(node NewNode) bool {
	return w.Cluster.AnyPodOn(node.Name, func(pod *corev1.Pod) bool {
		return active(pod) && !snapshot.DaemonPod(pod) && w.record.Revisions.Has(revisionOf(pod))
	})
}

// fullyDeployed reports whether a workload runs only one revision, and each of its pods has been ready.
func (w *watcher) fullyDeployed(owner workload.Owner, revision ledger.Entry) bool {
	pods := 0
	for pod := range w.Cluster.Owned(owner.UID) {
		if !active(pod) {
			continue
		}
		hasBeenReady := snapshot.PodReady(pod) || wentDown(pod)
		if revisionOf(pod) != revision || !hasBeenReady {
			return false
		}
		pods++
	}
	return pods > 0
}
