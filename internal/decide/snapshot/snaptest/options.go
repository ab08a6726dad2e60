package snaptest

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Cordoned makes a node unschedulable.
func Cordoned(node *corev1.Node) { node.Spec.Unschedulable = true }

// Unreachable gives a node the condition and the taints of one whose kubelet is silent.
func Unreachable(node *corev1.Node) {
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
	Tainted(corev1.TaintNodeUnreachable, corev1.TaintEffectNoSchedule)(node)
	Tainted(corev1.TaintNodeUnreachable, corev1.TaintEffectNoExecute)(node)
}

// Tainted adds a taint to a node.
func Tainted(key string, effect corev1.TaintEffect) func(*corev1.Node) {
	return func(node *corev1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: effect})
	}
}

// Allocatable changes what a node offers of the resources named.
func Allocatable(resources string) func(*corev1.Node) {
	return func(node *corev1.Node) { maps.Copy(node.Status.Allocatable, Quantities(resources)) }
}

// NodeLabels adds labels to a node.
func NodeLabels(pairs string) func(*corev1.Node) {
	return func(node *corev1.Node) { node.Labels = labels.Merge(node.Labels, Pairs(pairs)) }
}

// NodeAnnotations adds annotations to a node.
func NodeAnnotations(pairs string) func(*corev1.Node) {
	return func(node *corev1.Node) { node.Annotations = labels.Merge(node.Annotations, Pairs(pairs)) }
}

// Labels adds labels to a pod.
func Labels(pairs string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Labels = labels.Merge(pod.Labels, Pairs(pairs)) }
}

// Annotations adds annotations to a pod.
func Annotations(pairs string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Annotations = labels.Merge(pod.Annotations, Pairs(pairs)) }
}

// Requests sets what a pod's container requests.
func Requests(resources string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Spec.Containers[0].Resources.Requests = Quantities(resources) }
}

// Unready makes a pod's Ready condition false.
func Unready(pod *corev1.Pod) {
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}
}

// Succeeded finishes a pod.
func Succeeded(pod *corev1.Pod) {
	Unready(pod)
	pod.Status.Phase = corev1.PodSucceeded
}

// Terminating starts a pod's deletion.
func Terminating(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(Epoch)) }

// OwnedBy gives a pod a controller that the cluster does not hold, such as a Job.
func OwnedBy(apiVersion, kind, name string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{
			APIVersion: apiVersion, Kind: kind, Name: name, Controller: new(true),
			UID: types.UID(kind + "/" + pod.Namespace + "/" + name),
		}}
	}
}

// Mounts gives a pod a volume from a claim.
func Mounts(claim string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim, VolumeSource: source})
	}
}

// Tolerates makes a pod tolerate the taints with a key, or every taint if the key is "".
func Tolerates(key string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
}

// NodeSelector sets a pod's node selector.
func NodeSelector(pairs string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Spec.NodeSelector = Pairs(pairs) }
}

// NodeAffinity sets a pod's required node affinity.
func NodeAffinity(key string, operator corev1.NodeSelectorOperator, values ...string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		affinity(pod).NodeAffinity = &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: nodeSelector(key, operator, values),
		}
	}
}

// Near requires a pod to share a domain with the pods selected.
func Near(topologyKey, selector string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		affinity(pod).PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms(topologyKey, selector)}
	}
}

// Apart forbids a pod to share a domain with the pods selected.
func Apart(topologyKey, selector string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		affinity(pod).PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms(topologyKey, selector)}
	}
}

// Spread adds hard spread, with a maxSkew of 1, over the pods that share the pod's app label.
func Spread(topologyKey string, options ...func(*corev1.TopologySpreadConstraint)) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		constraint := corev1.TopologySpreadConstraint{
			MaxSkew: 1, TopologyKey: topologyKey, WhenUnsatisfiable: corev1.DoNotSchedule,
			LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": pod.Labels["app"]}},
		}
		for _, option := range options {
			option(&constraint)
		}
		pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, constraint)
	}
}

// MaxUnavailable sets a PDB's limit, as a number or a percentage.
func MaxUnavailable(limit string) func(*policyv1.PodDisruptionBudget) {
	return func(pdb *policyv1.PodDisruptionBudget) { pdb.Spec.MaxUnavailable = new(intstr.Parse(limit)) }
}

// MinAvailable sets a PDB's floor, as a number or a percentage.
func MinAvailable(floor string) func(*policyv1.PodDisruptionBudget) {
	return func(pdb *policyv1.PodDisruptionBudget) { pdb.Spec.MinAvailable = new(intstr.Parse(floor)) }
}

func affinity(pod *corev1.Pod) *corev1.Affinity {
	if pod.Spec.Affinity == nil {
		pod.Spec.Affinity = &corev1.Affinity{}
	}
	return pod.Spec.Affinity
}

func terms(topologyKey, selector string) []corev1.PodAffinityTerm {
	return []corev1.PodAffinityTerm{{TopologyKey: topologyKey, LabelSelector: &metav1.LabelSelector{MatchLabels: Pairs(selector)}}}
}

func nodeSelector(key string, operator corev1.NodeSelectorOperator, values []string) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: operator, Values: values}},
	}}}
}
