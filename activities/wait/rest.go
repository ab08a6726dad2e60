package wait

import (
	"time"

	"github.com/tidegate/tidegate/internal/api/call"
)

// restAfter is how long a paused step stays unchanged before it rests, which means that it heartbeats rarely.
const restAfter = 5 * time.Minute

// noteRest returns a result's memo, with whether the step now rests. A step returns when that changes, because only a new
// call can have another heartbeat timeout.
func noteRest(v Verdict, before call.Memo, result call.Result, now time.Time) call.Memo {
	memo := result.Memo
	paused := len(result.Blockers) > 0 && !v.Progressed
	switch {
	case !paused && !v.Idle:
		memo.Unchanged = time.Time{}
	case memo.Shown != before.Shown || memo.Unchanged.IsZero():
		memo.Unchanged = now
	}
	memo.Resting = !memo.Unchanged.IsZero() && now.Sub(memo.Unchanged) >= restAfter
	return memo
}
