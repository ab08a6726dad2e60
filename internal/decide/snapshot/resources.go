package snapshot

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
)

// Resources is an amount of everything that the scheduler counts. It is a value: Other is never changed in place.
type Resources struct {
	MilliCPU, Memory, Storage, Pods int64
	// Other has extended resources and huge pages, and no zeros.
	Other map[corev1.ResourceName]int64
}

// Plus returns r with times copies of other added. A negative number subtracts.
func (r Resources) Plus(other Resources, times int) Resources {
	n := int64(times)
	r.MilliCPU += n * other.MilliCPU
	r.Memory += n * other.Memory
	r.Storage += n * other.Storage
	r.Pods += n * other.Pods
	if len(other.Other) > 0 {
		sum := map[corev1.ResourceName]int64{}
		maps.Copy(sum, r.Other)
		for name, amount := range other.Other {
			total := sum[name] + n*amount
			swap(sum, name, total, total != 0)
		}
		r.Other = sum
	}
	return r
}

// Requests returns what a new pod with this spec asks for, its place in the pod count included.
func Requests(pod *corev1.Pod) Resources { return podResources(pod, resource.PodResourcesOptions{}) }

// Held returns what a pod takes on its node. That is its Requests, except while it is resized in place.
func Held(pod *corev1.Pod) Resources {
	return podResources(pod, resource.PodResourcesOptions{UseStatusResources: MayResize(pod)})
}

// MayResize reports whether Held can differ from Requests. Trim leaves few pods a container status.
func MayResize(pod *corev1.Pod) bool {
	return len(pod.Status.ContainerStatuses)+len(pod.Status.InitContainerStatuses) > 0
}

// Shape identifies a pod's lists of containers by their addresses, which replicas have in common after Share.
type Shape struct {
	main, init       *corev1.Container
	numMain, numInit int
}

// ShapeOf returns a pod's shape, and whether its Requests depend on nothing else.
func ShapeOf(pod *corev1.Pod) (shape Shape, sufficient bool) {
	spec := &pod.Spec
	return Shape{first(spec.Containers), first(spec.InitContainers), len(spec.Containers), len(spec.InitContainers)},
		spec.Overhead == nil && spec.Resources == nil
}

func first(list []corev1.Container) *corev1.Container {
	if len(list) == 0 {
		return nil
	}
	return &list[0]
}

// lastHeld caches the size of the last shape seen. Replicas follow each other in a list, so most lookups hit.
type lastHeld struct {
	shape Shape
	size  Resources // Zero until one is remembered, as every pod counts 1 in Pods.
}

func (l *lastHeld) of(pod *corev1.Pod) Resources {
	shape, sufficient := ShapeOf(pod)
	if !sufficient || MayResize(pod) {
		return Held(pod)
	}
	if l.size.Pods == 0 || l.shape != shape {
		l.shape, l.size = shape, Requests(pod)
	}
	return l.size
}

// Allocatable returns what a node offers to pods.
func Allocatable(node *corev1.Node) Resources { return resourcesOf(node.Status.Allocatable) }

func podResources(pod *corev1.Pod, options resource.PodResourcesOptions) Resources {
	r := resourcesOf(resource.PodRequests(pod, options))
	r.Pods = 1
	return r
}

func resourcesOf(list corev1.ResourceList) Resources {
	var r Resources
	for name, quantity := range list {
		switch name {
		case corev1.ResourceCPU:
			r.MilliCPU = quantity.MilliValue()
		case corev1.ResourceMemory:
			r.Memory = quantity.Value()
		case corev1.ResourceEphemeralStorage:
			r.Storage = quantity.Value()
		case corev1.ResourcePods:
			r.Pods = quantity.Value()
		default:
			if quantity.IsZero() {
				continue
			}
			if r.Other == nil {
				r.Other = map[corev1.ResourceName]int64{}
			}
			r.Other[name] = quantity.Value()
		}
	}
	return r
}
