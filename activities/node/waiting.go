package node

import (
	"time"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/text"
)

// nameAfter is how long a step waits before it says what for. Most waits are over sooner, and so cost no events.
const nameAfter = 3 * time.Second

const maxWaitingForLength = 500

// waitNamer makes one call of a step return when it has a new wait to name.
type waitNamer struct {
	began time.Time
	memo  call.Memo
	// words are what the last try waited for.
	words string
}

// see notes a try's verdict, and asks for a report if that is due. Each report doubles the time to the next, so a wait
// that keeps changing cannot flood a history. None is due while a pause is shown, as that names the wait already.
func (w *waitNamer) see(v wait.Verdict, now time.Time) wait.Verdict {
	if !v.IsBlocked() {
		return v
	}
	w.words = v.Awaits
	if len(v.Blockers) > 0 {
		w.words = text.Clip(v.Blockers[0].Message, maxWaitingForLength)
	}
	changed := w.digest() != w.memo.Details.Digest
	paused := w.memo.Shown != ""
	due := now.Sub(w.began) >= max(nameAfter, w.memo.Details.Gap)
	if changed && due && !paused {
		v.Report = true
	}
	return v
}

// isLasting reports whether the wait has been named or shown, or is about to be.
func (w *waitNamer) isLasting(now time.Time) bool {
	return w.memo.Details.Digest != "" || w.memo.Shown != "" || now.Sub(w.began) >= nameAfter
}

func (w *waitNamer) digest() string {
	if w.words == "" {
		return ""
	}
	return wait.Digest(w.words)
}

// fill puts the wait into the result of a call that is not done.
func (w *waitNamer) fill(out *call.NodeResult) {
	out.WaitingFor = w.words
	out.Memo.Details = call.Details{Digest: w.digest(), Gap: min(max(nameAfter, 2*w.memo.Details.Gap), wait.RewordAfter)}
}

// nameNextWait puts the next step's wait into the result of a call that is done. That step goes on as if it had waited for
// nameAfter and named the wait itself, which would have taken one more call.
func nameNextWait(out *call.NodeResult, words string) {
	next := waitNamer{words: text.Clip(words, maxWaitingForLength), memo: call.Memo{Details: call.Details{Gap: nameAfter}}}
	next.fill(out)
}
