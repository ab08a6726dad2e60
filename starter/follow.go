package starter

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/operate/render"
	"github.com/tidegate/tidegate/internal/operate/roster"
)

const (
	readInterval = 400 * time.Millisecond
	// outagePatience is how long a rollout is followed through an outage of Temporal.
	outagePatience = 2 * time.Minute
)

func untilPhase(phase status.Phase) func(status.Status) bool {
	return func(st status.Status) bool { return st.Phase == phase }
}

func untilTheEnd(status.Status) bool { return false }

func unseen(status.Status) error { return nil }

// follow gives each reading of the status to see, and returns the last: when the rollout has ended,
// when reached says so, or when the timeout, if there is one, has passed. It reads at least once.
func (r *rollout) follow(ctx context.Context, timeout *time.Duration, reached func(status.Status) bool, see func(status.Status) error) (status.Status, error) {
	limited, cancel := ctx, func() {}
	if timeout != nil {
		limited, cancel = context.WithTimeout(ctx, *timeout)
	}
	defer cancel()

	st, err := r.read(ctx)
	if err != nil {
		return st, err
	}
	var outage error
	for read := time.Now(); ; {
		shown := st
		if outage != nil {
			shown.Message = "Temporal does not answer, so this may be out of date"
		}
		if err := see(shown); err != nil {
			return st, err
		}
		// A final phase may show just before the workflow closes, and its ID is not free until then.
		if !roster.Open(r.info) || reached(st) {
			return st, nil
		}
		observe.Sleep(limited, readInterval)
		next, err := r.read(limited)
		switch {
		case ctx.Err() != nil:
			return st, fmt.Errorf("%w; %s goes on", errInterrupted, r.id)
		case limited.Err() != nil:
			return st, outage
		case err == nil:
			st, read, outage = next, time.Now(), nil
		case errors.Is(err, errNoRollout) || time.Since(read) > outagePatience:
			return st, err
		default:
			outage = err
		}
	}
}

// progress returns what shows a rollout as it goes: one view on a terminal, and otherwise a log.
func (c *cli) progress() func(status.Status) error {
	var live render.Live
	var before status.Status
	return func(st status.Status) error {
		screen := screenOf(c.prose())
		if screen.Width > 0 {
			return write(c.prose(), live.Frame(screen, screen.Status(st, time.Now())))
		}
		changes := render.Changes(before, st, time.Now())
		before = st
		return c.print(changes)
	}
}

// stream returns what prints each new status as one line of JSON.
func (c *cli) stream() func(status.Status) error {
	var before status.Status
	return func(st status.Status) error {
		if reflect.DeepEqual(before, st) {
			return nil
		}
		before = st
		return c.printJSON(st, "")
	}
}
