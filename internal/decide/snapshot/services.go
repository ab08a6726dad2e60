package snapshot

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tidegate/tidegate/internal/api/mark"
)

func (c *Cluster) indexService(service *corev1.Service, present bool) {
	swap(c.exposed, keyOf(service), service, present && usesNodePorts(service))
	if hash := service.Spec.Selector[mark.HashLabel]; hash != "" {
		c.servicesByHash.set(label{service.Namespace, mark.HashLabel, hash}, service, present)
	}
}

// routesTo reports whether a Service, which may be nil, selects a pod.
func routesTo(service *corev1.Service, pod *corev1.Pod) bool {
	return service != nil && service.Namespace == pod.Namespace && len(service.Spec.Selector) > 0 &&
		labels.ValidatedSetSelector(service.Spec.Selector).Matches(labels.Set(pod.Labels))
}

// ServiceSelectingHash names a Service that selects a pod by the label of its ReplicaSet, or returns "".
func (c *Cluster) ServiceSelectingHash(pod *corev1.Pod) string {
	for _, service := range sorted(c.servicesByHash[label{pod.Namespace, mark.HashLabel, pod.Labels[mark.HashLabel]}].all) {
		if routesTo(service, pod) {
			return service.Name
		}
	}
	return ""
}

func usesNodePorts(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer || service.Spec.Type == corev1.ServiceTypeNodePort
}

// NodesTakeTraffic reports whether any Service is a LoadBalancer or NodePort, so that load balancers may send
// traffic to the nodes.
func (c *Cluster) NodesTakeTraffic() bool { return len(c.exposed) > 0 }

// ReachedThroughOwnNode reports whether a Service with externalTrafficPolicy: Local selects a pod. Outside traffic
// then reaches the pod only while its node is in the load balancer.
func (c *Cluster) ReachedThroughOwnNode(pod *corev1.Pod) bool {
	for _, service := range c.exposed {
		if service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal && routesTo(service, pod) {
			return true
		}
	}
	return false
}

// BehindService reports whether any Service selects a pod. It looks at every Service.
func (c *Cluster) BehindService(pod *corev1.Pod) bool {
	for _, service := range c.services {
		if routesTo(service, pod) {
			return true
		}
	}
	return false
}
