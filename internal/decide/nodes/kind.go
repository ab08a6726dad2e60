package nodes

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
)

// kind is everything in which the kinds of node rollout differ. Each has a file that is named after it.
type kind interface {
	// targets returns the nodes that a job works on. An error is a fault in its spec.
	targets(f *Facts, r *ledger.Rollout, job Job) ([]*corev1.Node, error)
	// record enters the targets in the ledger, and isTarget reports whether a node is still one of them.
	record(f *Facts, r *ledger.Rollout, targets []*corev1.Node)
	isTarget(f *Facts, r *ledger.Rollout, node *corev1.Node) bool
	// route returns the route of the holds that the rollout reserves now.
	route(r *ledger.Rollout) ledger.Route
	// fit moves a node's pods in the trial, and returns those with nowhere to go. h is nil before admission.
	fit(t *trial, a *assessment, h *ledger.Hold) []stranded
	// admit reserves a hold on each target that may start now, and keeps the rollout's tally.
	admit(ad *admitter)
	// preview adds to a plan what the rollout does or checks before its first node.
	preview(b *builder, targets []*corev1.Node)
}

// kinds is filled by the file of each kind.
var kinds = map[spec.Kind]kind{}

func kindOf(r *ledger.Rollout) kind {
	if k, found := kinds[r.Spec.Kind]; found {
		return k
	}
	return unknownKind{}
}

func routeOf(r *ledger.Rollout) ledger.Route { return kindOf(r).route(r) }

// unknownKind stands in for a kind that this release does not have. It lets nothing start.
type unknownKind struct{}

func (unknownKind) blocker(r *ledger.Rollout) *status.Blocker {
	return &status.Blocker{
		Reason:   status.Misconfigured,
		Message:  fmt.Sprintf("%q is not a kind of node rollout that this worker knows", r.Spec.Kind),
		Remedies: []status.Remedy{status.Fix("run the release of tidegate that started the rollout")},
	}
}

func (k unknownKind) targets(_ *Facts, r *ledger.Rollout, _ Job) ([]*corev1.Node, error) {
	return nil, fmt.Errorf("kind: %s", k.blocker(r).Message)
}

func (k unknownKind) fit(t *trial, a *assessment, _ *ledger.Hold) []stranded {
	a.block(k.blocker(t.rollout))
	return nil
}

func (k unknownKind) admit(ad *admitter) {
	ad.block(k.blocker(ad.rollout))
	ad.Halted = true
	ad.Pending = 1 // With nothing pending, the rollout would be reported as completed.
}

func (unknownKind) record(*Facts, *ledger.Rollout, []*corev1.Node)      {}
func (unknownKind) isTarget(*Facts, *ledger.Rollout, *corev1.Node) bool { return false }
func (unknownKind) route(*ledger.Rollout) ledger.Route                  { return "" }
func (unknownKind) preview(*builder, []*corev1.Node)                    {}
