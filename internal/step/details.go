package step

import (
	"time"

	"github.com/tidegate/tidegate/internal/status"
	"github.com/tidegate/tidegate/internal/text"
)

// Details paces the parts of a rollout's status that may change all the time: the pods that stay in a
// zone, and the wording of a wait. A change after a quiet spell is reported at once. Each further one
// waits twice as long as the last, up to rewordAfter, so that churn cannot flood a history.
type Details struct {
	// Digest is of the details as last reported.
	Digest string `json:"digest,omitempty"`
	// Gap is how long a change must wait after that report.
	Gap time.Duration `json:"gap,omitempty"`
}

func detailsDigest(q *Queue) string {
	if q.Note == "" && len(q.Staying) == 0 {
		return ""
	}
	return digest(Queue{Note: q.Note, Staying: q.Staying, MoreStaying: q.MoreStaying})
}

// due reports whether the queue's details must be reported, this long after the last report.
func (d Details) due(q *Queue, elapsed time.Duration) bool {
	return detailsDigest(q) != d.Digest && elapsed >= d.Gap
}

// reported returns the state after the queue has been reported, this long after the last report.
func (d Details) reported(q *Queue, elapsed time.Duration) Details {
	next := Details{Digest: detailsDigest(q), Gap: d.Gap}
	switch {
	case elapsed > 2*rewordAfter:
		next.Gap = 0
	case d.due(q, elapsed):
		next.Gap = min(max(2*d.Gap, tick/2), rewordAfter)
	}
	return next
}

// waitingFor says what a rollout with nothing in flight waits for, in the time before that is a pause.
func waitingFor(blockers []status.Blocker) string {
	for _, b := range blockers {
		if !b.Wait {
			continue
		}
		if b.Node != "" {
			return "waiting to start on " + b.Node + ": " + text.Clip(b.Message, 500)
		}
		return "waiting: " + text.Clip(b.Message, 500)
	}
	return ""
}
