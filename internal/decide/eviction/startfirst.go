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

// cannotBeSpared reports whether a Deployment's pod is its last ready one, or is held by a PDB that we may meet by
// adding a pod.
func (r Rules) cannotBeSpared(pod *corev1.Pod) bool {
	w, ok := WorkloadOf(r.Cluster, pod)
	if !ok || w.Kind != "Deployment" || !Serves(pod) || mark.IsOutgoing(pod) || r.Forced(pod) || Replicas(r.Cluster, w) == 0 {
		return false
	}
	if r.DrainRule(pod).Action == policy.Stay {
		return false // It serves its own node, so no successor elsewhere stands in for it.
	}
	if pdb := r.PDB(pod); pdb != nil && r.neverHasRoom(pdb) {
		allowed, _ := ownersWord(pod)
		return r.Capacity(pdb) == 0 && (allowed || r.Rollout.Spec.StartFirst == spec.StartFirstAlways && !asksFirst(pdb))
	}
	return !r.Excused(w) && r.Expected(w) <= 1
}

// MustStartFirst reports whether a pod that starts first has no other way to go: its PDB would refuse the eviction, or
// the cluster cannot do without it.
func (r Rules) MustStartFirst(pod *corev1.Pod) bool {
	pdb := r.PDB(pod)
	return pdb != nil && r.neverHasRoom(pdb) || r.loneWebhook(pod) != ""
}

// ownersWord reads the pod's start-first annotation. Anything but a plain yes forbids a second pod.
func ownersWord(pod *corev1.Pod) (allowed, forbidden bool) {
	value, annotated := pod.Annotations[mark.StartFirst]
	allowed, _ = strconv.ParseBool(strings.ToLower(strings.TrimSpace(value)))
	return allowed, annotated && !allowed
}

// asksFirst reports whether a PDB forbids every eviction at any number of replicas, which is how owners say "ask me".
func asksFirst(pdb *policyv1.PodDisruptionBudget) bool {
	if limit := pdb.Spec.MaxUnavailable; limit != nil {
		return scaled(limit, 100) == 0
	}
	return pdb.Spec.MinAvailable != nil && pdb.Spec.MinAvailable.StrVal == "100%"
}

// WhyNotTwo says why a pod's successor may not run beside it, or returns "" if it may.
func (r Rules) WhyNotTwo(pod *corev1.Pod) string {
	w, _ := WorkloadOf(r.Cluster, pod)
	deployment := deploymentOf(r.Cluster, w)
	_, forbidden := ownersWord(pod)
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
	if why := r.needsHash(pod); why != "" {
		return why
	}
	if r.Rollout.Spec.StartFirst == spec.StartFirstNever {
		return "the rollout has startFirst: Never"
	}
	return ""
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

// needsHash says why a pod cannot do without the label that ties it to its ReplicaSet, or returns "".
func (r Rules) needsHash(pod *corev1.Pod) string {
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
	if asksFirst(pdb) {
		remedy = status.Fix("have its owner annotate the pod " + mark.StartFirst + "=true, so that a successor starts first")
	}
	if why := r.WhyNotTwo(pod); why != "" {
		b.Message += "; no successor can start first, because " + why
	} else {
		b.Remedies = slices.Insert(b.Remedies, 0, remedy)
	}
}

// loneWebhook names the fail-closed webhook that would have no pod without this one, unless a person has accepted that.
func (r Rules) loneWebhook(pod *corev1.Pod) string {
	webhook := r.Cluster.FailClosedWebhook(pod)
	if webhook == "" || mark.IsOutgoing(pod) {
		return ""
	}
	w, ok := WorkloadOf(r.Cluster, pod)
	if !ok || !r.Lone(w) || !r.LastAvailable(w, pod) || r.Excused(w) || r.Rollout.Approved(takeDown(w.UID)) {
		return ""
	}
	return webhook
}

func (r Rules) webhookObstacle(pod *corev1.Pod) *status.Blocker {
	if r.loneWebhook(pod) == "" || r.StartsFirst(pod) {
		return nil
	}
	return r.WebhookOutage(pod, r.WhyNotTwo(pod))
}

// WebhookOutage asks for consent if the only pod of a fail-closed webhook is to go with no successor beside it, for the
// reason given. It returns nil for any other pod.
func (r Rules) WebhookOutage(pod *corev1.Pod, why string) *status.Blocker {
	webhook := r.loneWebhook(pod)
	if webhook == "" {
		return nil
	}
	w, _ := WorkloadOf(r.Cluster, pod)
	return &status.Blocker{
		Reason: status.ApprovalRequired, Objects: []string{PodObject(pod), w.Object()}, Manual: true, Consent: takeDown(w.UID),
		Message: fmt.Sprintf("%s is the only pod behind %s, which fails closed: while it is down, the API server refuses "+
			"whatever the webhook should see, perhaps its own successor too. None can start first, because %s", Name(pod), webhook, why),
		Remedies: []status.Remedy{status.Fix("add a replica"), status.Approve("evict it, and accept that outage")},
	}
}
