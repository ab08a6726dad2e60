package nodes

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
	"github.com/tidegate/tidegate/internal/decide/steer"
)

// displaced returns the Pending successors of those of a node's pods that Kubernetes has evicted by
// itself, as it does five minutes into an outage. It leaves out the ones that the trial has placed.
func (t *trial) displaced(pods []*corev1.Pod) []*corev1.Pod {
	var found []*corev1.Pod
	for _, pod := range pods {
		owner := metav1.GetControllerOfNoCopy(pod)
		if owner == nil || pod.DeletionTimestamp == nil {
			continue
		}
		for _, sibling := range t.Cluster.PodsOf(owner.UID) {
			if unscheduled(sibling) && t.sim.NodeOf(sibling) == "" && !slices.Contains(found, sibling) {
				found = append(found, sibling)
				break
			}
		}
	}
	return found
}

func unscheduled(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && !snapshot.Finished(pod)
}

// unsteered returns the Pending siblings of these pods that respread would help, had they been created
// after the fence. A pod's spread cannot be changed, so only its successor can be steered.
func (t *trial) unsteered(pods []*corev1.Pod) []*corev1.Pod {
	r := t.rollout
	if !r.Fencing() || !r.Spec.Respread || t.WebhookErr != nil {
		return nil
	}
	var found []*corev1.Pod
	for _, pod := range pods {
		owner := metav1.GetControllerOfNoCopy(pod)
		if owner == nil || !slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, steer.HardZoneSpread) {
			continue
		}
		for _, sibling := range t.Cluster.PodsOf(owner.UID) {
			// Its age is what keeps this from going on for ever while the webhook misses pods.
			early := sibling.CreationTimestamp.Time.Before(r.Fence.Raised) && steer.Undo(sibling) == sibling
			if early && !slices.Contains(found, sibling) && t.gainsByRecreation(sibling) {
				found = append(found, sibling)
			}
		}
	}
	return found
}

// gainsByRecreation reports whether a pod is unschedulable, could run in another zone, and may be evicted.
func (t *trial) gainsByRecreation(pod *corev1.Pod) bool {
	return eviction.Unschedulable(pod) && !t.bound(pod) && t.rules.Obstacle("", pod) == nil
}

// shifted counts the pods that look ready in an impaired zone, where they get no traffic, and names
// one such zone. An evacuation does not mind them.
func (t *trial) shifted(pods []*corev1.Pod) (count int, zone string) {
	if len(t.Impaired) == 0 || evacuating(t.rollout) {
		return 0, ""
	}
	for _, pod := range filter(pods, eviction.Serves) {
		if node := t.Cluster.Node(pod.Spec.NodeName); node != nil && t.Impaired[snapshot.Zone(node)] != "" {
			count++
			zone = snapshot.Zone(node)
		}
	}
	return count, zone
}

// leansOnShifted blocks a pod that could go only because replicas in an impaired zone look ready.
func (t *trial) leansOnShifted(node string, pod *corev1.Pod) *status.Blocker {
	if len(t.Impaired) == 0 || !eviction.Serves(pod) || t.rules.Forced(pod) {
		return nil
	}
	var peers []*corev1.Pod
	dispensable := 0 // How many of the peers may be away at once.
	if pdb := t.rules.PDB(pod); pdb != nil {
		peers, dispensable = t.Cluster.PodsUnder(pdb), t.rules.Capacity(pdb)
	} else if w, ok := eviction.WorkloadOf(t.Cluster, pod); ok {
		peers = t.Cluster.PodsOwnedBy(w.UID)
		dispensable = len(filter(peers, eviction.Serves)) - 1
	}
	count, zone := t.shifted(peers)
	if count == 0 || count < dispensable {
		return nil
	}
	b := t.impaired(zone, fmt.Sprintf("%s stays: the replicas that would cover for it are in that zone", eviction.Name(pod)))
	b.Node, b.Objects = node, append(b.Objects, eviction.PodObject(pod))
	return b
}
