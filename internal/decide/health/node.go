package health

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/workload"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// judgeNode judges a new node itself. A person excuses one by its UID, as they do a workload.
func (w *watcher) judgeNode(node NewNode) Trouble {
	ready := snapshot.NodeReady(node.Node)
	if !node.InService || ready && !w.onProbation(node.UID) {
		return Trouble{}
	}
	if w.Excused(workload.Owner{UID: node.UID}) {
		return Trouble{}
	}
	zone := snapshot.Zone(node.Node)
	if w.oldNodesShowOutage(zone) {
		delete(w.lapses, node.UID) // It was counted before the old nodes followed.
		return Trouble{}
	}
	trouble := Trouble{
		Finding:  ledger.Finding{UID: node.UID, Objects: []string{"node/" + node.Name}, Evidence: "the new node " + node.Name + " was Ready, and no longer is"},
		Severity: Doubtful, Nodes: []string{node.Name},
	}
	if ready {
		trouble.Evidence = "the new node " + node.Name + " is Ready again after going down"
		return trouble
	}
	if w.newNodesSuggestOutage(node) {
		// A bad image could look the same, so the rollout pauses until the zone is back, but blames no image.
		delete(w.lapses, node.UID)
		trouble.Evidence = fmt.Sprintf("the new node %s is down, as is the rest of zone %s", node.Name, zone)
		trouble.Severity, trouble.Nodes = Stalled, nil
		return trouble
	}
	down, lapse := snapshot.NodeReadinessChangedAt(node.Node), w.lapses[node.UID]
	// A node that is only later than its neighbours to come back from an outage has not failed.
	if !w.zoneIsComingBack(zone) {
		lapse = w.countLapse(node.UID, down)
	}
	if lapse.Count >= 2 {
		trouble.Evidence = fmt.Sprintf("the new node %s has stopped being Ready %d times", node.Name, lapse.Count)
	}
	if lapse.Count >= 2 || w.stayedDown(node.CreationTimestamp.Time, down) && !w.zoneMayExplain(node.Node) {
		trouble.Severity = Failing
	}
	return trouble
}

// awaitsKubelet reports whether a pod went down before its node came back, and the kubelet may not have reported on it yet.
func (w *watcher) awaitsKubelet(pod *corev1.Pod) bool {
	node := w.Cluster.Node(pod.Spec.NodeName)
	return w.hasJustChanged(node) && snapshot.ReadinessChangedAt(pod).Before(snapshot.NodeReadinessChangedAt(node))
}

// hasJustChanged reports whether a node has become Ready, or stopped being so, within reportingLag.
func (w *watcher) hasJustChanged(node *corev1.Node) bool {
	return w.Now.Sub(snapshot.NodeReadinessChangedAt(node)) < reportingLag
}
