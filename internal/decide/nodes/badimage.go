package nodes

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
)

// badImageConsent names the consent to launch from a source that is known to be bad.
func badImageConsent(bad ledger.BadImage) string { return "bad-image:" + bad.String() }

// badImage returns the pause of a rollout whose pools would launch what an earlier rollout has found to be bad, or nil.
func (f *Facts) badImage(r *ledger.Rollout) *status.Blocker {
	for _, bad := range f.Ledger.KnownBad(r) {
		for _, ref := range r.LaunchPools() {
			if !wouldLaunch(f.Pools[ref], bad) || r.Approved(badImageConsent(bad)) {
				continue
			}
			return &status.Blocker{
				Reason: status.ApprovalRequired, Manual: true, Consent: badImageConsent(bad), Objects: []string{string(ref)},
				Message: fmt.Sprintf("%s may launch a known bad image: the rollout %s of %s stopped at nodes from %s; %s",
					ref, bad.Rollout, bad.Opened.UTC().Format(time.RFC3339), bad.Source, bad.Evidence),
				Remedies: []status.Remedy{
					status.Abort("end the rollout, and start one when the pool has another image"),
					status.Approve("roll it out regardless; if that ends well, the image is no longer held to be bad"),
				},
			}
		}
	}
	return nil
}

// wouldLaunch reports whether a pool's next machine may be like the bad ones.
func wouldLaunch(state *pool.State, bad ledger.BadImage) bool {
	// A NodePool does not say which image it would take. But if it calls a bad machine drifted, it would take another.
	badAndDrifted := func(m pool.Machine) bool { return m.Source == bad.Source && m.Drift != "" }
	return state != nil && slices.ContainsFunc(state.Sources, func(s pool.Source) bool {
		if !bad.Matches(s) {
			return false
		}
		imageKnown := s.Image != ""
		return imageKnown || !slices.ContainsFunc(state.Machines, badAndDrifted)
	})
}

// badNodes returns the drifted targets whose source is probably bad: an earlier rollout has found it so, or a person has
// reverted their pool.
func (f *Facts) badNodes(r *ledger.Rollout, targets []*corev1.Node) ledger.Entries {
	known := f.Ledger.KnownBad(r)
	var entries []ledger.Entry
	for _, node := range targets {
		m := f.machineOf(node)
		if m.Drift == "" {
			continue
		}
		knownBad := slices.ContainsFunc(known, func(bad ledger.BadImage) bool { return bad.Matches(m.Source) })
		if knownBad || f.Ledger.RevertedFrom(m.Source, m.state.Sources) {
			entries = append(entries, ledger.NodeEntry(node.UID))
		}
	}
	return ledger.NewEntries(entries)
}

// retireSources records what the drifted targets were launched from, so that a later revert can be told.
func (f *Facts) retireSources(targets []*corev1.Node) {
	for _, node := range targets {
		if m := f.machineOf(node); m.Drift != "" {
			f.Ledger.Retire(m.Source, m.state.Sources)
		}
	}
}

// forgetApprovedImages erases the record of each bad image that a person has approved and the rollout has then launched.
func (ad *admitter) forgetApprovedImages() {
	r := ad.rollout
	for _, bad := range ad.Ledger.BadImages {
		launched := func(m machine) bool { return launchedSince(m, r) && bad.Matches(m.Source) }
		if r.Approved(badImageConsent(bad)) && slices.ContainsFunc(ad.machines(r), launched) {
			ad.Ledger.ForgetBadImage(bad.Source)
		}
	}
}
