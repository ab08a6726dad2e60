package node

import (
	"context"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
)

// checkTarget is done if the hold's node and its machine are still there. Otherwise something
// else has removed them, and it settles the hold so that the pool ends at the right size.
func (t *task) checkTarget(ctx context.Context) (wait.Verdict, error) {
	s, err := t.subject(t.h.Machine)
	kept := t.leavesRunning(s.Machine)
	switch {
	case err != nil:
		return wait.Verdict{}, err
	case s.node != nil && (s.live || kept):
		return wait.Done, nil
	case t.h.Route.ReturnsNode():
		return t.revoke(ctx, ledger.Requeued) // It may register again under its name.
	case kept:
		return t.revoke(ctx, ledger.Done)
	}
	if !s.live {
		s, err = t.freshSubject(ctx, s.Machine)
		if err != nil {
			return wait.Verdict{}, err
		}
	}
	if s.live {
		return t.waiting(status.TerminationStalled, "its Node was deleted while the machine "+s.ID+" runs, so nothing shows that it is empty", "terminate the machine"), nil
	}
	refilled, known := t.ledger.Refilled(s.state, t.h)
	if !known {
		return t.awaitOtherLaunch(s), nil
	}
	return wait.Acted, t.record(ctx, func() { t.attempt().LoseMachine(refilled) })
}

// awaitOtherLaunch waits to learn whether a new machine is the refill of a lost one.
func (t *task) awaitOtherLaunch(lost subject) wait.Verdict {
	return t.waiting(status.LaunchFailed,
		"something else has ended "+lost.ID+", and whether "+string(lost.Pool)+" refills it is not known until another node's launch is complete", "free that node")
}
