package node

import (
	"github.com/tidegate/tidegate/activities/wait"

	"context"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
)

// checkTarget returns nil if the hold's node and its machine are still there. Otherwise something
// else has removed them, and it settles the hold so that the pool ends at the right size.
func (t *task) checkTarget(ctx context.Context) (*wait.Verdict, error) {
	h := t.h
	s, err := t.subject(h.Machine)
	if err != nil || s.node != nil && (s.live || h.Route == ledger.Evacuate) {
		return nil, err
	}
	if h.Route == ledger.Evacuate {
		v, err := t.revoke(ctx, ledger.Done)
		return &v, err
	}
	if !s.live {
		if s, err = t.freshSubject(ctx, h.Machine); err != nil {
			return nil, err
		}
	}
	if s.live {
		v := t.waiting(status.TerminationStalled, "its Node was deleted while the machine "+s.ID+" runs, so nothing shows that it is empty", "terminate the machine")
		return &v, nil
	}

	refilled, known := t.ledger.Refilled(s.state, t.h)
	if !known {
		v := t.awaitOtherLaunch(s)
		return &v, nil
	}
	return &wait.Acted, t.record(ctx, func() {
		switch h := t.h; {
		case h.State == ledger.Committed || h.Revoked != "":
		case h.Route == ledger.Remove && refilled && t.rollout.Spec.To != nil:
			h.Revoke(ledger.Requeued) // The pool is no smaller, so another node is chosen.
		case h.Route == ledger.Remove && refilled:
			h.Revoke(ledger.Skipped) // The pool is no smaller.
		case h.Route == ledger.Replace && (refilled || h.Replacement.ID == ""):
			h.Revoke(ledger.Done) // Our replacement would be one too many.
		default:
			h.State, h.Terminated = ledger.Committed, h.Machine.ID
		}
	})
}

// awaitOtherLaunch waits to learn whether a new machine is the refill of a lost one.
func (t *task) awaitOtherLaunch(lost subject) wait.Verdict {
	return t.waiting(status.LaunchFailed,
		"something else has ended "+lost.ID+", and whether "+string(lost.Pool)+" refills it is not known until another node's launch is complete", "free that node")
}
