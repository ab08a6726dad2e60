package observe

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/tidegate/tidegate/internal/decide/nodes"
)

const (
	// readTimeout bounds one reading of something outside the cluster.
	readTimeout = 20 * time.Second
	// overdueBy is how much longer an expired reading is still used while the next is under way.
	overdueBy = 10 * time.Second
)

// polled is something that cannot be watched. All callers share one reading, which is renewed on demand.
type polled[T any] struct {
	read func(context.Context) (T, error)
	// renewed is called after each reading.
	renewed func()

	mu   sync.Mutex
	last reading[T]
	// flight is closed when the reading under way ends, and is nil if there is none. started is when that began.
	flight  chan struct{}
	started time.Time
}

type reading[T any] struct {
	value        T
	err          error
	began, ended time.Time
}

// get returns the last reading at once, and starts another if it is older than age. It waits only
// when there is none that is recent enough to trust.
func (p *polled[T]) get(ctx context.Context, age time.Duration) (T, error) {
	p.mu.Lock()
	last := p.last
	if last.err != nil {
		age = min(age, time.Second)
	}
	if time.Since(last.ended) > age {
		p.start(ctx)
	}
	p.mu.Unlock()
	if time.Since(last.ended) > age+overdueBy {
		return p.await(ctx, func(r reading[T]) bool { return r.ended.After(last.ended) })
	}
	return last.value, last.err
}

// getWithin is get for a caller that can do without the answer. It gives up once the reading under
// way has taken patience, and returns the last reading's error, if it had one.
func (p *polled[T]) getWithin(ctx context.Context, age, patience time.Duration) (T, error) {
	p.mu.Lock()
	deadline := time.Now().Add(patience)
	if p.flight != nil {
		deadline = p.started.Add(patience)
	}
	p.mu.Unlock()
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	value, err := p.get(limited, age)
	if err != nil && limited.Err() != nil {
		return value, cmp.Or(p.latest().err, nodes.ErrNoAnswerYet)
	}
	return value, err
}

// fresh returns a reading that began after the call.
func (p *polled[T]) fresh(ctx context.Context) (T, error) { return p.since(ctx, time.Now()) }

// since returns a reading that began at a moment or later.
func (p *polled[T]) since(ctx context.Context, moment time.Time) (T, error) {
	return p.await(ctx, func(r reading[T]) bool { return !r.began.Before(moment) })
}

func (p *polled[T]) latest() reading[T] {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.last
}

func (p *polled[T]) await(ctx context.Context, good func(reading[T]) bool) (T, error) {
	for {
		p.mu.Lock()
		last := p.last
		if good(last) {
			p.mu.Unlock()
			return last.value, last.err
		}
		flight := p.start(ctx)
		p.mu.Unlock()
		select {
		case <-flight:
		case <-ctx.Done():
			var none T
			return none, ctx.Err()
		}
	}
}

// start needs the lock. The reading outlives the caller that started it, since others share it.
func (p *polled[T]) start(ctx context.Context) <-chan struct{} {
	if p.flight != nil {
		return p.flight
	}
	flight := make(chan struct{})
	p.flight, p.started = flight, time.Now()
	go func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTimeout)
		defer cancel()
		r := reading[T]{began: time.Now()}
		r.value, r.err = p.read(ctx)
		r.ended = time.Now()

		p.mu.Lock()
		p.last, p.flight = r, nil
		p.mu.Unlock()
		close(flight)
		p.renewed()
	}()
	return flight
}

// beacon wakes everyone who waits on it.
type beacon struct {
	mu sync.Mutex
	ch chan struct{}
}

func (b *beacon) next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ch == nil {
		b.ch = make(chan struct{})
	}
	return b.ch
}

func (b *beacon) fire() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ch != nil {
		close(b.ch)
		b.ch = nil
	}
}
