package eviction

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/placement"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// StartsFirst reports whether a pod is to be evicted only once a successor is available beside it.
func (r Rules) StartsFirst(pod *corev1.Pod) bool {
	return r.cannotBeSpared(pod) && r.WhyNotTwo(pod) == ""
}

// cannotBeSpared reports whether a Deployment's pod is its last ready one, or has a PDB that allows its eviction
// only with one more pod, which its owner or the spec lets us add.
func (r Rules) cannotBeSpared(pod *corev1.Pod) bool {
	w, ok := WorkloadOf(r.Cluster, pod)
	if !ok || w.Kind != "Deployment" || !Serves(pod) || mark.IsOutgoing(pod) || r.Forced(pod) || Replicas(r.Cluster, w) == 0 {
		return false
	}
	if r.DrainRule(pod).Action == policy.Stay {
		return false // It serves its own node, so no successor elsewhere stands in for it.
	}
	if pdb := r.PDB(pod); pdb != nil && r.NeverHasRoom(pdb) {
		allowed, _ := startFirstAnnotation(pod)
		return r.Capacity(pdb) == 0 && (allowed || r.Rollout.Spec.StartFirst == spec.StartFirstAlways && !forbidsAtAnySize(pdb))
	}
	return !r.Excused(w) && r.Expected(w) <= 1
}

// MustStartFirst reports whether a pod that starts first has no other way to go: its PDB would refuse the eviction, or
// it is the only pod of a webhook that fails closed.
func (r Rules) MustStartFirst(pod *corev1.Pod) bool {
	pdb := r.PDB(pod)
	return pdb != nil && r.NeverHasRoom(pdb) || r.loneWebhook(pod) != ""
}

// startFirstAnnotation reads the pod's start-first annotation. Any value that does not read as true forbids a second pod.
func startFirstAnnotation(pod *corev1.Pod) (allowed, forbidden bool) {
	value, annotated := pod.Annotations[mark.StartFirst]
	allowed, _ = strconv.ParseBool(strings.ToLower(strings.TrimSpace(value)))
	return allowed, annotated && !allowed
}

// forbidsAtAnySize reports whether a PDB forbids every eviction at any number of replicas, which is how owners
// say "ask me".
func forbidsAtAnySize(pdb *policyv1.PodDisruptionBudget) bool {
	if limit := pdb.Spec.MaxUnavailable; limit != nil {
		return scaled(limit, 100) == 0
	}
	return pdb.Spec.MinAvailable != nil && pdb.Spec.MinAvailable.StrVal == "100%"
}

// WhyNotTwo says why a pod's successor may not run beside it, or returns "" if it may.
func (r Rules) WhyNotTwo(pod *corev1.Pod) string {
	w, _ := WorkloadOf(r.Cluster, pod)
	deployment := deploymentOf(r.Cluster, w)
	_, forbidden := startFirstAnnotation(pod)
	switch {
	case w.Kind == "StatefulSet":
		return "a StatefulSet starts a member only once the old one has gone"
	case deployment == nil:
		return "only a Deployment's successor can be started first"
	case forbidden:
		return fmt.Sprintf("it is annotated %s=%q", mark.StartFirst, pod.Annotations[mark.StartFirst])
	case deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		return "its strategy is Recreate"
	case forbidsSurge(deployment):
		return "its maxSurge is 0"
	}
	if why := r.exclusiveUse(pod); why != "" {
		return why
	}
	if len(placement.HostAffinity(r.Cluster, pod)) > 0 {
		return "its pod affinity keeps a successor on the same node"
	}
	if why := r.whyHashIsNeeded(pod); why != "" {
		return why
	}
	if r.Rollout.Spec.StartFirst == spec.StartFirstNever {
		return "the rollout has startFirst: Never"
	}
	return ""
}

// SuccessorWaits reports whether an evicted pod's successor can start only once it has gone, because it needs its name,
// its volume or its devices.
func (r Rules) SuccessorWaits(pod *corev1.Pod) bool {
	return r.Cluster.StatefulSetOf(pod) != nil || r.exclusiveUse(pod) != ""
}

func forbidsSurge(deployment *appsv1.Deployment) bool {
	update := deployment.Spec.Strategy.RollingUpdate
	if update == nil || update.MaxSurge == nil {
		return false
	}
	surge, _ := intstr.GetScaledValueFromIntOrPercent(update.MaxSurge, 1, true) // The API server has checked the value.
	return surge == 0
}

// exclusiveUse names what a pod uses that a pod on another node could not use at the same time, or returns "".
func (r Rules) exclusiveUse(pod *corev1.Pod) string {
	for _, volume := range pod.Spec.Volumes {
		source := volume.PersistentVolumeClaim
		if source == nil {
			continue
		}
		claim := r.Cluster.Claim(pod.Namespace, source.ClaimName)
		if claim == nil {
			return "its claim " + source.ClaimName + " does not exist"
		}
		if mode := exclusiveMode(claim.Spec.AccessModes, source.ReadOnly); mode != "" {
			return fmt.Sprintf("its claim %s is %s", claim.Name, mode)
		}
	}
	if local := placement.LocalVolumes(r.Cluster, pod); len(local) > 0 {
		return "its claim " + local[0].Name + " is local to its node"
	}
	for _, claim := range pod.Spec.ResourceClaims {
		if claim.ResourceClaimName != nil {
			return "it holds the devices of the ResourceClaim " + *claim.ResourceClaimName
		}
	}
	return ""
}

// exclusiveMode returns the access mode that keeps a volume to one node, or "" if several may mount it this way.
func exclusiveMode(modes []corev1.PersistentVolumeAccessMode, readOnly bool) corev1.PersistentVolumeAccessMode {
	switch {
	case slices.Contains(modes, corev1.ReadWriteOncePod):
		return corev1.ReadWriteOncePod
	case slices.Contains(modes, corev1.ReadWriteMany):
		return ""
	case slices.Contains(modes, corev1.ReadOnlyMany) && (readOnly || !slices.Contains(modes, corev1.ReadWriteOnce)):
		return ""
	}
	return corev1.ReadWriteOnce
}

// whyHashIsNeeded says why a pod cannot do without the label that ties it to its ReplicaSet, or returns "".
func (r Rules) whyHashIsNeeded(pod *corev1.Pod) string {
	if mark.IsOutgoing(pod) {
		return ""
	}
	if pod.Labels[mark.HashLabel] == "" {
		return "it has no label " + mark.HashLabel
	}
	if service := r.Cluster.ServiceSelectingHash(pod); service != "" {
		return "the Service " + service + " selects it by " + mark.HashLabel
	}
	remaining := LabelsWhenOutgoing(pod)
	for _, pdb := range r.Cluster.PDBsFor(pod) {
		if !snapshot.Selects(pdb.Spec.Selector, remaining) {
			return "the PDB " + pdb.Name + " selects it by " + mark.HashLabel
		}
	}
	return ""
}

// LabelsWhenOutgoing returns the labels that a pod keeps while its successor starts.
func LabelsWhenOutgoing(pod *corev1.Pod) map[string]string {
	remaining := maps.Clone(pod.Labels)
	delete(remaining, mark.HashLabel)
	return remaining
}

// offerStartFirst tells a person how a successor would get a pod past a PDB that never has room, or why it cannot.
func (r Rules) offerStartFirst(b *status.Blocker, pod *corev1.Pod, pdb *policyv1.PodDisruptionBudget) {
	if w, _ := WorkloadOf(r.Cluster, pod); w.Kind != "Deployment" || !Serves(pod) || r.Capacity(pdb) < 0 {
		return
	}
	remedy := status.Remedy{
		Text:   "start a successor first wherever that meets such a PDB",
		Signal: status.SignalResume, Input: &status.Payload{StartFirst: string(spec.StartFirstAlways)},
	}
	if forbidsAtAnySize(pdb) {
		remedy = status.Fix("have its owner annotate the pod " + mark.StartFirst + "=true, so that a successor starts first")
	}
	if why := r.WhyNotTwo(pod); why != "" {
		b.Message += "; no successor can start first, because " + why
	} else {
		b.Remedies = slices.Insert(b.Remedies, 0, remedy)
	}
}
