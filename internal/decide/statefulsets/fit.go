package statefulsets

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/placement"
	"github.com/tidegate/tidegate/internal/decide/steer"
)

// successor returns a member's pod as the scheduler will see it after a move: pinned to the new zone, with
// volumes that are yet to be made.
func (v view) successor(move ledger.Move) *corev1.Pod {
	pod := corev1.Pod{ObjectMeta: v.object.Spec.Template.ObjectMeta, Spec: v.object.Spec.Template.Spec}
	if present := v.member(move.Ordinal).pod; present != nil { // It has what admission adds, such as sidecars.
		pod = corev1.Pod{ObjectMeta: present.ObjectMeta, Spec: present.Spec}
	}
	pod.Namespace, pod.Name, pod.DeletionTimestamp = v.namespace, v.Pod(move.Ordinal), nil
	pod.Spec.Volumes = slices.Clone(pod.Spec.Volumes)
	for _, template := range v.object.Spec.VolumeClaimTemplates {
		pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(old corev1.Volume) bool {
			return old.Name == template.Name || old.PersistentVolumeClaim != nil && old.PersistentVolumeClaim.ClaimName == template.Name+"-"+pod.Name
		})
		// Placement judges an ephemeral volume by its storage class alone, which is all that a new claim has.
		fresh := &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{ObjectMeta: template.ObjectMeta, Spec: template.Spec}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: template.Name, VolumeSource: corev1.VolumeSource{Ephemeral: fresh}})
	}
	return steer.To(&pod, move.Zone)
}

// unplaceable blocks a move whose member could not start in its new zone, before its claims are deleted.
func (s *survey) unplaceable(v view, move ledger.Move, verdict placement.Verdict) []status.Blocker {
	name := v.Pod(move.Ordinal)
	consent := fmt.Sprintf("pending:%s:%s:%d", name, move.Zone, v.Moved)
	if verdict.Outcome != placement.Nowhere || s.r.Approved(consent) {
		return nil
	}
	return []status.Blocker{{
		Reason: status.PodsUnschedulable, Objects: []string{"pod/" + v.namespace + "/" + name}, Consent: consent,
		Message: fmt.Sprintf("%s/%s could not start in %s, so it is not moved: %s", v.namespace, name, move.Zone, verdict.Message),
		Remedies: []status.Remedy{
			status.Fix("make room for it in " + move.Zone),
			status.Approve("move it anyway; it stays Pending until something, such as an autoscaler, makes room"),
			status.Abort("leave it where it is"),
		},
	}}
}
