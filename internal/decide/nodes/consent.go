package nodes

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/eviction"
)

// askEarly shows what the targets will need from a person, who can then act before those nodes' turn.
func (ad *admitter) askEarly(targets []*corev1.Node) {
	look := lookahead{Facts: ad.Facts, rules: ad.Rules(ad.rollout), neverHasRoom: map[*policyv1.PodDisruptionBudget]bool{}}
	shown := map[string]bool{}
	for _, b := range ad.Blockers {
		shown[b.Consent] = true
	}
	var early []status.Blocker
	for _, node := range targets {
		for _, b := range look.blockersOf(node) {
			if !shown[b.Consent] && !ad.rollout.Approved(b.Consent) {
				shown[b.Consent] = true
				early = append(early, *b)
			}
		}
	}
	ad.Blockers = append(ad.Blockers, approvalsFirst(early)...)
}

// approvalsFirst orders blockers for a status. It lists only so many, and approve --all takes only those.
func approvalsFirst(blockers []status.Blocker) []status.Blocker {
	isApproval := func(b status.Blocker) bool { return b.Reason == status.ApprovalRequired }
	return slices.Concat(filter(blockers, isApproval), slices.DeleteFunc(slices.Clone(blockers), isApproval))
}

// lookahead finds what needs a person without a node's assessment, which is too costly for every target of a large cluster.
type lookahead struct {
	*Facts
	rules eviction.Rules
	// neverHasRoom caches Rules.NeverHasRoom.
	neverHasRoom map[*policyv1.PodDisruptionBudget]bool
}

// blockersOf returns a node's blockers that will not clear by themselves. Each has a consent.
func (l lookahead) blockersOf(node *corev1.Node) []*status.Blocker {
	found := []*status.Blocker{l.rules.NodeObstacle(node), l.rules.IdleData(node)}
	evicts := l.machineOf(node).Phase != pool.Off
	for _, pod := range l.rules.Moving(node, filter(l.Cluster.PodsOn(node.Name), l.mayNeedPerson)) {
		b := l.rules.Obstacle(node.Name, pod)
		if !evicts {
			b = l.rules.Loss(node.Name, pod)
		}
		if b != nil && !b.Wait && !l.rules.EndsByItself(node, pod, b) {
			offerStart(b)
			found = append(found, b)
		}
	}
	return slices.DeleteFunc(found, func(b *status.Blocker) bool { return b == nil })
}

// mayNeedPerson is a cheap filter. It rules most pods out before the costly checks.
func (l lookahead) mayNeedPerson(pod *corev1.Pod) bool {
	if !eviction.MustMove(pod) {
		return false
	}
	if l.rules.Loss(pod.Spec.NodeName, pod) != nil || l.Cluster.FailClosedWebhook(pod) != "" || l.rules.Protected(pod) {
		return true
	}
	pdbs := l.Cluster.PDBsFor(pod)
	if len(pdbs) != 1 {
		return len(pdbs) > 1
	}
	if _, known := l.neverHasRoom[pdbs[0]]; !known {
		l.neverHasRoom[pdbs[0]] = l.rules.NeverHasRoom(pdbs[0])
	}
	return l.neverHasRoom[pdbs[0]]
}
