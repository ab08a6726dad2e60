package workflows

import (
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
)

const (
	// never is the length of a timer that is only there to be seen.
	never = 10 * 365 * 24 * time.Hour
	// maxLabel is as much of a label as the UI's timeline has room for.
	maxLabel = 150
)

// timeline draws pauses on the page at which the UI opens a workflow. That page shows only activities, children, signals
// and timers. So each pause has a timer, which is cancelled when the pause ends: two events, however long it lasts.
type timeline struct {
	bars []bar
	// left are the skipped nodes that have been drawn.
	left []status.Left
}

// bar is the timer of an open pause.
type bar struct {
	pause string
	end   workflow.CancelFunc
}

// drawsTimeline is false only for a run whose history was written by a release that drew no timeline.
func drawsTimeline(ctx workflow.Context) bool {
	return workflow.GetVersion(ctx, "timeline", workflow.DefaultVersion, 1) == 1
}

func (t *timeline) draw(ctx workflow.Context, s status.Status) {
	var open []bar
	for _, b := range t.bars {
		if slices.ContainsFunc(s.Pauses, func(p status.Pause) bool { return p.ID == b.pause }) {
			open = append(open, b)
		} else {
			b.end()
		}
	}
	t.bars = open
	for _, p := range s.Pauses {
		drawn := slices.ContainsFunc(t.bars, func(b bar) bool { return b.pause == p.ID })
		if !drawn && drawsTimeline(ctx) {
			t.bars = append(t.bars, bar{p.ID, beginBar(ctx, "Paused ("+p.ID+"): "+p.Subject()+": "+p.Message)})
		}
	}
	for _, n := range s.Left {
		if !slices.Contains(t.left, n) && drawsTimeline(ctx) {
			// A timer that is cancelled at once shows as a point in time.
			end := beginBar(ctx, "Left "+n.Node+": "+n.Cause)
			end()
		}
	}
	t.left = s.Left
}

func beginBar(ctx workflow.Context, words string) (end workflow.CancelFunc) {
	ctx, end = workflow.WithCancel(ctx)
	workflow.NewTimerWithOptions(ctx, never, workflow.TimerOptions{Summary: label(words)})
	return end
}

// drawRejection puts a rejected signal on the timeline, in red.
func drawRejection(ctx workflow.Context, record status.SignalRecord) {
	if !record.Accepted && drawsTimeline(ctx) {
		// The activity always fails.
		_, _ = execute(ctx, "", call.Reject, label("The signal "+string(record.Name)+" was rejected: "+record.Cause), record.Cause)
	}
}

// label is plain text, as the timeline draws no Markdown.
func label(words string) string { return text.Clip(text.Terminal(words), maxLabel) }
