package step

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/observe"
	"github.com/tidegate/tidegate/internal/plan"
	"github.com/tidegate/tidegate/internal/pool"
	"github.com/tidegate/tidegate/internal/status"
)

// readingAgeAMachine is how old the reading before a decrement may be, for each machine of the pool. A
// large pool is dear to read, so its terminations share readings.
const readingAgeAMachine = 2 * time.Millisecond

// repairSize puts back a size that an outsider has lowered under our surge. The write is an absolute
// number, so it takes a lease that keeps our launches and terminations out meanwhile.
func (r *Runner) repairSize(ctx context.Context, sight *observe.Sight, ref pool.Ref) error {
	provider, err := r.Provider(ref)
	if err != nil {
		return err
	}
	state, err := sight.Refresh(ctx, ref)
	if err != nil {
		return err
	}
	callCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	lease := time.Now().UTC().Add(callLease)
	_, err = r.Ledger.Update(ctx, func(book *hold.Book) error {
		if book.Freeze != nil || book.JudgeSize(state, time.Now()) != hold.SizeRepairable {
			return errChanged
		}
		book.SetRepair(ref, hold.Repair{Calling: lease})
		return nil
	})
	if err != nil {
		return err
	}

	raised, err := provider.KeepAll(callCtx, ref.Name(), state.Size, state.Excess)
	if err != nil && !errors.Is(err, pool.ErrRefused) {
		return err // The write may yet land, so the lease stays.
	}
	var repair hold.Repair
	if raised {
		repair.Done = time.Now().UTC()
		r.Log.Warn("put back a size that something else had lowered", zap.String("pool", string(ref)), zap.Int("size", state.Size), zap.Int("excess", state.Excess))
	}
	ctx, cancel = finishing(ctx)
	defer cancel()
	_, recordErr := r.Ledger.Update(ctx, func(book *hold.Book) error {
		if book.Repairs[ref].Calling.Equal(lease) {
			book.SetRepair(ref, repair)
		}
		book.PoolChanged(ref)
		return nil
	})
	return errors.Join(err, recordErr)
}

func (t *task) judgeSize(ref pool.Ref) hold.SizeVerdict {
	return t.book.JudgeSize(t.sight.Pool(ref), time.Now())
}

// awaitSize is done when a pool's size covers its machines, so that the hold may change it by one.
func (t *task) awaitSize(ctx context.Context, ref pool.Ref) (verdict, error) {
	size := t.judgeSize(ref)
	switch {
	case size == hold.SizeRight && !t.book.Repairing(ref, time.Now()):
		return done, nil
	case size == hold.SizeRepairable && t.book.Freeze == nil:
		return acted, t.repairSize(ctx, t.sight, ref)
	}
	var b *status.Blocker
	err := t.decide(func(f *plan.Facts) { b = f.SizeContested(t.sight.Pool(ref)) })
	if b != nil || err != nil {
		return stop(b, err)
	}
	return t.waiting(status.CompetingController, "something else has lowered the size of "+string(ref)+", which is being put back", "wait for that"), nil
}

// prepareShrink is done when the hold may terminate a machine that the pool is not to refill. It says
// whether to decrement the size: an undo does not where an outsider has lowered that already.
func (t *task) prepareShrink(ctx context.Context, ref pool.Ref) (v verdict, decrement bool, err error) {
	keepsSize := func() bool { return t.undoing && t.judgeSize(ref).Contested() }
	if !keepsSize() {
		if v, err := t.awaitSize(ctx, ref); !v.done || err != nil {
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
		return done, true, nil
	}
	// The last poll may be from before an outsider's write.
	if t.h.Resizing || time.Since(state.Asked) > time.Duration(len(state.Members))*readingAgeAMachine {
		if _, err := t.sight.Refresh(ctx, ref); err != nil {
			return verdict{}, false, err
		}
	}
	switch {
	case t.judgeSize(ref) == hold.SizeRight:
		return done, true, nil
	case keepsSize() && t.h.Resizing:
		return done, false, nil
	}
	return pending, false, nil
}
