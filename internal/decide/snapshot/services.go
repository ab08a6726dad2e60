package snapshot

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func usesNodePorts(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer || service.Spec.Type == corev1.ServiceTypeNodePort
}

// NodesTakeTraffic reports whether any Service is a LoadBalancer or NodePort, so that load balancers may send
// traffic to the nodes.
func (c *Cluster) NodesTakeTraffic() bool { return len(c.exposed) > 0 }

// ReachedThroughOwnNode reports whether a Service with externalTrafficPolicy: Local selects a pod. Outside traffic
// then reaches the pod only while its node is in the load balancer.
func (c *Cluster) ReachedThroughOwnNode(pod *corev1.Pod) bool {
	for key, service := range c.exposed {
		local := service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
		if local && key.namespace == pod.Namespace && len(service.Spec.Selector) > 0 &&
			labels.ValidatedSetSelector(service.Spec.Selector).Matches(labels.Set(pod.Labels)) {
			return true
		}
	}
	return false
}
