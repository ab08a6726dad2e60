package layout

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/tidegate/tidegate/internal/mark"
	"github.com/tidegate/tidegate/internal/snapshot"
	"github.com/tidegate/tidegate/internal/steer"
)

// passingTaints start the keys of taints that tell a node's state and not its purpose.
var passingTaints = []string{
	"node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "karpenter.sh/", "ToBeDeletedByClusterAutoscaler",
	"eks-arc-zonal-shift/", mark.Prefix,
}

// Zones returns the zones of the nodes that a pod's selector, affinity and tolerations allow, sorted. Cordons, fences
// and unready nodes are disregarded: they pass, and a volume stays where it was made.
func Zones(cluster *snapshot.Cluster, pod *corev1.Pod) []string {
	selected := selects(pod)
	return zonesWith(cluster, func(node *corev1.Node) bool { return selected(node) && tolerates(pod, node) })
}

// domains returns the zones that the scheduler counts for a constraint.
func domains(cluster *snapshot.Cluster, pod *corev1.Pod, constraint corev1.TopologySpreadConstraint) []string {
	selected := selects(pod)
	anyLabels := constraint.NodeAffinityPolicy != nil && *constraint.NodeAffinityPolicy == corev1.NodeInclusionPolicyIgnore
	anyTaints := constraint.NodeTaintsPolicy == nil || *constraint.NodeTaintsPolicy == corev1.NodeInclusionPolicyIgnore
	return zonesWith(cluster, func(node *corev1.Node) bool {
		return (anyLabels || selected(node)) && (anyTaints || tolerates(pod, node))
	})
}

// VolumeZones reports whether only some nodes can mount a volume, and returns their zones, sorted. A volume may be tied
// and have no zone, as when it is on the disk of a node that has gone.
func VolumeZones(cluster *snapshot.Cluster, volume *corev1.PersistentVolume) (zones []string, tied bool) {
	if volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
		// Volumes from before CSI name their zones in a label.
		for _, key := range []string{corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone} {
			if names := volume.Labels[key]; names != "" {
				return slices.Sorted(strings.SplitSeq(names, "__")), true
			}
		}
		return nil, false
	}
	for _, term := range volume.Spec.NodeAffinity.Required.NodeSelectorTerms {
		zones = append(zones, termZones(cluster, term)...)
	}
	slices.Sort(zones)
	return slices.Compact(zones), true
}

// termZones asks the nodes only if it must, because a zone that has no node at present still holds its volumes.
func termZones(cluster *snapshot.Cluster, term corev1.NodeSelectorTerm) []string {
	for _, r := range term.MatchExpressions {
		if r.Operator == corev1.NodeSelectorOpIn && steer.ZoneNameLabel(r.Key) {
			return r.Values
		}
	}
	selector := nodeaffinity.NewLazyErrorNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}})
	return zonesWith(cluster, func(node *corev1.Node) bool {
		matches, _ := selector.Match(node) // As in the scheduler, a term that does not parse matches nothing.
		return matches
	})
}

func zonesWith(cluster *snapshot.Cluster, wanted func(*corev1.Node) bool) []string {
	var zones []string
	for i := range cluster.NodeCount() {
		node := cluster.NodeAt(i)
		if zone := snapshot.Zone(node); zone != "" && !slices.Contains(zones, zone) && wanted(node) {
			zones = append(zones, zone)
		}
	}
	slices.Sort(zones)
	return zones
}

func selects(pod *corev1.Pod) func(*corev1.Node) bool {
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	return func(node *corev1.Node) bool {
		matches, _ := affinity.Match(node)
		return matches
	}
}

func tolerates(pod *corev1.Pod, node *corev1.Node) bool {
	_, repelled := scheduling.FindMatchingUntoleratedTaint(klog.Logger{}, node.Spec.Taints, pod.Spec.Tolerations, lasting, true)
	return !repelled
}

func lasting(taint *corev1.Taint) bool {
	return taint.Effect != corev1.TaintEffectPreferNoSchedule &&
		!slices.ContainsFunc(passingTaints, func(prefix string) bool { return strings.HasPrefix(taint.Key, prefix) })
}
