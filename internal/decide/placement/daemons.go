package placement

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// daemonTolerations are those that the DaemonSet controller adds to every pod.
var daemonTolerations = []corev1.Toleration{
	tolerate(corev1.TaintNodeNotReady, corev1.TaintEffectNoExecute),
	tolerate(corev1.TaintNodeUnreachable, corev1.TaintEffectNoExecute),
	tolerate(corev1.TaintNodeDiskPressure, corev1.TaintEffectNoSchedule),
	tolerate(corev1.TaintNodeMemoryPressure, corev1.TaintEffectNoSchedule),
	tolerate(corev1.TaintNodePIDPressure, corev1.TaintEffectNoSchedule),
	tolerate(corev1.TaintNodeUnschedulable, corev1.TaintEffectNoSchedule),
}

func tolerate(key string, effect corev1.TaintEffect) corev1.Toleration {
	return corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect}
}

// DaemonSetsFor returns the DaemonSets whose controller would start a pod on a node, with the taints it has now.
func DaemonSetsFor(cluster *snapshot.Cluster, node *corev1.Node) []*appsv1.DaemonSet {
	return slices.DeleteFunc(cluster.DaemonSets(), func(set *appsv1.DaemonSet) bool {
		spec := &set.Spec.Template.Spec
		if set.DeletionTimestamp != nil || spec.NodeName != "" && spec.NodeName != node.Name {
			return true
		}
		rules := newNodeRules(spec)
		rules.tolerations = slices.Concat(spec.Tolerations, daemonTolerations)
		if spec.HostNetwork {
			rules.tolerations = append(rules.tolerations, tolerate(corev1.TaintNodeNetworkUnavailable, corev1.TaintEffectNoSchedule))
		}
		return rules.selection(node) != none || rules.toleration(node) != none
	})
}
