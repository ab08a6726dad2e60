package placement

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// Requests is snapshot.Requests, worked out once for all the replicas of a workload.
func (s *Sim) Requests(pod *corev1.Pod) snapshot.Resources {
	// Only the cluster's own pods are sure not to change between calls.
	if s.cluster.Pod(pod.Namespace, pod.Name) != pod {
		return snapshot.Requests(pod)
	}
	return s.requestsOfOwn(pod)
}

func (s *Sim) requestsOfOwn(pod *corev1.Pod) snapshot.Resources {
	shape, sufficient := snapshot.ShapeOf(pod)
	if !sufficient {
		return snapshot.Requests(pod)
	}
	size, known := s.sizes[shape]
	if !known {
		size = snapshot.Requests(pod)
		s.sizes[shape] = size
	}
	return size
}

// held is snapshot.Held for one of the cluster's own pods.
func (s *Sim) held(pod *corev1.Pod) snapshot.Resources {
	if snapshot.MayResize(pod) {
		return snapshot.Held(pod)
	}
	return s.requestsOfOwn(pod)
}
