package eviction

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/status"
)

// outageConsent names the consent to an outage of a workload that serves a fail-closed webhook.
func outageConsent(owner types.UID) string { return "down:" + string(owner) }

// loneWebhook names the fail-closed webhook that would have no pod without this one, unless a person has accepted that.
func (r Rules) loneWebhook(pod *corev1.Pod) string {
	webhook := r.Cluster.FailClosedWebhook(pod)
	if webhook == "" || mark.IsOutgoing(pod) {
		return ""
	}
	w, ok := WorkloadOf(r.Cluster, pod)
	if !ok || !r.Lone(w) || !r.LastAvailable(w, pod) || r.Excused(w) || r.Rollout.Approved(outageConsent(w.UID)) {
		return ""
	}
	return webhook
}

// webhookObstacle asks for consent if a webhook's only pod may not have its successor started first.
func (r Rules) webhookObstacle(pod *corev1.Pod) *status.Blocker {
	if r.loneWebhook(pod) == "" || r.StartsFirst(pod) {
		return nil
	}
	return r.WebhookOutage(pod, r.WhyNotTwo(pod))
}

// WebhookOutage asks for consent if the only pod of a fail-closed webhook is to go with no successor beside it, for the
// reason given. It returns nil for any other pod.
func (r Rules) WebhookOutage(pod *corev1.Pod, why string) *status.Blocker {
	webhook := r.loneWebhook(pod)
	if webhook == "" {
		return nil
	}
	w, _ := WorkloadOf(r.Cluster, pod)
	return &status.Blocker{
		Reason: status.ApprovalRequired, Objects: []string{PodObject(pod), w.Object()}, Manual: true, Consent: outageConsent(w.UID),
		Message: fmt.Sprintf("%s is the only pod behind %s, which fails closed: while it is down, the API server refuses "+
			"whatever the webhook should see, perhaps its own successor too. None can start first, because %s", Name(pod), webhook, why),
		Remedies: []status.Remedy{status.Fix("add a replica"), status.Approve("evict it, and accept that outage")},
	}
}
