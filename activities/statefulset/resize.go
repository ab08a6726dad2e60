// Package statefulset holds the steps of ScaleStatefulSets.
package statefulset

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/decide/statefulsets"
)

const (
	// writeTime is how long a change of size may take, and leaseSlack allows for clocks that differ.
	writeTime, leaseSlack = 10 * time.Second, 5 * time.Second
	// restPerRead spaces the tries of a wait, each of which reads every size from the API server.
	restPerRead = 100 * time.Millisecond
)

// Steps resizes StatefulSets in one cluster.
type Steps struct{ *wait.Loop }

// Resizer works on one rollout of StatefulSets. Apart from FewestCopies, its memory only saves requests.
type Resizer struct {
	*Steps
	// FewestCopies is the lowest count of shard copies seen on the leaving member. The caller keeps it in call.Memo between calls.
	FewestCopies call.CopyCount

	ledger  *ledger.Ledger
	rollout *ledger.Rollout
	sight   *observe.SetSight

	joined map[types.UID]bool
	// unsure is the failure of a change of size that may yet take effect.
	unsure error
	// next is the earliest time for a try that follows a wait. It only sets a sleep, so it is by the real clock.
	next time.Time
}

// Resizer returns a new Resizer.
func (r *Steps) Resizer() *Resizer { return &Resizer{Steps: r, joined: map[types.UID]bool{}} }

// Try is one turn of the rollout's main loop.
func (r *Resizer) Try(ctx context.Context, l *ledger.Ledger, rollout *ledger.Rollout) (v wait.Verdict, q *call.Queue, err error) {
	observe.Sleep(ctx, time.Until(r.next))
	r.ledger, r.rollout = l, rollout
	r.sight, err = r.LookAtSets(ctx, rollout, false)
	if err != nil {
		return wait.Verdict{}, nil, err
	}
	var d statefulsets.Decision
	rehearsal := l.Clone().Find(rollout.Key)
	err = r.decide(l, func(f *statefulsets.Facts) {
		f.Reconcile(rehearsal)
		d = f.Decide(rehearsal)
	})
	if err != nil {
		return wait.Verdict{}, nil, err
	}
	if wait.Digest(rehearsal.Resize) != wait.Digest(rollout.Resize) {
		return wait.Acted, nil, r.record(ctx, func(record *ledger.Resize) { *record = rehearsal.Resize })
	}

	// r.joined is lost on each return to the workflow, so learning of a join does not count as progress.
	if news, err := r.askJoined(ctx, d.Unjoined); news || err != nil {
		return wait.Acted, nil, err
	}
	v, err = r.act(ctx, d)
	if v.HasActed() && err == nil {
		v.Progressed = true
	} else if soonest := time.Now().Add(restPerRead * time.Duration(len(rollout.Resize.Sets)+1)); r.next.Before(soonest) {
		r.next = soonest
	}
	q = &call.Queue{Stage: rollout.Stage, Tally: d.Tally, Halted: d.Halted, Note: d.Note}
	if rollout.Resize.Leaving != nil {
		q.Members = 1
	}
	return v, q, err
}

func (r *Resizer) act(ctx context.Context, d statefulsets.Decision) (wait.Verdict, error) {
	if r.rollout.Resize.Step != nil {
		return wait.Pending, r.unsure
	}
	r.unsure = nil
	switch d.Verb {
	case statefulsets.Add:
		return wait.Acted, r.step(ctx, d.Action)
	case statefulsets.Begin:
		return wait.Acted, r.commit(ctx, d.Action, func(record *ledger.Resize) {
			record.Leaving = &ledger.Departure{Set: d.Set, Ordinal: d.Ordinal, Zone: d.Zone}
		})
	case statefulsets.Remove, statefulsets.Move:
		if v, err := r.empty(ctx, d); !v.IsDone() || err != nil {
			return v, err
		}
		if d.Verb == statefulsets.Move {
			return r.prepareMove(ctx, d)
		}
		return wait.Acted, r.step(ctx, d.Action)
	case statefulsets.Evict:
		return r.finishMove(ctx)
	case statefulsets.Release:
		return r.release(ctx)
	case statefulsets.Finish:
		return wait.Done, nil
	default:
		return wait.Blocked(d.Blockers...), nil
	}
}

func (r *Resizer) decide(l *ledger.Ledger, decide func(*statefulsets.Facts)) error {
	return r.sight.Decide(l, func(f *statefulsets.Facts) {
		f.Joined = r.joined
		decide(f)
	})
}

// update changes the rollout, unless another attempt has changed its sets since this one read them.
func (r *Resizer) update(ctx context.Context, change func(*ledger.Ledger, *ledger.Rollout) error) error {
	key := r.rollout.Key
	l, err := r.LedgerStore.Update(ctx, func(l *ledger.Ledger) error {
		rollout := l.Find(key)
		if rollout == nil || wait.Digest(rollout.Resize) != wait.Digest(r.rollout.Resize) {
			return wait.ErrChanged
		}
		return change(l, rollout)
	})
	if err == nil {
		r.ledger, r.rollout = l, l.Find(key)
	}
	return err
}

// record writes down what has happened, which no gate can forbid.
func (r *Resizer) record(ctx context.Context, change func(*ledger.Resize)) error {
	return r.update(ctx, func(_ *ledger.Ledger, rollout *ledger.Rollout) error {
		change(&rollout.Resize)
		return nil
	})
}

// commit writes down what is about to happen, if fresh facts and the newest ledger still call for it.
func (r *Resizer) commit(ctx context.Context, action statefulsets.Action, change func(*ledger.Resize)) (err error) {
	r.sight, err = r.LookAtSets(ctx, r.rollout, true)
	if err != nil {
		return err
	}
	return r.update(ctx, func(l *ledger.Ledger, rollout *ledger.Rollout) error {
		refused := wait.ErrChanged
		err := r.decide(l, func(f *statefulsets.Facts) {
			f.Reconcile(rollout)
			if f.Decide(rollout).Action == action {
				refused = nil
				change(&rollout.Resize)
			}
		})
		return errors.Join(err, refused)
	})
}

func (r *Resizer) step(ctx context.Context, action statefulsets.Action) error {
	owners, err := r.Owners(r.rollout.Spec.Namespace)
	if err != nil {
		return err
	}
	var deadline time.Time
	err = r.commit(ctx, action, func(record *ledger.Resize) {
		deadline = time.Now().Add(writeTime)
		record.Step = &ledger.Step{Set: action.Set, To: action.Size, Version: r.sight.Readings[action.Set].Version, Until: r.Now().Add(writeTime + leaseSlack)}
	})
	if err != nil {
		return err
	}
	writing, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	set := r.rollout.Resize.Sets[action.Set]
	switch err := owners.Write(writing, set, r.sight.Readings[action.Set], action.Size); {
	case apierrors.IsConflict(err):
		return wait.ErrChanged
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		// It is certain not to have been written, so nothing need wait for the lease.
		return errors.Join(err, r.record(ctx, func(record *ledger.Resize) { record.Step = nil }))
	case err != nil:
		r.unsure = err
		return err
	}
	r.Log.Info("resized a set", zap.String("rollout", r.rollout.ID), zap.String("set", set.Name), zap.Int("from", set.Size), zap.Int("to", action.Size))
	return r.record(ctx, func(record *ledger.Resize) { record.Stepped(r.Now()) })
}

// Open enters a rollout in the ledger with all of its sets, or waits with none.
func (r *Steps) Open(ctx context.Context, key ledger.Key, s spec.Spec) (wait.Verdict, error) {
	rollout, err := r.ResolveSets(ctx, s)
	if err != nil {
		return wait.Verdict{}, err
	}
	rollout.Key, rollout.Home = key, r.Home
	var taken []status.Blocker
	_, err = r.LedgerStore.Update(ctx, func(l *ledger.Ledger) error {
		if l.Rollout(key.ID) != nil {
			return wait.ErrChanged
		}
		taken = statefulsets.Taken(l, s, rollout.Resize.Sets)
		if len(taken) == 0 {
			l.Rollouts = append(l.Rollouts, rollout)
		}
		return nil
	})
	if len(taken) > 0 {
		observe.Sleep(ctx, wait.Tick/2) // Each try lists the namespace's sets.
	}
	return wait.DoneUnless(taken), err
}
