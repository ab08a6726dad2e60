// Package evict decides which of a node's pods must move, which may, and when.
package evict

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/mark"
	"github.com/tidegate/tidegate/internal/placement"
	"github.com/tidegate/tidegate/internal/policy"
	"github.com/tidegate/tidegate/internal/snapshot"
	"github.com/tidegate/tidegate/internal/status"
)

const safeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict"

// Rules judge pods for one rollout.
type Rules struct {
	Cluster *snapshot.Cluster
	Policy  *policy.Policy
	Rollout *hold.Rollout
	Now     time.Time
}

// Name returns NAMESPACE/NAME.
func Name(obj metav1.Object) string { return obj.GetNamespace() + "/" + obj.GetName() }

// PodObject names a pod in a blocker's objects.
func PodObject(pod *corev1.Pod) string { return "pod/" + Name(pod) }

// MustMove reports whether a pod has to be gone before its node may be terminated.
func MustMove(node *corev1.Node, pod *corev1.Pod) bool { return !stays(pod) && !Returned(node, pod) }

// stays reports whether a pod belongs to its node, or has ended.
func stays(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror || snapshot.DaemonPod(pod) || snapshot.Finished(pod)
}

// Returned reports whether a pod that tolerates the drain has come to the node since the drain began.
// Evicting it would only bring the next one.
func Returned(node *corev1.Node, pod *corev1.Pod) bool {
	if stays(pod) || !placement.ToleratesCordon(pod) || metav1.GetControllerOfNoCopy(pod) == nil {
		return false
	}
	h, held := mark.Held(node)
	return held && pod.CreationTimestamp.After(h.Since.Add(-time.Second))
}

// Tied says why a pod cannot leave a zone, or "" if it can.
func Tied(c *snapshot.Cluster, pod *corev1.Pod, zone string) string {
	if local := placement.LocalVolumes(c, pod); len(local) > 0 {
		return "its volume " + local[0].Name + " is local to its node"
	}
	if zones := placement.BoundZones(c, pod); len(zones) == 1 && zones[0] == zone {
		if len(c.Volumes(pod)) > 0 {
			return "its volume is in " + zone
		}
		return "its node affinity allows only " + zone
	}
	if metav1.GetControllerOfNoCopy(pod) == nil {
		return "nothing would recreate it"
	}
	return ""
}

// Moving keeps the pods that must leave a node under this rollout. An evacuation leaves those that
// are tied to the zone where they are.
func (r Rules) Moving(node *corev1.Node, pods []*corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
		return !MustMove(node, pod) || r.evacuates(node) && Tied(r.Cluster, pod, r.Rollout.Fence.Zone) != ""
	})
}

func (r Rules) evacuates(node *corev1.Node) bool {
	return r.Rollout.Fence.Zone != "" && r.Rollout.Fence.Zone == snapshot.Zone(node)
}

// Forced reports whether a person has told the rollout to delete the pod.
func (r Rules) Forced(pod *corev1.Pod) bool { return slices.Contains(r.Rollout.Forced, pod.UID) }

// Obstacle returns what will keep a pod on its node for as long as nobody acts, or nil.
func (r Rules) Obstacle(node string, pod *corev1.Pod) *status.Blocker {
	if pod.DeletionTimestamp != nil {
		return nil
	}
	b := r.Loss(node, pod)
	if b != nil || r.Forced(pod) {
		return b
	}
	if b = r.doNotDisrupt(pod); b == nil {
		b = r.pdbObstacle(pod)
	}
	if b != nil {
		r.addWaysOut(b, node, pod)
	}
	return b
}

// addWaysOut completes a blocker that a pod on a node is the subject of.
func (r Rules) addWaysOut(b *status.Blocker, node string, pod *corev1.Pod) {
	b.Node = node
	b.Remedies = append(b.Remedies, status.Skip(node))
	if r.Policy.AllowForce {
		b.Remedies = append(b.Remedies, status.Remedy{
			Text: "delete the pod regardless", Signal: status.SignalForce,
			Input: &status.Payload{Pod: Name(pod), Reason: "WHY"},
		})
	}
}

func (r Rules) doNotDisrupt(pod *corev1.Pod) *status.Blocker {
	key, value, until := mark.DoNotDisrupt, pod.Annotations[mark.DoNotDisrupt], ""
	grace, err := time.ParseDuration(value)
	switch {
	case value == "true":
	case err == nil && grace > 0 && pod.Status.StartTime == nil:
	case err == nil && grace > 0 && r.Now.Before(pod.Status.StartTime.Add(grace)):
		until = ", which lasts until " + pod.Status.StartTime.Add(grace).UTC().Format(time.RFC3339)
	case pod.Annotations[safeToEvict] == "false":
		key, value = safeToEvict, "false"
	default:
		return nil
	}
	return &status.Blocker{
		Reason: status.DoNotDisrupt, Objects: []string{PodObject(pod)},
		Message:  fmt.Sprintf("%s is annotated %s=%s%s", Name(pod), key, value, until),
		Remedies: []status.Remedy{status.Fix("let the pod finish, or remove the annotation")},
	}
}

// NodeObstacle returns what protects the node itself, or nil.
func (r Rules) NodeObstacle(node *corev1.Node) *status.Blocker {
	consent := "unprotect:" + node.Name
	if !mark.Protected(node) || r.Rollout.Approved(consent) {
		return nil
	}
	return &status.Blocker{
		Reason: status.DoNotDisrupt, Node: node.Name, Objects: []string{"node/" + node.Name}, Consent: consent,
		Message:  "the node is annotated " + mark.DoNotDisrupt + "=true",
		Remedies: []status.Remedy{status.Fix("remove the annotation"), status.Skip(node.Name), status.Approve("drain it regardless")},
	}
}
