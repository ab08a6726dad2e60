package nodes

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/decide/budget"
	"github.com/tidegate/tidegate/internal/decide/eviction"
)

// maxExtraCanaries is how many nodes a stage may take beyond its size, to get a workload onto its new nodes.
const maxExtraCanaries = 2

// allowance is what a rollout's gates let it start now: at most room of these targets.
type allowance struct {
	targets []*corev1.Node
	room    int
}

// bringsNodes reports whether a rollout puts new nodes in the place of its targets, so that those can be judged.
func bringsNodes(r *ledger.Rollout) bool {
	route := routeOf(r)
	return route.ReplacesFirst() || route.AwaitsRefill()
}

// followCanary takes the rollout through every stage that is over, and returns what the one that it is in allows.
func (ad *admitter) followCanary(targets []*corev1.Node) allowance {
	r := ad.rollout
	for stage, staged := r.CanaryStage(); staged; stage, staged = r.CanaryStage() {
		// With no node to follow, a stage is only worth waiting for if it has new nodes to judge.
		if ad.Pending == 0 && (!bringsNodes(r) || len(r.Holds) == 0 && ad.stageDone() == 0) {
			return allowance{}
		}
		if next, filling := ad.fillStage(targets); filling {
			r.RestartSoak()
			return next
		}
		if !ad.soaked(stage, targets) || !ad.approved(stage) || !ad.mayMoveOn(stage, targets) {
			ad.Undecided = true
			return allowance{}
		}
		r.PassStage()
	}
	return allowance{targets, len(targets)}
}

// stageDone counts the nodes that the rollout itself has done, kept ones too.
func (ad *admitter) stageDone() int {
	r := ad.rollout
	return r.Tally.Done - r.Canary.Uncounted + len(filter(r.Holds, (*ledger.Hold).Superseded))
}

// fillStage returns what may start in the rollout's stage, and whether that still has nodes to do.
func (ad *admitter) fillStage(targets []*corev1.Node) (next allowance, filling bool) {
	r := ad.rollout
	size, done := r.Spec.Canary[r.Canary.Passed].Nodes.Of(r.Tally.Total), ad.stageDone()
	inFlight := len(filter(ad.targetHolds(), func(h *ledger.Hold) bool { return !h.Superseded() }))
	switch {
	case done >= size && !r.SoakBegan.IsZero():
		return allowance{}, false
	case inFlight > 0 || done < size && ad.Pending > 0:
		ad.Note = stageName(r.Spec.Canary, r.Canary.Passed, r.Tally.Total) + " goes first"
		return allowance{targets, size - done - inFlight}, true
	case done >= size+maxExtraCanaries || !ad.provesNothing():
		return allowance{}, false
	}
	busy := filter(targets, ad.runsWorkload)
	if len(busy) > 0 {
		ad.Note = "the canary takes one more node, since its new nodes run no workload yet"
	}
	return allowance{busy, 1}, len(busy) > 0
}

// stageName names a stage in a message.
func stageName(canary spec.Canary, stage, targets int) string {
	nodes := text.Count(canary.Size(stage, targets), "node")
	if len(canary) == 1 {
		return "the canary of " + nodes
	}
	return fmt.Sprintf("the canary's stage %d of %d (%s)", stage+1, len(canary), nodes)
}

// runsWorkload reports whether a node has a ready pod that a drain would move, and that something would start again.
func (f *Facts) runsWorkload(node *corev1.Node) bool {
	return f.Cluster.AnyPodOn(node.Name, func(pod *corev1.Pod) bool {
		if !eviction.Serves(pod) || !eviction.MustMove(pod) {
			return false
		}
		_, ok := eviction.WorkloadOf(f.Cluster, pod)
		return ok
	})
}

// provesNothing reports whether a rollout has new nodes to judge, and no workload runs on any of them.
func (ad *admitter) provesNothing() bool {
	return bringsNodes(ad.rollout) && !slices.ContainsFunc(ad.newNodes(ad.rollout), ad.runsWorkload)
}

// stageConsent names the approval of a stage.
func stageConsent(stage int) string {
	if stage == 0 {
		return "canary"
	}
	return fmt.Sprintf("canary:%d", stage+1)
}

// approved reports whether the stage needs no approval, or has it. Otherwise it asks.
func (ad *admitter) approved(stage spec.Stage) bool {
	r := ad.rollout
	kept := len(r.Holds) - r.HoldsAtWork()
	if !stage.Approval || r.Approved(stageConsent(r.Canary.Passed)) || ad.Pending+kept == 0 {
		return true
	}
	b := stageApproval(r.Canary.Passed, ad.Pending, kept)
	b.Message = stageName(r.Spec.Canary, r.Canary.Passed, r.Tally.Total) + " is done"
	if ad.Pending > 0 {
		b.Message += fmt.Sprintf(", and %d more wait for approval", ad.Pending)
	}
	if kept > 0 {
		b.Message += "; the way back is " + text.Count(kept, "old node") + ", kept until the approval"
	}
	if ad.provesNothing() {
		b.Message += "; no workload runs on the new nodes, so they have proved little"
	}
	ad.block(b)
	return false
}

// stageApproval is the pause at the end of a stage, less its message.
func stageApproval(stage, pending, kept int) *status.Blocker {
	approve, abort := "go on with the rest", "stop here"
	if pending == 0 {
		approve = "terminate the old nodes, and finish"
	}
	if kept > 0 {
		abort = "return the pods to the old nodes that are kept, and remove their replacements"
	}
	return &status.Blocker{
		Reason: status.ApprovalRequired, Manual: true, Consent: stageConsent(stage),
		Remedies: []status.Remedy{status.Approve(approve), status.Abort(abort)},
	}
}

// keepsNode reports whether a target that starts now is to be kept. One that is out of service is no way back.
func (f *Facts) keepsNode(r *ledger.Rollout, node *corev1.Node) bool {
	stage, _ := r.CanaryStage()
	return stage.Waits() && routeOf(r).ReplacesFirst() && budget.Trouble(node, f.machineOf(node).Phase) == ""
}

// giveUpKept lets the oldest kept nodes go, so that this many more of the stage's nodes can have their surge.
func (ad *admitter) giveUpKept(wanted int) {
	holds := ad.rollout.Holds
	wanted -= len(filter(holds, func(h *ledger.Hold) bool { return h.Superseded() && !h.Resting() && h.Surges() }))
	for _, h := range holds {
		if wanted > 0 && h.Resting() && h.Surges() {
			h.StopKeeping()
			wanted--
		}
	}
}
