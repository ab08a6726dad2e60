package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

// Terminate ends the node's machine once a fresh read shows it empty, and waits until it is gone.
func (r *Steps) Terminate(ctx context.Context, req call.NodeRequest) (call.NodeResult, error) {
	return r.runUnlessRevoked(ctx, req, (*task).terminate)
}

func (t *task) terminate(ctx context.Context) (wait.Verdict, error) {
	if t.h.State != ledger.Committed {
		if v, err := t.checkTarget(ctx); !v.IsDone() || err != nil {
			return v, err
		}
	}
	if doubt := nodes.HealthWait(t.rollout, t.h); doubt != nil {
		// Pods that cannot run until the node has gone must not wait for the verdict.
		if needed, err := t.removalNeeded(); !needed || err != nil {
			return wait.Blocked(*doubt), err
		}
	}
	v, err := t.drainAndTerminate(ctx, t.h.Machine, !t.h.Route.AwaitsRefill())
	if !v.IsDone() || err != nil || t.h.Route.AwaitsRefill() {
		return v, err
	}
	return t.settleAfterRemoval(ctx)
}

// settleAfterRemoval waits for the pods whose spread kept them Pending for as long as the node existed.
func (t *task) settleAfterRemoval(ctx context.Context) (wait.Verdict, error) {
	blockers, err := ask(t, func(f *nodes.Facts) []status.Blocker {
		if t.settling == nil {
			t.settling = eviction.NewSettling(f.HeldBackBySpread(t.Workloads))
		}
		return t.unsettled(f, nodes.AcceptsPending(t.rollout, t.h.Node), nil)
	})
	if len(blockers) > 0 && err == nil {
		err = t.wakeScheduler(ctx)
	}
	return wait.DoneUnless(blockers), err
}

// drainAndTerminate takes a machine all the way out: the hold's node, or a replacement that is not wanted. It goes
// through every step again, since a pod may bind after any of them.
func (t *task) drainAndTerminate(ctx context.Context, m ledger.Machine, shrink bool) (wait.Verdict, error) {
	s, err := t.subject(m)
	if err != nil {
		return wait.Verdict{}, err
	}
	if t.h.Terminated == m.ID {
		return t.awaitGone(ctx, s)
	}
	if !s.live {
		if m == t.h.Replacement && !t.replacementGone(s) {
			return wait.Pending, nil
		}
		return t.noteEnded(ctx, m, shrink)
	}
	if t.h.InCall(t.Now()) {
		return wait.Pending, t.callErr
	}

	if v, err := t.lastChecks(ctx, s); !v.IsDone() || err != nil {
		return v, err
	}
	decrement := false
	if shrink {
		var v wait.Verdict
		v, decrement, err = t.prepareShrink(ctx, m.Pool)
		if !v.IsDone() || err != nil {
			return v, err
		}
	}
	// A NodeClaim that had no machine when the pool was read may have a Node by now, which needs the last checks.
	if s.machine.ProviderID == "" {
		s, err = t.freshSubject(ctx, m)
		if err != nil || s.node != nil || !s.live {
			return wait.Acted, err
		}
	}
	return wait.Acted, t.commitAndTerminate(ctx, s, decrement)
}

// isDeclinedRequest reports whether a replacement is a NodeClaim that never got a machine. It may be deleted during
// a pause or a freeze, because leaving it stalls all of Karpenter's provisioning.
func (t *task) isDeclinedRequest(s subject) bool {
	return t.undoing && t.h.Revoked != "" && s.machine.Declined != "" && s.machine.ProviderID == ""
}

// noteEnded deals with a machine that is going or gone, though no termination of ours is on record.
func (t *task) noteEnded(ctx context.Context, m ledger.Machine, shrink bool) (wait.Verdict, error) {
	s, err := t.freshSubject(ctx, m)
	if err != nil || s.live {
		return wait.Acted, err
	}
	if !t.h.LostReplacement(m) || !shrink {
		return wait.Acted, t.recordTerminated(ctx, m)
	}
	refilled, known := t.ledger.Refilled(s.state, t.h)
	if !known {
		return t.awaitOtherLaunch(s), nil
	}
	if !refilled {
		return wait.Acted, t.recordTerminated(ctx, m)
	}
	return wait.Acted, t.record(ctx, func() { t.h.AwaitSubstitute(m, s.state.Size, t.Now()) })
}

// commitAndTerminate commits to a termination in the ledger, and then makes the call.
func (t *task) commitAndTerminate(ctx context.Context, s subject, shrink bool) error {
	provider, err := t.Provider(s.Pool)
	if err != nil {
		return err
	}
	newest, err := ask(t, func(f *nodes.Facts) time.Time { return f.Newest(s.state) })
	if err != nil {
		return err
	}
	callCtx, cancel := context.WithTimeout(ctx, ledger.CallTimeout)
	defer cancel()
	termination := ledger.Termination{Machine: s.Machine, Shrink: shrink, DespitePause: t.isDeclinedRequest(s), Newest: newest}
	var commitment ledger.Commitment
	err = t.update(ctx, func() (ok bool) {
		commitment, ok = t.attempt().Commit(termination, t.Now())
		return ok
	})
	if err != nil {
		return err
	}

	terminated, err := provider.Terminate(callCtx, s.Pool.Name(), s.ID, shrink)
	t.callErr = err
	ctx, cancel = wait.Finishing(ctx)
	defer cancel()
	switch {
	case terminated:
		return t.recordTerminated(ctx, s.Machine)
	case err == nil:
		err = fmt.Errorf("terminate %s: the answers of %s disagree on whether it is still there", s.ID, s.Pool)
	case !errors.Is(err, pool.ErrRefused):
		return err // The call may yet land, so the commit stays.
	}
	return errors.Join(err, t.record(ctx, func() { t.attempt().CancelTermination(commitment) }))
}

func (t *task) recordTerminated(ctx context.Context, m ledger.Machine) error {
	return t.record(ctx, func() { t.attempt().Terminated(m) })
}

// awaitGone waits for a terminated machine to stop counting: until then it is surge, or disruption.
func (t *task) awaitGone(ctx context.Context, s subject) (wait.Verdict, error) {
	if t.h.Resizing && !s.live {
		return wait.Acted, t.record(ctx, func() { t.h.Unlock() })
	}
	// An outsider's write may have come just before our decrement, and only this hold shows that.
	if size := t.judgeSize(s.Pool); size == ledger.SizeRepairable || size == ledger.SizeUnsettled {
		return t.awaitSize(ctx, s.Pool)
	}
	if !s.live && (s.node == nil || s.machine.ID == "") {
		return wait.Done, nil
	}
	if s.node == nil && !t.reread {
		// Only an old reading can be in the way, and the next poll may be seconds off.
		t.reread = true
		_, err := t.sight.RefreshSoon(ctx, s.Pool)
		return wait.Acted, err
	}
	v := t.waiting(status.TerminationStalled, fmt.Sprintf("%s accepted the termination of %s, which is still there", s.Pool, s.name()), "complete its lifecycle hook, if one holds it")
	skip := &v.Blockers[0].Remedies[1]
	skip.Text = "stop waiting for it"
	if s.node != nil {
		skip.Input.Node = s.node.Name
	}
	return v, nil
}
