package workload

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/lab/volume"
)

// Option changes a workload from its defaults.
type Option func(*draft)

// Namespace puts the workload in a namespace other than default. Create makes that if need be.
func Namespace(name string) Option { return func(d *draft) { d.meta.Namespace = name } }

// Named gives the object a name other than that of its app, such as a second PDB needs.
func Named(name string) Option { return func(d *draft) { d.meta.Name = name } }

// CPU sets each pod's request, which is otherwise 100m.
func CPU(quantity string) Option {
	return func(d *draft) {
		d.pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(quantity)}
	}
}

// Annotate adds an annotation to each pod.
func Annotate(key, value string) Option {
	return func(d *draft) { metav1.SetMetaDataAnnotation(&d.pod.ObjectMeta, key, value) }
}

// Label adds a label to each pod.
func Label(key, value string) Option { return func(d *draft) { d.pod.Labels[key] = value } }

// InZone lets the pods run in one zone only.
func InZone(zone string) Option {
	return func(d *draft) { d.pod.Spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: zone} }
}

// PreferNode draws the pods to a node while it takes them. For certainty, use DeployOn.
func PreferNode(node string) Option {
	return func(d *draft) {
		d.pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
				Weight: 100,
				Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
					{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}},
				}},
			}},
		}}
	}
}

// SpreadZones keeps the zones within one pod of each other, even if pods then stay Pending.
func SpreadZones() Option { return spread(corev1.LabelTopologyZone, corev1.DoNotSchedule) }

// SpreadNodes spreads the pods over the nodes where it can, and never keeps one Pending.
func SpreadNodes() Option { return spread(corev1.LabelHostname, corev1.ScheduleAnyway) }

func spread(topology string, otherwise corev1.UnsatisfiableConstraintAction) Option {
	return func(d *draft) {
		d.pod.Spec.TopologySpreadConstraints = append(d.pod.Spec.TopologySpreadConstraints, corev1.TopologySpreadConstraint{
			MaxSkew: 1, TopologyKey: topology, WhenUnsatisfiable: otherwise, LabelSelector: d.selector,
		})
	}
}

// TolerateAll lets the pods run on any node, a cordoned one too.
func TolerateAll() Option {
	return func(d *draft) { d.pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}} }
}

// LocalVolumes puts a StatefulSet's volumes on its nodes' own disks. They are otherwise zonal.
func LocalVolumes() Option { return func(d *draft) { d.class = new(volume.Local) } }

// Parallel lets a StatefulSet start and stop its members in any order.
func Parallel() Option { return func(d *draft) { d.order = appsv1.ParallelPodManagement } }

// Edit makes any other change to the pods.
func Edit(edit func(*corev1.PodTemplateSpec)) Option { return func(d *draft) { edit(&d.pod) } }
