package eviction

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/api/workload"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// Unhealthy describes a wait for a workload's pods. heldUp says what cannot happen meanwhile, and follows "so".
func (r Rules) Unhealthy(node string, w workload.Owner, heldUp string) status.Blocker {
	pods := r.Cluster.PodsOwnedBy(w.UID)
	ready, available := count(slices.Values(pods), Serves), count(slices.Values(pods), r.Available)
	state := fmt.Sprintf("%d of %s ready", ready, text.Count(Replicas(r.Cluster, w), "pod"))
	if available < ready {
		state += fmt.Sprintf(", %d of them for less than its minReadySeconds", ready-available)
	}
	if i := slices.IndexFunc(pods, r.onDeletedNode); i >= 0 {
		state += fmt.Sprintf(", but the Node under %s, %s, has been deleted", pods[i].Name, pods[i].Spec.NodeName)
	}
	if r.AboutToRemove(w) > 0 {
		state += " and is updating or scaling down"
	}
	b := waitForWorkload(node, w, fmt.Sprintf("%s has %s, so %s", w, state, heldUp), "make its pods ready")
	if refusal := r.creationRefusal(w); refusal != "" {
		b.Message += NoPodCreated + refusal
	} else {
		r.nameAiling(&b, pods)
	}
	if slices.ContainsFunc(pods, Unschedulable) {
		b.Reason = status.PodsUnschedulable
	}
	return b
}

// BehindNode describes the wait of a pod whose workload is healthy, but has a sibling on a node that drains earlier.
func BehindNode(node string, w workload.Owner, pod *corev1.Pod, earlier string) status.Blocker {
	message := fmt.Sprintf("%s waits for its turn, because another pod of %s has to leave %s first", Name(pod), w, earlier)
	return waitForWorkload(node, w, message, "clear whatever holds up the drain of "+earlier)
}

// waitForWorkload returns a wait that an approval ends by excusing the workload.
func waitForWorkload(node string, w workload.Owner, message, fix string) status.Blocker {
	return status.Blocker{
		Reason: status.PodsNotReady, Node: node, Objects: []string{w.Object()}, Message: message, Wait: true, Consent: excuse(w.UID),
		Remedies: []status.Remedy{
			status.Fix(fix), status.Approve("stop waiting for this workload, even if that takes its last ready pod"), status.Skip(node),
		},
	}
}

// lacksPods reports whether some of the pods that a workload wants do not even exist.
func (r Rules) lacksPods(w workload.Owner) bool {
	exists := func(pod *corev1.Pod) bool { return !snapshot.Finished(pod) }
	return count(r.Cluster.Owned(w.UID), exists) < Replicas(r.Cluster, w)
}

// KeptDown returns the wait for a workload that has no ready pod and lacks a successor, or has one that crashes. It
// returns nil for any other.
func (r Rules) KeptDown(node string, w workload.Owner) *status.Blocker {
	pods := r.Cluster.PodsOwnedBy(w.UID)
	serving := slices.ContainsFunc(pods, Serves) || count(r.Cluster.OutgoingOf(w.UID), Serves) > 0
	if serving || r.Excused(w) || !r.lacksPods(w) && !slices.ContainsFunc(pods, crashing) {
		return nil
	}
	return new(r.Unhealthy(node, w, "it is down"))
}

// onDeletedNode reports whether a pod only looks ready, because no kubelet is left to say otherwise.
func (r Rules) onDeletedNode(pod *corev1.Pod) bool {
	return Serves(pod) && r.Cluster.Node(pod.Spec.NodeName) == nil
}

// Unschedulable reports whether the scheduler has tried the pod and found no node.
func Unschedulable(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && schedulerVerdict(pod) != nil
}

func schedulerVerdict(pod *corev1.Pod) *corev1.PodCondition {
	for i, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && pod.Spec.NodeName == "" {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

// nameAiling adds to a blocker the pods that do not serve, and why. It reports whether there are any.
func (r Rules) nameAiling(b *status.Blocker, pods []*corev1.Pod) bool {
	var causes []string
	for _, pod := range pods {
		if Serves(pod) || snapshot.Finished(pod) {
			continue
		}
		causes = append(causes, Name(pod)+" "+RootAilment(r.Cluster, pod))
		if len(causes) <= 3 && !slices.Contains(b.Objects, PodObject(pod)) {
			b.Objects = append(b.Objects, PodObject(pod))
		}
	}
	if len(causes) > 0 {
		b.Message += ": " + text.List(causes, 3)
	}
	return len(causes) > 0
}

// RootAilment is Ailment, unless a volume is what keeps the pod from starting.
func RootAilment(c *snapshot.Cluster, pod *corev1.Pod) string {
	if pod.Status.Phase == corev1.PodPending && pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil {
		for _, v := range c.Volumes(pod) {
			if trouble := attachTrouble(c, v.Volume, pod.Spec.NodeName); trouble != "" {
				return "waits for its volume " + v.ClaimName + ", which " + trouble
			}
		}
	}
	return Ailment(pod)
}

// attachTrouble says why a volume, which may be nil, is not attached to a node. It returns "" if nothing shows a cause.
func attachTrouble(c *snapshot.Cluster, volume *corev1.PersistentVolume, node string) string {
	if volume == nil {
		return ""
	}
	trouble := ""
	for _, a := range c.AttachmentsOf(volume.Name) {
		here := a.Spec.NodeName == node
		switch {
		case here && a.Status.Attached:
			return ""
		case here && a.Status.AttachError != nil:
			return "cannot be attached (" + text.Clip(a.Status.AttachError.Message, 200) + ")"
		case !here && snapshot.ForOneNode(volume):
			trouble = "is still attached to " + a.Spec.NodeName + " (Multi-Attach error)"
			if a.Status.DetachError != nil {
				trouble += " and cannot be detached (" + text.Clip(a.Status.DetachError.Message, 200) + ")"
			}
		}
	}
	return trouble
}

// Ailment says why a pod does not serve, as in "is terminating".
func Ailment(pod *corev1.Pod) string {
	if pod.DeletionTimestamp != nil {
		return "is terminating"
	}
	if c := schedulerVerdict(pod); c != nil {
		return "is unschedulable (" + text.Clip(c.Message, 160) + ")"
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if c.State.Waiting != nil && c.State.Waiting.Reason != "" {
			return "is not ready (" + c.State.Waiting.Reason + ")"
		}
	}
	return "is not ready"
}
