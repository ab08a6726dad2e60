package wait

import (
	"time"

	"github.com/tidegate/tidegate/internal/api/status"
)

// outcome is how one try of a step has ended.
type outcome int

const (
	// blocked means that the step cannot go on for now. Its blockers, if it names any, may become pauses.
	blocked outcome = iota
	done
	// acted means that the try has changed something, so the next one follows at once.
	acted
	// pending means that the try waits to learn what its own change did. What was shown last stays.
	pending
)

// Verdict is the result of one try. The zero value is blocked by nothing that it can name.
type Verdict struct {
	outcome  outcome
	Blockers []status.Blocker
	// Awaits names a wait that is as planned, and never becomes a pause.
	Awaits string
	// Progressed restarts the clock after which a mere wait is shown.
	Progressed bool
	// Idle marks a step that only waits for other steps or for a person. It may rest although it shows no pause itself.
	Idle bool
	// News, when it changes, is a reason to return even if the blockers are the same.
	News string
	// Report is a reason to return now, whatever has been shown.
	Report bool
	// Soon shortens the next rest.
	Soon time.Duration
}

// The verdicts that have no blockers.
var (
	Done    = Verdict{outcome: done}
	Acted   = Verdict{outcome: acted}
	Pending = Verdict{outcome: pending, Soon: 200 * time.Millisecond}
)

// Blocked is the verdict of a step that cannot go on for now.
func Blocked(blockers ...status.Blocker) Verdict { return Verdict{Blockers: blockers} }

// DoneUnless is Done if there are no blockers.
func DoneUnless(blockers []status.Blocker) Verdict {
	if len(blockers) == 0 {
		return Done
	}
	return Blocked(blockers...)
}

// IsDone reports whether the step has nothing more to do.
func (v Verdict) IsDone() bool { return v.outcome == done }

// HasActed reports whether the try has changed something.
func (v Verdict) HasActed() bool { return v.outcome == acted }

// IsBlocked reports whether the step cannot go on for now.
func (v Verdict) IsBlocked() bool { return v.outcome == blocked }
