package node

import (
	"context"
	"time"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

// readingAgePerMachine is how old the reading before a decrement may be, for each machine of the pool. A
// large pool is costly to read, so its terminations share readings.
const readingAgePerMachine = 2 * time.Millisecond

func (t *task) judgeSize(ref pool.Ref) ledger.SizeVerdict {
	return t.ledger.JudgeSize(t.sight.Pool(ref), t.Now())
}

// awaitSize is done when a pool's size covers its machines, so that the hold may change it by one.
func (t *task) awaitSize(ctx context.Context, ref pool.Ref) (wait.Verdict, error) {
	size := t.judgeSize(ref)
	switch {
	case size == ledger.SizeRight && !t.ledger.Repairing(ref, t.Now()):
		return wait.Done, nil
	case size == ledger.SizeRepairable && t.ledger.Freeze == nil:
		return wait.Acted, t.pools().RepairSize(ctx, t.sight, ref)
	}
	v, err := t.check(func(f *nodes.Facts) *status.Blocker { return f.SizeContested(t.sight.Pool(ref)) })
	if !v.IsDone() || err != nil {
		return v, err
	}
	return t.waiting(status.CompetingController, "something else has lowered the size of "+string(ref)+", which is being put back", "wait for that"), nil
}

// lockPool is done when the hold has the lock on a pool's size.
func (t *task) lockPool(ctx context.Context, ref pool.Ref) (wait.Verdict, error) {
	if t.h.Resizing {
		return wait.Done, nil
	}
	if !t.attempt().MayLock(ref, t.Now()) {
		return t.waiting(status.LaunchFailed, string(ref)+" takes one change of size at a time, and another node's is not complete", "free that node"), nil
	}
	return wait.Done, t.update(ctx, func() bool { return t.attempt().Lock(ref, t.Now()) })
}

// prepareShrink is done when the hold may terminate a machine that the pool is not to refill. It says
// whether to decrement the size: an undo does not where an outsider has lowered that already.
func (t *task) prepareShrink(ctx context.Context, ref pool.Ref) (v wait.Verdict, decrement bool, err error) {
	keepsSize := func() bool { return t.undoing && t.judgeSize(ref).Contested() }
	if !keepsSize() {
		if v, err := t.awaitSize(ctx, ref); !v.IsDone() || err != nil {
			return v, false, err
		}
	}
	// Without the lock, two holds could both count on one place that the outsider took.
	state := t.sight.Pool(ref)
	if state.Blind || t.attempt().LockedOut(ref) || keepsSize() {
		if v, err := t.lockPool(ctx, ref); !v.IsDone() || err != nil {
			return v, false, err
		}
	}
	if state.OnDemand {
		return wait.Done, true, nil
	}
	// The last poll may be from before an outsider's write.
	if t.h.Resizing || t.Now().Sub(state.Asked) > time.Duration(len(state.Machines))*readingAgePerMachine {
		if _, err := t.sight.Refresh(ctx, ref); err != nil {
			return wait.Verdict{}, false, err
		}
	}
	switch {
	case t.judgeSize(ref) == ledger.SizeRight:
		return wait.Done, true, nil
	case keepsSize() && t.h.Resizing:
		return wait.Done, false, nil
	}
	return wait.Pending, false, nil
}
