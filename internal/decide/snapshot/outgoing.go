package snapshot

import (
	"iter"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/mark"
)

// indexOwner files an outgoing pod apart from its workload's other pods, since it counts for none of the replicas.
func (c *Cluster) indexOwner(pod *corev1.Pod, present bool) {
	if marks, outgoing := mark.Outgoing(pod); outgoing {
		c.outgoing.set(marks.Deployment.UID, pod, present)
	} else if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		c.podsByOwner.set(owner.UID, pod, present)
	}
}

// OutgoingOf yields a Deployment's outgoing pods, in no particular order.
func (c *Cluster) OutgoingOf(deployment types.UID) iter.Seq[*corev1.Pod] {
	return c.outgoing[deployment].all
}

// Outgoing returns every outgoing pod.
func (c *Cluster) Outgoing() []*corev1.Pod {
	var pods []*corev1.Pod
	for _, ofOne := range c.outgoing {
		pods = slices.AppendSeq(pods, ofOne.all)
	}
	return sorted(slices.Values(pods))
}

// MadeBy returns the name of the ReplicaSet that made a Deployment's pod, which the pod still shows once it is let go.
func MadeBy(pod *corev1.Pod) string { return strings.TrimSuffix(pod.GenerateName, "-") }

// AwaitsAdoption reports whether a pod has been put back, and its ReplicaSet has yet to take it.
func (c *Cluster) AwaitsAdoption(pod *corev1.Pod) bool {
	hash := pod.Labels[mark.HashLabel]
	if hash == "" || metav1.GetControllerOfNoCopy(pod) != nil {
		return false
	}
	set := c.ReplicaSet(pod.Namespace, MadeBy(pod))
	return set != nil && set.DeletionTimestamp == nil && Selects(set.Spec.Selector, pod.Labels)
}
