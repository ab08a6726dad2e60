package rollout

import (
	"time"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
)

func detailsDigest(q *call.Queue) string {
	if q.Note == "" && len(q.Staying) == 0 {
		return ""
	}
	return wait.Digest(call.Queue{Note: q.Note, Staying: q.Staying, MoreStaying: q.MoreStaying})
}

// detailsDue reports whether the queue's details must be reported, this long after the last report.
func detailsDue(d call.Details, q *call.Queue, elapsed time.Duration) bool {
	return detailsDigest(q) != d.Digest && elapsed >= d.Gap
}

// detailsReported returns the state after the queue has been reported, this long after the last report.
func detailsReported(d call.Details, q *call.Queue, elapsed time.Duration) call.Details {
	next := call.Details{Digest: detailsDigest(q), Gap: d.Gap}
	switch {
	case elapsed > 2*wait.RewordAfter:
		next.Gap = 0
	case detailsDue(d, q, elapsed):
		next.Gap = min(max(2*d.Gap, wait.Tick/2), wait.RewordAfter)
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
