// Package step does the work of rollouts against the cluster and its pools. Each step reads the
// facts again before it acts, so it may be repeated, and may run beside an older attempt of itself.
package step

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/tidegate/tidegate/internal/observe"
	"github.com/tidegate/tidegate/internal/status"
)

const (
	// tick is how often a quiet wait looks again, for deadlines and for what has no watch.
	tick = time.Second
	// minRest coalesces bursts of changes.
	minRest = 10 * time.Millisecond
	// restAWait is added for each wait in the process, so that together they try no more often as they multiply.
	restAWait = 2 * time.Millisecond
	// rewordAfter limits how often a pause whose numbers keep changing adds to a history.
	rewordAfter = 30 * time.Second
	// errorPatience is how long a step may fail before that is shown as a pause.
	errorPatience = 10 * time.Second
	// maxBlockers bounds what one step reports.
	maxBlockers = 20
)

// Runner runs steps in one cluster.
type Runner struct {
	*observe.World
	Log *zap.Logger
	// Home is recorded in the rollouts that this runner opens.
	Home string

	waits   atomic.Int64
	errands errands
}

// Memo carries a wait from one call of a step to the next.
type Memo struct {
	PauseAfter time.Duration `json:"pauseAfter"`
	// Began is when a node's step was first called, for its duration in the metrics.
	Began time.Time `json:"began,omitzero"`
	// Stalled is when the step last made progress.
	Stalled time.Time `json:"stalled,omitzero"`
	// Shown and Worded are digests of what the step last reported, without and with its wording.
	Shown  string `json:"shown,omitempty"`
	Worded string `json:"worded,omitempty"`
	// Details is for a rollout's main loop.
	Details Details `json:"details,omitzero"`
}

// Result is how a step came back: done, or with a change in what blocks it.
type Result struct {
	Done     bool             `json:"done,omitempty"`
	Blockers []status.Blocker `json:"blockers,omitempty"`
	// More counts the blockers that were left out.
	More int  `json:"more,omitempty"`
	Memo Memo `json:"memo"`
	// Warnings go into the rollout's status and result. They are kept from each result of the main
	// loop and of Close, so one need not be repeated.
	Warnings []string `json:"warnings,omitempty"`
}

// verdict is the outcome of one try.
type verdict struct {
	done     bool
	blockers []status.Blocker
	// acted means that the try changed something, so its blockers are stale and it is tried again.
	acted bool
	// progressed restarts the clock after which a mere wait is shown.
	progressed bool
	// pending keeps what was shown last: the try is waiting to learn what its own change did.
	pending bool
	// news, when it changes, is a reason to return even if the blockers are the same.
	news string
	// report is a reason to return now, whatever has been shown.
	report bool
	// soon shortens the next rest.
	soon time.Duration
}

var (
	done    = verdict{done: true}
	acted   = verdict{acted: true}
	pending = verdict{pending: true, soon: 200 * time.Millisecond}
)

func blocked(blockers ...status.Blocker) verdict { return verdict{blockers: blockers} }

// wait tries until the step is done or has something new to show. It sleeps on the informers, so
// a wait adds nothing to a workflow's history however long it lasts.
func (r *Runner) wait(ctx context.Context, memo Memo, try func(context.Context) (verdict, error)) (Result, error) {
	began := time.Now()
	if memo.Stalled.IsZero() {
		memo.Stalled = began.UTC()
	}
	r.waits.Add(1)
	defer r.waits.Add(-1)
	var failing time.Time
	for failures := 0; ctx.Err() == nil; {
		changed, start := r.Watch(), time.Now()
		v, err := try(ctx)
		rest := minRest
		switch {
		case err == nil:
			failures = 0
		case fatal(err) || ctx.Err() != nil:
			return Result{}, err
		default:
			if failures++; failures == 1 {
				failing = start
			}
			rest = r.backoff(err, failures)
			b := explain(err)
			v = verdict{blockers: []status.Blocker{b}, pending: b.Wait && time.Since(failing) < errorPatience}
			v.blockers[0].Wait = false
		}

		if v.progressed {
			memo.Stalled = time.Now().UTC()
		}
		switch {
		case v.done:
			return Result{Done: true, Memo: Memo{PauseAfter: memo.PauseAfter}}, nil
		case v.acted:
			continue
		case !v.pending:
			result := show(v, memo)
			if v.report || result.Memo.Shown != memo.Shown || result.Memo.Worded != memo.Worded && time.Since(began) >= rewordAfter {
				return result, nil
			}
		}
		// Resting in proportion to the work keeps many waits on a big cluster from taking the CPU.
		rest = max(rest, min(3*time.Since(start), tick/4), min(time.Duration(r.waits.Load())*restAWait, tick/2))
		sleep(ctx, rest)
		if v.soon == 0 || v.soon > tick {
			v.soon = tick
		}
		changed(ctx, v.soon-rest)
	}
	return Result{}, ctx.Err()
}

// show picks the blockers that are pauses by now.
func show(v verdict, memo Memo) Result {
	overdue := time.Since(memo.Stalled) >= memo.PauseAfter
	var result Result
	var keys []string
	seen := map[string]bool{}
	for _, b := range v.blockers {
		// One pause stands for all the pods that the same PDB or grace period holds up.
		cause := b.Key()
		if b.Reason == status.PDBBlocked || b.Reason == status.PDBConflict || b.Reason == status.PodsTerminating || b.Reason == status.NodeUnreachable {
			cause = string(b.Reason) + b.Node + slices.Concat(b.Objects, []string{"", ""})[1]
		}
		if b.Wait && !overdue || seen[cause] {
			continue
		}
		if seen[cause] = true; len(keys) == maxBlockers {
			result.More++
			continue
		}
		result.Blockers, keys = append(result.Blockers, b), append(keys, b.Key())
	}
	result.Memo = memo
	result.Memo.Shown, result.Memo.Worded = "", ""
	if len(keys) > 0 || v.news != "" {
		slices.Sort(keys)
		result.Memo.Shown, result.Memo.Worded = digest(append(keys, v.news)), digest(result.Blockers)
	}
	return result
}

func digest[T any](value T) string {
	data, _ := json.Marshal(value) // Only plain data is passed.
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

func sleep(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}

// finishing returns a context for recording or taking back what an attempt has just done, which
// must happen even if Temporal has lost interest in that attempt.
func finishing(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
}
