// Package wait is the loop that all steps share. It tries a step until that is done, or has something new to show.
package wait

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/cluster/observe"
)

const (
	// Tick is how often a quiet wait looks again, for deadlines and for what has no watch.
	Tick = time.Second
	// minRest coalesces bursts of changes.
	minRest = 10 * time.Millisecond
	// restPerWait is added for each wait in the process, so that together they try no more often as they multiply.
	restPerWait = 2 * time.Millisecond
	// RewordAfter limits how often a pause whose numbers keep changing adds to a history.
	RewordAfter = 30 * time.Second
	// errorPatience is how long a step may fail before that is shown as a pause.
	errorPatience = 10 * time.Second
	// maxBlockers bounds what one step reports.
	maxBlockers = 20
)

// Loop runs steps in one cluster.
type Loop struct {
	*observe.World
	Log *zap.Logger
	// Home is recorded in the rollouts that this process opens.
	Home string

	waits atomic.Int64
}

// Until tries until the step is done or has something new to show. It sleeps on the informers, so
// a wait adds nothing to a workflow's history however long it lasts.
func (r *Loop) Until(ctx context.Context, memo call.Memo, try func(context.Context) (Verdict, error)) (call.Result, error) {
	began := r.Now()
	if memo.Stalled.IsZero() {
		memo.Stalled = began
	}
	r.waits.Add(1)
	defer r.waits.Add(-1)
	var failing time.Time
	for failures := 0; ctx.Err() == nil; {
		changed, tried := r.Watch(), r.Now()
		v, err := try(ctx)
		rest := minRest
		switch {
		case err == nil:
			failures = 0
		case observe.IsBadSpec(err) || ctx.Err() != nil:
			return call.Result{}, err
		default:
			failures++
			if failures == 1 {
				failing = tried
			}
			rest = r.backoff(err, failures)
			v = failure(err, r.Now().Sub(failing))
		}

		if v.Progressed {
			memo.Stalled = r.Now()
		}
		switch v.outcome {
		case done:
			return call.Result{Done: true, Memo: call.Memo{PauseAfter: memo.PauseAfter}}, nil
		case acted:
			continue
		case pending:
		case blocked:
			result := show(v, memo, r.Now())
			result.Memo = noteRest(v, memo, result, r.Now())
			reworded := result.Memo.Worded != memo.Worded && r.Now().Sub(began) >= RewordAfter
			if v.Report || result.Memo.Shown != memo.Shown || reworded || result.Memo.Resting != memo.Resting {
				return result, nil
			}
			memo.Unchanged = result.Memo.Unchanged
		}
		// Sleeping in proportion to the work keeps many waits on a big cluster from taking the CPU.
		forWork := min(3*r.Now().Sub(tried), Tick/4)
		forLoad := min(time.Duration(r.waits.Load())*restPerWait, Tick/2)
		rest = max(rest, forWork, forLoad)
		observe.Sleep(ctx, rest)
		if v.Soon == 0 || v.Soon > Tick {
			v.Soon = Tick
		}
		changed(ctx, v.Soon-rest)
	}
	return call.Result{}, ctx.Err()
}

// failure is the verdict of a try that has failed for this long. An error that may well pass is not shown at first.
func failure(err error, failingFor time.Duration) Verdict {
	b := Explain(err)
	pause, _ := errors.AsType[PauseError](err)
	if b.Wait && failingFor < cmp.Or(pause.Patience, errorPatience) {
		return Verdict{outcome: pending}
	}
	b.Wait = false
	return Blocked(b)
}

// show picks the blockers that are pauses by now.
func show(v Verdict, memo call.Memo, now time.Time) call.Result {
	overdue := now.Sub(memo.Stalled) >= memo.PauseAfter
	var result call.Result
	var keys []string
	seen := map[string]bool{}
	for _, b := range v.Blockers {
		cause := causeOf(b)
		if b.Wait && !overdue || seen[cause] {
			continue
		}
		seen[cause] = true
		if len(keys) == maxBlockers {
			result.More++
			continue
		}
		result.Blockers, keys = append(result.Blockers, b), append(keys, b.Key())
	}
	result.Memo = memo
	result.Memo.Shown, result.Memo.Worded = "", ""
	if len(keys) > 0 || v.News != "" {
		slices.Sort(keys)
		result.Memo.Shown, result.Memo.Worded = Digest(append(keys, v.News)), Digest(result.Blockers)
	}
	return result
}

// causeOf is the same for blockers that one pause stands for, such as all the pods that one PDB holds up on a node.
func causeOf(b status.Blocker) string {
	perPod := []status.Reason{status.PDBBlocked, status.PDBConflict, status.PodsTerminating, status.NodeUnreachable}
	if !slices.Contains(perPod, b.Reason) {
		return b.Key()
	}
	cause := string(b.Reason) + b.Node
	if len(b.Objects) > 1 {
		cause += b.Objects[1] // The objects are the pod, and then its PDB.
	}
	return cause
}

// Digest returns a short hash of a value's JSON.
func Digest[T any](value T) string {
	data, _ := json.Marshal(value) // Only plain data is passed.
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

// Finishing returns a context for recording or taking back what an attempt has just done, which
// must happen even if Temporal has lost interest in that attempt.
func Finishing(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
}

// LedgerReader returns a function that reads the ledger: from the API server the first time, because the
// step before may have run on another worker, and from the watch after that.
func (r *Loop) LedgerReader() func(context.Context) (*ledger.Ledger, error) {
	synced := false
	return func(ctx context.Context) (*ledger.Ledger, error) {
		if !synced && r.Cache.Err() == nil {
			if _, err := r.LedgerStore.Read(ctx); err != nil {
				return nil, err
			}
			synced = true
		}
		return r.Ledger(ctx)
	}
}
