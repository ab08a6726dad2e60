package step

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/observe"
	"github.com/tidegate/tidegate/internal/resize"
	"github.com/tidegate/tidegate/internal/spec"
	"github.com/tidegate/tidegate/internal/status"
)

const (
	// writeTime is how long a change of size may take, and leaseSlack allows for clocks that differ.
	writeTime, leaseSlack = 10 * time.Second, 5 * time.Second
	// restPerRead spaces the tries of a wait, each of which reads every size from the API server.
	restPerRead = 100 * time.Millisecond
)

// openSets enters a rollout in the ledger with all of its sets, or waits with none.
func (r *Runner) openSets(ctx context.Context, key hold.Key, s spec.Spec) (verdict, error) {
	rollout, err := r.ResolveSets(ctx, s)
	if err != nil {
		return verdict{}, err
	}
	rollout.Key, rollout.Home = key, r.Home
	var taken []status.Blocker
	_, err = r.Ledger.Update(ctx, func(book *hold.Book) error {
		if book.Rollout(key.ID) != nil {
			return errChanged
		}
		if taken = resize.Taken(book, s, rollout.Resize.Sets); len(taken) == 0 {
			book.Rollouts = append(book.Rollouts, rollout)
		}
		return nil
	})
	if len(taken) > 0 {
		sleep(ctx, tick/2) // Each try lists the namespace's sets.
	}
	return verdict{done: len(taken) == 0, blockers: taken}, err
}

// Resize takes a rollout's sets to their sizes, or undoes what an aborted one has in flight. It returns
// whenever its progress or its blockers change.
func (r *Runner) Resize(ctx context.Context, req AdmitRequest) (Admitted, error) {
	// Sets carry no marks from which a ledger could be rebuilt, so a person must hear of its loss.
	lost := status.Blocker{
		Reason: status.Misconfigured, Manual: true,
		Message:  r.Ledger.String() + " does not exist, so nothing records what this rollout has in flight",
		Remedies: []status.Remedy{status.Abort("end the rollout; then clear any exclusions that it left in the data service, and start it again")},
	}
	return r.follow(ctx, req, &lost, r.resizer().try)
}

// resizer works on one rollout of StatefulSets. Its memory only saves requests.
type resizer struct {
	*Runner
	book    *hold.Book
	rollout *hold.Rollout
	sight   *observe.SetSight

	joined map[types.UID]bool
	// held is the least that the leaving member was seen to hold, or 0.
	held int
	// unsure is the failure of a change of size that may yet take effect.
	unsure error
	// next is the earliest time for a try that follows a wait.
	next time.Time
}

func (r *Runner) resizer() *resizer { return &resizer{Runner: r, joined: map[types.UID]bool{}} }

func (z *resizer) try(ctx context.Context, book *hold.Book, rollout *hold.Rollout) (v verdict, q *Queue, err error) {
	sleep(ctx, time.Until(z.next))
	z.book, z.rollout = book, rollout
	if z.sight, err = z.LookAtSets(ctx, rollout, false); err != nil {
		return verdict{}, nil, err
	}
	var d resize.Decision
	rehearsal := book.Clone().Find(rollout.Key)
	err = z.decide(book, func(f *resize.Facts) {
		f.Reconcile(rehearsal)
		d = f.Decide(rehearsal)
	})
	if err != nil {
		return verdict{}, nil, err
	}
	if digest(rehearsal.Resize) != digest(rollout.Resize) {
		return acted, nil, z.record(ctx, func(record *hold.Resize) { *record = rehearsal.Resize })
	}

	// What has joined is asked again after each return to the workflow, so learning it is no progress.
	if news, err := z.askJoined(ctx, d.Unjoined); news || err != nil {
		return acted, nil, err
	}
	if v, err = z.act(ctx, d); v.acted && err == nil {
		v.progressed = true
	} else if soonest := time.Now().Add(restPerRead * time.Duration(len(rollout.Resize.Sets)+1)); z.next.Before(soonest) {
		z.next = soonest
	}
	q = &Queue{Stage: rollout.Stage, Tally: d.Tally, Halted: d.Halted, Note: d.Note}
	if rollout.Resize.Leaving != nil {
		q.Members = 1
	}
	return v, q, err
}

func (z *resizer) act(ctx context.Context, d resize.Decision) (verdict, error) {
	if z.rollout.Resize.Step != nil {
		return pending, z.unsure
	}
	z.unsure = nil
	switch d.Verb {
	case resize.Add:
		return acted, z.step(ctx, d.Action)
	case resize.Begin:
		return acted, z.commit(ctx, d.Action, func(record *hold.Resize) {
			record.Leaving = &hold.Departure{Set: d.Set, Ordinal: d.Ordinal, Zone: d.Zone}
		})
	case resize.Remove, resize.Move:
		if v, err := z.empty(ctx, d); !v.done || err != nil {
			return v, err
		}
		if d.Verb == resize.Move {
			return z.prepareMove(ctx, d)
		}
		return acted, z.step(ctx, d.Action)
	case resize.Evict:
		return z.finishMove(ctx)
	case resize.Release:
		return z.release(ctx)
	default:
		return verdict{done: d.Verb == resize.Finish, blockers: d.Blockers}, nil
	}
}

func (z *resizer) decide(book *hold.Book, decide func(*resize.Facts)) error {
	return z.sight.Decide(book, func(f *resize.Facts) {
		f.Joined = z.joined
		decide(f)
	})
}

// update changes the rollout, unless another attempt has changed its sets since this one read them.
func (z *resizer) update(ctx context.Context, change func(*hold.Book, *hold.Rollout) error) error {
	key := z.rollout.Key
	book, err := z.Ledger.Update(ctx, func(book *hold.Book) error {
		rollout := book.Find(key)
		if rollout == nil || digest(rollout.Resize) != digest(z.rollout.Resize) {
			return errChanged
		}
		return change(book, rollout)
	})
	if err == nil {
		z.book, z.rollout = book, book.Find(key)
	}
	return err
}

// record writes down what has happened, which no gate can forbid.
func (z *resizer) record(ctx context.Context, change func(*hold.Resize)) error {
	return z.update(ctx, func(_ *hold.Book, rollout *hold.Rollout) error {
		change(&rollout.Resize)
		return nil
	})
}

// commit writes down what is about to happen, if fresh facts and the newest ledger still call for it.
func (z *resizer) commit(ctx context.Context, action resize.Action, change func(*hold.Resize)) (err error) {
	if z.sight, err = z.LookAtSets(ctx, z.rollout, true); err != nil {
		return err
	}
	return z.update(ctx, func(book *hold.Book, rollout *hold.Rollout) error {
		refused := errChanged
		err := z.decide(book, func(f *resize.Facts) {
			if f.Reconcile(rollout); f.Decide(rollout).Action == action {
				refused = nil
				change(&rollout.Resize)
			}
		})
		return errors.Join(err, refused)
	})
}

// step changes one size.
func (z *resizer) step(ctx context.Context, action resize.Action) error {
	owners, err := z.Owners(z.rollout.Spec.Namespace)
	if err != nil {
		return err
	}
	var deadline time.Time
	err = z.commit(ctx, action, func(record *hold.Resize) {
		deadline = time.Now().Add(writeTime)
		record.Step = &hold.Step{Set: action.Set, To: action.Size, Version: z.sight.Readings[action.Set].Version, Until: deadline.Add(leaseSlack).UTC()}
	})
	if err != nil {
		return err
	}
	writing, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	set := z.rollout.Resize.Sets[action.Set]
	switch err := owners.Write(writing, set, z.sight.Readings[action.Set], action.Size); {
	case apierrors.IsConflict(err):
		return errChanged
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		// It is certain not to have been written, so nothing need wait for the lease.
		return errors.Join(err, z.record(ctx, func(record *hold.Resize) { record.Step = nil }))
	case err != nil:
		z.unsure = err
		return err
	}
	z.Log.Info("resized a set", zap.String("rollout", z.rollout.ID), zap.String("set", set.Name), zap.Int("from", set.Size), zap.Int("to", action.Size))
	return z.record(ctx, func(record *hold.Resize) { record.Stepped(time.Now().UTC()) })
}
