package eviction

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/workload"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// Pinned reports whether the template of a pod's controller names the pod's node. Its successors skip the scheduler, so
// no cordon keeps them away.
func Pinned(c *snapshot.Cluster, pod *corev1.Pod) bool {
	named := ""
	if set := c.ReplicaSetOf(pod); set != nil {
		named = set.Spec.Template.Spec.NodeName
	} else if set := c.StatefulSetOf(pod); set != nil {
		named = set.Spec.Template.Spec.NodeName
	} else if job := c.JobOf(pod); job != nil {
		named = job.Spec.Template.Spec.NodeName
	}
	return named != "" && named == pod.Spec.NodeName
}

func (r Rules) pinned(pod *corev1.Pod) *status.Blocker {
	if !Pinned(r.Cluster, pod) || r.DrainRule(pod).Action == policy.Stay {
		return nil
	}
	owner := r.Cluster.TopOwner(pod)
	w := workload.Owner{Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name}
	fix := "remove nodeName from the template, or give the pod a drain rule with action: Stay"
	if ofJob(pod) {
		fix = "let the Job finish"
	}
	return &status.Blocker{
		Reason: status.PodsUnschedulable, Objects: []string{PodObject(pod), w.Object()},
		Message:  fmt.Sprintf("the template of %s sets spec.nodeName to this node, so %s would only come back here", w, Name(pod)),
		Remedies: []status.Remedy{status.Fix(fix)},
	}
}

// KeepsReturning returns the pause for a pod whose controller has put pods back on the node each time that they were
// evicted, or nil if a person has let them end with the node.
func (r Rules) KeepsReturning(node string, pod *corev1.Pod, evictions int) *status.Blocker {
	if r.LeftBehind(node, pod) {
		return nil
	}
	owner := r.Cluster.TopOwner(pod)
	w := workload.Owner{Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name}
	return &status.Blocker{
		Reason: status.PodsReturning, Node: node, Objects: []string{w.Object(), PodObject(pod)}, Consent: leaveBehind(node, pod),
		Message: fmt.Sprintf("pods of %s keep coming back to the node in spite of the cordon; %d of those were evicted again, and %s is the latest",
			w, evictions, Name(pod)),
		Remedies: []status.Remedy{
			status.Fix("stop what puts them on this node, such as an operator that sets their nodeName"),
			status.Approve("let them end with the node, even if they are the workload's last ready pods"), status.Skip(node),
		},
	}
}

// LeftBehind reports whether a person has let the pods of this pod's controller end with the node.
func (r Rules) LeftBehind(node string, pod *corev1.Pod) bool {
	return metav1.GetControllerOfNoCopy(pod) != nil && r.Rollout.Approved(leaveBehind(node, pod))
}

func leaveBehind(node string, pod *corev1.Pod) string {
	return "leave:" + node + ":" + string(metav1.GetControllerOfNoCopy(pod).UID)
}
