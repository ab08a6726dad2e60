package nodes

import (
	"fmt"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
)

// canaryEnds reports whether the rollout lets the nodes in flight finish once it has started this many.
func (b *builder) canaryEnds(started int) bool {
	canary := b.rollout.Spec.Canary
	return canary != nil && started == canary.Nodes
}

// applyCanary marks the canary's nodes, and lists its approval. A canary that takes every node holds nothing up.
func (b *builder) applyCanary() {
	canary := b.rollout.Spec.Canary
	if canary == nil || canary.Nodes >= len(b.Nodes) {
		return
	}
	first, rest := b.Nodes[:canary.Nodes], b.Nodes[canary.Nodes:]
	for i := range first {
		first[i].Canary = true
	}
	b.limitInFlight(max(b.mostInFlight(first), b.mostInFlight(rest)))
	if canary.Approval {
		b.block(&status.Blocker{
			Reason: status.ApprovalRequired, Manual: true, Consent: "canary",
			Message:  fmt.Sprintf("once the canary of %s is done, the other %d wait for approval", text.Count(canary.Nodes, "node"), len(rest)),
			Remedies: []status.Remedy{status.Approve("go on with the rest"), status.Abort("stop here")},
		})
	}
}
