// Package steer is the change that the webhook makes to a new pod. The planner calls it too, so that what a plan
// predicts is what the webhook does.
//
// No function changes its argument. A result shares with it whatever is the same in both.
package steer

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// Away keeps a pod with hard zone spread out of the fenced zones, and makes its spread count only the others.
// healthyZones is how many of those the pod can use. It returns the pod itself if it has no such spread, if no zone
// is fenced or if none is healthy.
func Away(pod *corev1.Pod, fenced []string, healthyZones int) *corev1.Pod {
	if len(fenced) == 0 || healthyZones < 1 || !slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, HardZoneSpread) {
		return pod
	}
	return confine(Undo(pod), corev1.NodeSelectorOpNotIn, slices.Sorted(slices.Values(fenced)), int32(healthyZones))
}

// To pins a pod to one zone. That leaves its zone spread one domain, so the spread no longer holds it back.
func To(pod *corev1.Pod, zone string) *corev1.Pod {
	return confine(Undo(pod), corev1.NodeSelectorOpIn, []string{zone}, 1)
}

// HardZoneSpread reports whether a constraint leaves a pod Pending rather than let the zones become uneven.
func HardZoneSpread(constraint corev1.TopologySpreadConstraint) bool {
	return constraint.WhenUnsatisfiable == corev1.DoNotSchedule && slices.Contains(zoneLabels, constraint.TopologyKey)
}

var zoneLabels = []string{corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone, snapshot.ZoneIDLabel, "topology.ebs.csi.aws.com/zone"}

// confine adds a zone affinity to the pod. left is the number of zones that it can then use.
func confine(pod *corev1.Pod, operator corev1.NodeSelectorOperator, zones []string, left int32) *corev1.Pod {
	steered := editable(pod)
	done := change{Added: corev1.NodeSelectorRequirement{Key: corev1.LabelTopologyZone, Operator: operator, Values: zones}}
	for i := range steered.Spec.TopologySpreadConstraints {
		constraint := &steered.Spec.TopologySpreadConstraints[i]
		if !HardZoneSpread(*constraint) {
			continue
		}
		if constraint.TopologyKey == corev1.LabelFailureDomainBetaZone {
			done.Added.Key = constraint.TopologyKey // Its nodes may lack the current label.
		}
		if was := relax(constraint, left); was != (original{}) {
			was.TopologyKey = constraint.TopologyKey
			done.Spread = append(done.Spread, was)
		}
	}
	require(steered, done.Added)
	done.record(steered)
	return steered
}

// relax makes a constraint count only the zones that are left. With fewer domains than minDomains the scheduler
// takes the emptiest to hold no pod, and under Ignore it counts the zones that the affinity excludes.
func relax(constraint *corev1.TopologySpreadConstraint, left int32) (was original) {
	if constraint.MinDomains != nil && *constraint.MinDomains > left {
		was.MinDomains, constraint.MinDomains = constraint.MinDomains, &left
	}
	if policy := constraint.NodeAffinityPolicy; policy != nil && *policy == corev1.NodeInclusionPolicyIgnore {
		was.NodeAffinityPolicy, constraint.NodeAffinityPolicy = policy, new(corev1.NodeInclusionPolicyHonor)
	}
	return was
}

// require adds the requirement to every term, because a node need match only one of them.
func require(pod *corev1.Pod, requirement corev1.NodeSelectorRequirement) {
	if pod.Spec.Affinity == nil {
		pod.Spec.Affinity = &corev1.Affinity{}
	}
	if pod.Spec.Affinity.NodeAffinity == nil {
		pod.Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	affinity := pod.Spec.Affinity.NodeAffinity
	if affinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		affinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{requirement}}},
		}
		return
	}
	terms := affinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	for i := range terms {
		// An empty term matches no node, and would match many with the requirement in it.
		if term := &terms[i]; !empty(*term) {
			term.MatchExpressions = append(term.MatchExpressions, requirement)
		}
	}
}

func empty(term corev1.NodeSelectorTerm) bool {
	return len(term.MatchExpressions) == 0 && len(term.MatchFields) == 0
}
