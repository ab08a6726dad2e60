package placement

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// These repeat k8s.io/component-helpers/storage/volume, which imports client-go.
const (
	selectedNodeAnnotation = "volume.kubernetes.io/selected-node"
	noProvisioner          = "kubernetes.io/no-provisioner"
)

const defaultClassAnnotation = "storageclass.kubernetes.io/is-default-class"

// topologyLabels are the labels that tied a volume to its zone before volumes had node affinity. A node may answer
// with the second of a pair in place of the first.
var topologyLabels = [][2]string{
	{corev1.LabelTopologyZone, corev1.LabelTopologyZone},
	{corev1.LabelTopologyRegion, corev1.LabelTopologyRegion},
	{corev1.LabelFailureDomainBetaZone, corev1.LabelTopologyZone},
	{corev1.LabelFailureDomainBetaRegion, corev1.LabelTopologyRegion},
}

// volumeTie limits a pod to the nodes that can reach one of its volumes, by a selector or by one of topologyLabels.
type volumeTie struct {
	selector *corev1.NodeSelector
	compiled *nodeaffinity.LazyErrorNodeSelector

	label  [2]string
	values []string
}

// volumeTies returns the ties of a pod's successor, and an Unknown verdict if a claim's ties cannot be predicted.
func volumeTies(cluster *snapshot.Cluster, pod *corev1.Pod) (ties []volumeTie, unsure *Verdict) {
	for _, v := range cluster.Volumes(pod) {
		var doubt string
		var more []volumeTie
		switch {
		case v.Ephemeral != nil && (pod.Spec.NodeName != "" || v.Claim == nil):
			more, doubt = unboundTies(cluster, &corev1.PersistentVolumeClaim{ObjectMeta: v.Ephemeral.ObjectMeta, Spec: v.Ephemeral.Spec})
		case v.Claim == nil:
			doubt = "does not exist"
		case v.Claim.DeletionTimestamp != nil:
			doubt = "is being deleted"
		case v.Volume != nil:
			more = boundTies(v.Volume)
		case v.Claim.Spec.VolumeName != "":
			doubt = "names a volume that does not exist"
		default:
			more, doubt = unboundTies(cluster, v.Claim)
		}
		ties = append(ties, more...)
		if doubt != "" && unsure == nil {
			unsure = unknown("spec.volumes", "its claim %s/%s %s", pod.Namespace, v.ClaimName, doubt)
		}
	}
	return ties, unsure
}

func boundTies(volume *corev1.PersistentVolume) []volumeTie {
	var ties []volumeTie
	if affinity := volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		ties = append(ties, volumeTie{selector: affinity.Required})
	}
	for _, label := range topologyLabels {
		if value := volume.Labels[label[0]]; value != "" {
			ties = append(ties, volumeTie{label: label, values: strings.Split(value, "__")})
		}
	}
	return ties
}

func unboundTies(cluster *snapshot.Cluster, claim *corev1.PersistentVolumeClaim) (ties []volumeTie, doubt string) {
	class := classOfClaim(cluster, claim)
	switch {
	case class == nil || class.VolumeBindingMode == nil || *class.VolumeBindingMode != storagev1.VolumeBindingWaitForFirstConsumer:
		return nil, "has no volume yet, and will get one without regard to the pod"
	case claim.Annotations[selectedNodeAnnotation] != "":
		return nil, "is getting its volume now"
	case class.Provisioner == noProvisioner, len(class.AllowedTopologies) > 0 && cluster.HasFreeVolume(class.Name):
		return nil, "may be bound to a volume that was made beforehand"
	case len(class.AllowedTopologies) == 0:
		return nil, ""
	}
	allowed := &corev1.NodeSelector{}
	for _, topology := range class.AllowedTopologies {
		var term corev1.NodeSelectorTerm
		for _, e := range topology.MatchLabelExpressions {
			term.MatchExpressions = append(term.MatchExpressions,
				corev1.NodeSelectorRequirement{Key: e.Key, Operator: corev1.NodeSelectorOpIn, Values: e.Values})
		}
		allowed.NodeSelectorTerms = append(allowed.NodeSelectorTerms, term)
	}
	return []volumeTie{{selector: allowed}}, ""
}

// classOfClaim gives a claim that names no class the newest default, as the API server does.
func classOfClaim(cluster *snapshot.Cluster, claim *corev1.PersistentVolumeClaim) *storagev1.StorageClass {
	if name, set := claim.Annotations[corev1.BetaStorageClassAnnotation]; set {
		return cluster.StorageClass(name)
	}
	if name := claim.Spec.StorageClassName; name != nil {
		return cluster.StorageClass(*name)
	}
	var newest *storagev1.StorageClass
	for _, class := range cluster.StorageClasses() {
		if class.Annotations[defaultClassAnnotation] == "true" &&
			(newest == nil || class.CreationTimestamp.After(newest.CreationTimestamp.Time)) {
			newest = class
		}
	}
	return newest
}

func (t *volumeTie) id() string {
	if t.selector != nil {
		return string(appendID(nil, t.selector))
	}
	return fmt.Sprint(t.label[0], t.values)
}

func (t *volumeTie) obstacle(node *corev1.Node) obstacle {
	switch {
	case t.reaches(node):
		return none
	case t.zonal():
		return outsideVolumeZone
	}
	return awayFromVolume
}

func (t *volumeTie) reaches(node *corev1.Node) bool {
	if t.selector != nil {
		if t.compiled == nil {
			t.compiled = nodeaffinity.NewLazyErrorNodeSelector(t.selector)
		}
		// The scheduler shows a volume's selector only the node's labels.
		return selects(t.compiled, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: node.Labels}})
	}
	for _, key := range t.label {
		if value, labelled := node.Labels[key]; labelled {
			return slices.Contains(t.values, value)
		}
	}
	// A node with no topology at all is taken to be in a cluster of one zone.
	return !slices.ContainsFunc(topologyLabels, func(label [2]string) bool { return metav1.HasLabel(node.ObjectMeta, label[0]) })
}
