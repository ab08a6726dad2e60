package step

import (
	"context"

	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/status"
)

// checkTarget returns nil if the hold's node and its machine are still there. Otherwise something
// else has removed them, and it settles the hold so that the pool ends at the right size.
func (t *task) checkTarget(ctx context.Context) (*verdict, error) {
	h := t.h
	s, err := t.subject(h.Member)
	if err != nil || s.node != nil && (s.live || h.Route == hold.Evacuate) {
		return nil, err
	}
	if h.Route == hold.Evacuate {
		v, err := t.revoke(ctx, hold.Done)
		return &v, err
	}
	if !s.live {
		if s, err = t.freshSubject(ctx, h.Member); err != nil {
			return nil, err
		}
	}
	if s.live {
		v := t.waiting(status.TerminationStalled, "its Node was deleted while the machine "+s.ID+" runs, so nothing shows that it is empty", "terminate the machine")
		return &v, nil
	}

	refilled, known := t.book.Refilled(s.state, t.h)
	if !known {
		v := t.awaitOtherLaunch(s)
		return &v, nil
	}
	return &acted, t.record(ctx, func() {
		switch h := t.h; {
		case h.State == hold.Committed || h.Revoked != "":
		case h.Route == hold.Remove && refilled && t.rollout.Spec.To != nil:
			h.Revoke(hold.Requeued) // The pool is no smaller, so another node is chosen.
		case h.Route == hold.Remove && refilled:
			h.Revoke(hold.Skipped) // The pool is no smaller.
		case h.Route == hold.Replace && (refilled || h.Spare.ID == ""):
			h.Revoke(hold.Done) // Our replacement would be one too many.
		default:
			h.State, h.Terminated = hold.Committed, h.Member.ID
		}
	})
}

// awaitOtherLaunch waits to learn whether a new machine is the refill of a lost one.
func (t *task) awaitOtherLaunch(lost subject) verdict {
	return t.waiting(status.LaunchFailed,
		"something else has ended "+lost.ID+", and whether "+string(lost.Pool)+" refills it is not known until another node's launch is complete", "free that node")
}
