package nodes

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
)

const (
	// watchedEvery is how often the ledger notes that a soak is being watched.
	watchedEvery = 10 * time.Second
	// longestGap is how old that note may get. Time beyond it proves nothing, and is added to the soak.
	longestGap = 2 * watchedEvery
)

// soaked begins and watches the stage's soak, and reports whether that is over.
func (ad *admitter) soaked(stage spec.Stage, targets []*corev1.Node) bool {
	r, record := ad.rollout, &ad.rollout.Canary
	if stage.Soak == 0 {
		return true
	}
	if r.SoakBegan.IsZero() {
		// What the drains have disturbed may recover first.
		if !ad.mayMoveOn(stage, targets) {
			return false
		}
		r.SoakBegan, record.Watched = ad.Now, ad.Now
	}
	if record.Failure != nil && r.Approved(soakConsent(record.Failure)) {
		record.Failure, record.Watched = nil, r.SoakBegan.Add(stage.Soak.Std())
	}
	if !record.Watched.Before(r.SoakBegan.Add(stage.Soak.Std())) {
		return true
	}

	if failing := ad.failingChecks(targets); len(failing) > 0 && record.Failure == nil {
		record.Failure = &ledger.CheckFailure{Objects: failing[0].Objects, Words: text.Clip(failing[0].Message, 500), At: ad.Now}
		if bringsNodes(r) {
			r.Health.Suspects = ad.sourcesOf(ad.newNodes(r))
		}
	}
	if record.Failure != nil {
		ad.block(soakFailed(record.Failure))
		return false
	}
	if gap := ad.Now.Sub(record.Watched); gap > longestGap && !record.Watched.IsZero() {
		r.SoakBegan = r.SoakBegan.Add(gap - longestGap)
	}
	ends := r.SoakBegan.Add(stage.Soak.Std())
	over := !ad.Now.Before(ends)
	if over || ad.Now.Sub(record.Watched) >= watchedEvery {
		record.Watched = ad.Now
	}
	if !over {
		ad.Note = "the canary soaks until " + ends.UTC().Format(time.RFC3339)
	}
	return over
}

// mayMoveOn reports whether health and the checks are good just now, as a stage needs to begin its soak and to pass.
func (ad *admitter) mayMoveOn(stage spec.Stage, targets []*corev1.Node) bool {
	var failing []status.Blocker
	if stage.Waits() {
		failing = ad.failingChecks(targets)
	}
	ad.Blockers = append(ad.Blockers, failing...)
	return len(failing) == 0 && ad.rollout.Health.Doubt == ""
}

// failingChecks returns a blocker for each failing check that applies to the rollout's old or new nodes.
func (ad *admitter) failingChecks(targets []*corev1.Node) []status.Blocker {
	r := ad.rollout
	failing := ad.Checks(r.Spec, nil)
	if len(ad.Failing) == 0 {
		return failing
	}
	for _, node := range slices.Concat(targets, ad.newNodes(r)) {
		for _, b := range ad.Checks(r.Spec, node.Labels) {
			if !slices.ContainsFunc(failing, func(known status.Blocker) bool { return known.Key() == b.Key() }) {
				failing = append(failing, b)
			}
		}
	}
	return failing
}

func soakConsent(failure *ledger.CheckFailure) string {
	return "soak:" + failure.At.UTC().Format(time.RFC3339Nano)
}

func soakFailed(failure *ledger.CheckFailure) *status.Blocker {
	return &status.Blocker{
		Reason: status.CheckFailed, Manual: true, Objects: failure.Objects, Consent: soakConsent(failure),
		Message: fmt.Sprintf("a check failed during the canary's soak, at %s: %s", failure.At.UTC().Format(time.RFC3339), failure.Words),
		Remedies: []status.Remedy{
			status.Abort("end the rollout, and return the pods to the old nodes that are still there"),
			status.Resume("soak again from the start, once the check passes"),
			status.Approve("count the soak as passed; the check must still pass before the rollout goes on"),
		},
	}
}
