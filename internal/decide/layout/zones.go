package layout

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// passingTaints are the key prefixes of taints that describe a node's temporary state.
var passingTaints = []string{
	"node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "karpenter.sh/", "ToBeDeletedByClusterAutoscaler",
	"eks-arc-zonal-shift/", mark.Prefix,
}

// Zones returns the zones of the nodes that a pod's selector, affinity and tolerations allow, sorted. Cordons, fences
// and unready nodes are ignored: they are temporary, while a volume stays in the zone where it was made.
func Zones(cluster *snapshot.Cluster, pod *corev1.Pod) []string {
	return domains(cluster, pod, corev1.TopologySpreadConstraint{NodeTaintsPolicy: new(corev1.NodeInclusionPolicyHonor)})
}

// domains returns the zones that the scheduler counts for a constraint.
func domains(cluster *snapshot.Cluster, pod *corev1.Pod, constraint corev1.TopologySpreadConstraint) []string {
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	anyLabels := constraint.NodeAffinityPolicy != nil && *constraint.NodeAffinityPolicy == corev1.NodeInclusionPolicyIgnore
	anyTaints := constraint.NodeTaintsPolicy == nil || *constraint.NodeTaintsPolicy == corev1.NodeInclusionPolicyIgnore
	return cluster.ZonesWith(func(node *corev1.Node) bool {
		selected, _ := affinity.Match(node)
		return (anyLabels || selected) && (anyTaints || tolerates(pod, node))
	})
}

func tolerates(pod *corev1.Pod, node *corev1.Node) bool {
	_, repelled := scheduling.FindMatchingUntoleratedTaint(klog.Logger{}, node.Spec.Taints, pod.Spec.Tolerations, lasting, true)
	return !repelled
}

func lasting(taint *corev1.Taint) bool {
	return taint.Effect != corev1.TaintEffectPreferNoSchedule &&
		!slices.ContainsFunc(passingTaints, func(prefix string) bool { return strings.HasPrefix(taint.Key, prefix) })
}
