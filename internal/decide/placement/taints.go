package placement

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/mark"
)

// stateTaints tell of one node's present state. Other keys under node.kubernetes.io/ may last: bootstrap scripts set some.
var stateTaints = []string{
	corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeUnschedulable, corev1.TaintNodeOutOfService,
	corev1.TaintNodeMemoryPressure, corev1.TaintNodeDiskPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeNetworkUnavailable,
	"karpenter.sh/disrupted", "karpenter.sh/unregistered", "ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler",
}

var stateTaintPrefixes = []string{mark.Prefix, "node.cloudprovider.kubernetes.io/", "eks-arc-zonal-shift/"}

// LastingTaints returns those of a node's taints that a healthy new node of its kind would have too.
func LastingTaints(node *corev1.Node) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(taint corev1.Taint) bool {
		return slices.Contains(stateTaints, taint.Key) ||
			slices.ContainsFunc(stateTaintPrefixes, func(prefix string) bool { return strings.HasPrefix(taint.Key, prefix) })
	})
}
