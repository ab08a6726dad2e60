package mark

import (
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// An outgoing pod has been taken out of its ReplicaSet, so that the ReplicaSet starts a successor while the pod still
// serves. It lacks the label that the ReplicaSet selects on, and has these annotations instead.
const (
	// outgoingKey names the rollout.
	outgoingKey = Prefix + "outgoing"
	// hashKey keeps the label's value.
	hashKey = Prefix + HashLabel
)

// HashLabel is the label that ties a Deployment's pod to one of its ReplicaSets.
const HashLabel = appsv1.DefaultDeploymentUniqueLabelKey

// StartFirst is the annotation by which a workload's owner allows or forbids a successor beside its pod.
const StartFirst = Prefix + "start-first"

// OutgoingPod is what the marks on an outgoing pod say.
type OutgoingPod struct {
	Rollout string
	// Hash is the value that the pod's HashLabel had.
	Hash       string
	Deployment *metav1.OwnerReference
}

// Outgoing reads the marks of an outgoing pod. It returns false for any other pod.
func Outgoing(pod *corev1.Pod) (OutgoingPod, bool) {
	rollout := pod.Annotations[outgoingKey]
	if rollout == "" || pod.Labels[HashLabel] != "" {
		return OutgoingPod{}, false
	}
	for i, owner := range pod.OwnerReferences {
		if owner.Kind == "Deployment" {
			return OutgoingPod{Rollout: rollout, Hash: pod.Annotations[hashKey], Deployment: &pod.OwnerReferences[i]}, true
		}
	}
	return OutgoingPod{}, false
}

// IsOutgoing reports whether a pod is outgoing.
func IsOutgoing(pod *corev1.Pod) bool {
	_, outgoing := Outgoing(pod)
	return outgoing
}

// TakeOutPatch returns the strategic merge patch that makes this version of a pod outgoing. The reference to the
// Deployment makes the pod go when that is deleted. It must not be a controller's, or PDBs would count the Deployment twice.
func TakeOutPatch(pod *corev1.Pod, deployment string, deploymentUID types.UID, rollout string) []byte {
	owner := metav1.OwnerReference{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "Deployment", Name: deployment, UID: deploymentUID}
	return podPatch(pod, nil, map[string]any{outgoingKey: rollout, hashKey: pod.Labels[HashLabel]}, owner)
}

// PutBackPatch reverses TakeOutPatch. The ReplicaSet then adopts the pod, and deletes one if it has too many.
func PutBackPatch(pod *corev1.Pod, marks OutgoingPod) []byte {
	removeOwner := map[string]any{"$patch": "delete", "uid": marks.Deployment.UID}
	return podPatch(pod, &marks.Hash, map[string]any{outgoingKey: nil, hashKey: nil}, removeOwner)
}

// podPatch fails with a conflict unless the pod is still the one given. A nil value removes its key.
func podPatch(pod *corev1.Pod, hash *string, annotations map[string]any, owner any) []byte {
	patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{ // These types always encode.
		"resourceVersion": pod.ResourceVersion,
		"labels":          map[string]any{HashLabel: hash},
		"annotations":     annotations,
		"ownerReferences": []any{owner},
	}})
	return patch
}
