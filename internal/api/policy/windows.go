package policy

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	_ "time/tzdata" // The worker's image has no zone files.

	"github.com/robfig/cron/v3"

	"github.com/tidegate/tidegate/internal/api/input"
	"github.com/tidegate/tidegate/internal/api/text"
)

const (
	day     = 24 * time.Hour
	horizon = 5 * 366 * day
)

// windows are the times at which a scheduled budget applies: whenever the local clock reads a time
// from a start up to length after it. So a window keeps its local hours across a clock change.
//
// The arithmetic is done on readings, which are local times labelled as UTC. Given a real zone, the
// cron library would drop a whole window whose start falls in a skipped hour.
type windows struct {
	starts *cron.SpecSchedule
	length time.Duration
	zone   *time.Location
	// lastStart is the time of day of a day's last start, and joined says that all of a day's
	// windows touch. Together they let a search cross such a day in one step.
	lastStart time.Duration
	joined    bool
}

func newWindows(starts *cron.SpecSchedule, length time.Duration, zone *time.Location) *windows {
	w := &windows{starts: starts, length: length, zone: zone, lastStart: -1, joined: true}
	for minute := range 24 * 60 {
		if starts.Hour&(1<<(minute/60)) != 0 && starts.Minute&(1<<(minute%60)) != 0 {
			start := time.Duration(minute) * time.Minute
			w.joined = w.joined && (w.lastStart < 0 || start-w.lastStart <= length)
			w.lastStart = start
		}
	}
	return w
}

func (w *windows) reading(t time.Time) time.Time {
	_, offset := t.In(w.zone).Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// first returns the start of the earliest window that has not ended, or zero if there is none.
func (w *windows) first(reading time.Time) time.Time { return w.starts.Next(reading.Add(-w.length)) }

func (w *windows) open(now time.Time) bool {
	reading := w.reading(now)
	start := w.first(reading)
	return !start.IsZero() && !start.After(reading)
}

// nextChange searches one period between clock changes at a time, since local time jumps only at their ends.
func (w *windows) nextChange(now time.Time) (time.Time, bool) {
	open, limit := w.open(now), now.Add(horizon)
	for t := now.In(w.zone); t.Before(limit); {
		_, end := t.ZoneBounds()
		switch {
		case end.IsZero():
			end = limit
		case !end.After(t):
			// Beyond its table of transitions, Go ends a leap year's last stretch a day early.
			end = t.Add(day)
		}
		t = t.Add(w.unchangedFor(w.reading(t), end.Sub(t)))
		if w.open(t) != open {
			return t, true
		}
	}
	return time.Time{}, false
}

// unchangedFor returns how long after a reading the windows next open or close, at most limit.
func (w *windows) unchangedFor(reading time.Time, limit time.Duration) time.Duration {
	start := w.first(reading)
	switch {
	case start.IsZero():
		return limit
	case start.After(reading):
		return min(start.Sub(reading), limit)
	}
	for {
		if w.joined {
			start = start.Truncate(day).Add(w.lastStart)
		}
		end, next := start.Add(w.length), w.starts.Next(start)
		if end.Sub(reading) >= limit || next.IsZero() || next.After(end) {
			return min(end.Sub(reading), limit)
		}
		start = next
	}
}

// cronShape keeps out the library's extensions: "@every" has no fixed start, and "TZ=" can panic.
var cronShape = regexp.MustCompile(`^(@[a-z]+|([a-z0-9*?/-]+(,[a-z0-9*?/-]+)*(\s+|$)){5})$`)

func parseSchedule(schedule string) (*cron.SpecSchedule, error) {
	lower := strings.ToLower(schedule)
	if !cronShape.MatchString(lower) {
		return nil, fmt.Errorf(`expected five cron fields (minute, hour, day, month, weekday), such as "0 9 * * mon-fri", not %s`, input.Quote(schedule))
	}
	parsed, err := cron.ParseStandard(lower)
	if err != nil {
		hint := ""
		if strings.Contains(err.Error(), "above maximum (6)") || strings.HasSuffix(err.Error(), "-sun") {
			hint = "; the week starts with Sunday, which is 0 or sun, so list it apart, as in sat,sun"
		}
		return nil, fmt.Errorf("not a cron expression: %s%s", text.Clip(err.Error(), 160), hint)
	}
	starts, ok := parsed.(*cron.SpecSchedule)
	// The library looks five years ahead, which from here includes a 29 February.
	if !ok || starts.Next(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return nil, errors.New("never starts a window, as none of its months has that day")
	}
	return starts, nil
}

func parseZone(name string) (*time.Location, error) {
	if strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	// A worker's own zone would make the policy mean different things on different machines.
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" || name == "localtime" {
		return nil, fmt.Errorf("unknown time zone %s; expected an IANA name with its capitals, such as Europe/Berlin", input.Quote(name))
	}
	return zone, nil
}
