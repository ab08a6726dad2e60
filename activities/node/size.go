package node

import (
	"github.com/tidegate/tidegate/activities/wait"

	"context"
	"time"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

// readingAgeAMachine is how old the reading before a decrement may be, for each machine of the pool. A
// large pool is dear to read, so its terminations share readings.
const readingAgeAMachine = 2 * time.Millisecond

func (t *task) judgeSize(ref pool.Ref) ledger.SizeVerdict {
	return t.ledger.JudgeSize(t.sight.Pool(ref), time.Now())
}

// awaitSize is done when a pool's size covers its machines, so that the hold may change it by one.
func (t *task) awaitSize(ctx context.Context, ref pool.Ref) (wait.Verdict, error) {
	size := t.judgeSize(ref)
	switch {
	case size == ledger.SizeRight && !t.ledger.Repairing(ref, time.Now()):
		return wait.Done, nil
	case size == ledger.SizeRepairable && t.ledger.Freeze == nil:
		return wait.Acted, t.pools().RepairSize(ctx, t.sight, ref)
	}
	var b *status.Blocker
	err := t.decide(func(f *nodes.Facts) { b = f.SizeContested(t.sight.Pool(ref)) })
	if b != nil || err != nil {
		return stop(b, err)
	}
	return t.waiting(status.CompetingController, "something else has lowered the size of "+string(ref)+", which is being put back", "wait for that"), nil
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
	if state.Blind || t.locked(ref) || keepsSize() {
		if locked, err := t.lockPool(ctx, ref); !locked {
			return t.awaitLock(ref), false, err
		}
	}
	if state.OnDemand {
		return wait.Done, true, nil
	}
	// The last poll may be from before an outsider's write.
	if t.h.Resizing || time.Since(state.Asked) > time.Duration(len(state.Machines))*readingAgeAMachine {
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
