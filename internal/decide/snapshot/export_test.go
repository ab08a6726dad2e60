package snapshot

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
)

// PodsIn returns the pods of a namespace.
func (c *Cluster) PodsIn(namespace string) []*corev1.Pod {
	return sorted(maps.Values(c.pods[namespace]))
}
