package snapshot

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
)

// failClosed is an admission webhook with failurePolicy Fail: while its Service is down, the requests that it matches are refused.
type failClosed struct {
	// configuration is written KIND NAME.
	configuration string
	service       objectKey
}

// failClosedIn returns the name of a webhook configuration of either kind, and its webhooks that fail closed.
func failClosedIn(obj runtime.Object) (configuration string, webhooks []failClosed) {
	add := func(policy *admissionv1.FailurePolicyType, service *admissionv1.ServiceReference) {
		if service != nil && ptr.Deref(policy, admissionv1.Fail) == admissionv1.Fail {
			webhooks = append(webhooks, failClosed{configuration, objectKey{service.Namespace, service.Name}})
		}
	}
	switch o := obj.(type) {
	case *admissionv1.ValidatingWebhookConfiguration:
		configuration = "ValidatingWebhookConfiguration " + o.Name
		for _, webhook := range o.Webhooks {
			add(webhook.FailurePolicy, webhook.ClientConfig.Service)
		}
	case *admissionv1.MutatingWebhookConfiguration:
		configuration = "MutatingWebhookConfiguration " + o.Name
		for _, webhook := range o.Webhooks {
			add(webhook.FailurePolicy, webhook.ClientConfig.Service)
		}
	}
	return configuration, webhooks
}

func (c *Cluster) setWebhooks(obj runtime.Object, present bool) {
	configuration, webhooks := failClosedIn(obj)
	swapIndexed(c.webhooks, configuration, webhooks, present, func(webhooks []failClosed, present bool) {
		for _, webhook := range webhooks {
			c.webhooksByNamespace.set(webhook.service.namespace, webhook, present)
		}
	})
}

// FailClosedWebhook names a configuration with a webhook that fails closed and whose Service selects the pod, or returns "".
func (c *Cluster) FailClosedWebhook(pod *corev1.Pod) string {
	first := ""
	for webhook := range c.webhooksByNamespace[pod.Namespace].all {
		if routesTo(c.services[webhook.service], pod) && (first == "" || webhook.configuration < first) {
			first = webhook.configuration
		}
	}
	return first
}
