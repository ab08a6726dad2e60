package rollout

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

const (
	errandTimeout = 30 * time.Second
	// errandRest is how long a failed errand is left before it is tried again.
	errandRest = 2 * time.Second
)

// errands runs the calls to the cloud that an evacuation must not wait for, one at a time for each pool.
type errands struct {
	mu   sync.Mutex
	last map[errandKey]*errand
}

type errandKey struct {
	rollout ledger.Key
	pool    pool.Ref
}

// errand is one call. Its err and ended are set when done is closed.
type errand struct {
	began, ended time.Time
	done         chan struct{}
	err          error
	// earlier is the failure of the call before it, which stands until this one ends.
	earlier error
}

// run starts a call, unless the last one is under way or has just failed. The function that it returns
// gives the outcome. It waits until observe.Patience after the start at most, and not at all after a failure.
func (e *errands) run(ctx context.Context, key errandKey, call func(context.Context) error) (outcome func() error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	current := e.last[key]
	if current == nil || current.finished() && time.Since(current.ended) >= errandRest {
		next := &errand{began: time.Now(), done: make(chan struct{})}
		if current != nil {
			next.earlier = current.err
		}
		if e.last == nil {
			e.last = map[errandKey]*errand{}
		}
		e.last[key], current = next, next
		go e.carryOut(context.WithoutCancel(ctx), key, next, call)
	}
	return func() error { return current.outcome(ctx) }
}

func (e *errands) carryOut(ctx context.Context, key errandKey, current *errand, call func(context.Context) error) {
	ctx, cancel := context.WithTimeout(ctx, errandTimeout)
	defer cancel()
	err := call(ctx)

	e.mu.Lock()
	defer e.mu.Unlock()
	current.err, current.ended = err, time.Now()
	close(current.done)
	if err == nil || errors.Is(err, errGuarding) {
		delete(e.last, key)
	}
}

func (e *errand) finished() bool {
	select {
	case <-e.done:
		return true
	default:
		return false
	}
}

func (e *errand) outcome(ctx context.Context) error {
	if e.earlier == nil {
		ctx, cancel := context.WithDeadline(ctx, e.began.Add(observe.Patience))
		defer cancel()
		select {
		case <-e.done:
		case <-ctx.Done():
		}
	}
	switch {
	case e.finished():
		return e.err
	case e.earlier != nil:
		return e.earlier
	}
	return nodes.ErrNoAnswerYet
}
