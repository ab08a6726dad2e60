package nodes

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/eviction"
)

// askEarly shows the approvals that the targets will need, so that a person can give them before those nodes' turn.
func (ad *admitter) askEarly(targets []*corev1.Node) {
	rules := ad.Rules(ad.rollout)
	ask := func(b *status.Blocker) {
		if b == nil || b.Reason != status.ApprovalRequired {
			return
		}
		if !slices.ContainsFunc(ad.Blockers, func(shown status.Blocker) bool { return shown.Consent == b.Consent }) {
			ad.Blockers = append(ad.Blockers, *b)
		}
	}
	for _, node := range targets {
		ask(rules.IdleData(node))
		for _, pod := range ad.Cluster.PodsOn(node.Name) {
			// Obstacle has the last word, but is too costly for every pod of a large cluster.
			mayAsk := eviction.MustMove(pod) && (rules.Loss(node.Name, pod) != nil || ad.Cluster.FailClosedWebhook(pod) != "")
			if mayAsk && len(rules.Moving(node, []*corev1.Pod{pod})) == 1 {
				ask(rules.Obstacle(node.Name, pod))
			}
		}
	}
}
