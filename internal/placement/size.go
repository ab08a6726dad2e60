package placement

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/snapshot"
)

// containers is the memory of a pod's containers, which replicas have in common after snapshot.Share.
type containers struct {
	main, init       *corev1.Container
	numMain, numInit int
}

// Requests is snapshot.Requests, worked out once for all the replicas of a workload.
func (s *Sim) Requests(pod *corev1.Pod) snapshot.Resources {
	spec := &pod.Spec
	// Only the cluster's own pods are sure not to change between calls.
	if spec.Overhead != nil || spec.Resources != nil || s.cluster.Pod(pod.Namespace, pod.Name) != pod {
		return snapshot.Requests(pod)
	}
	key := containers{first(spec.Containers), first(spec.InitContainers), len(spec.Containers), len(spec.InitContainers)}
	size, known := s.sizes[key]
	if !known {
		size = snapshot.Requests(pod)
		s.sizes[key] = size
	}
	return size
}

// held is snapshot.Held, which needs the container statuses only of a pod that still has some after snapshot.Trim.
func (s *Sim) held(pod *corev1.Pod) snapshot.Resources {
	if len(pod.Status.ContainerStatuses)+len(pod.Status.InitContainerStatuses) > 0 {
		return snapshot.Held(pod)
	}
	return s.Requests(pod)
}

func first(list []corev1.Container) *corev1.Container {
	if len(list) == 0 {
		return nil
	}
	return &list[0]
}
