package ledgerstore

import (
	"context"
	"fmt"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
)

// edit is one call of Update. The writer lends it a ledger, and the caller's own goroutine makes the
// change, so that no change runs after its caller has returned.
type edit struct {
	ctx     context.Context
	lent    chan *ledger.Ledger
	changed chan error
	// ledger and err are the outcome, which is final once done is closed.
	ledger *ledger.Ledger
	err    error
	done   chan struct{}
}

// Update applies change to a copy of the current ledger, stores the result and returns it. After a
// conflict it calls change again on the newer ledger. An error from change stores nothing.
//
// Updates that arrive during a write share the next one. Each sees the changes before it, and gets
// the ledger as it left it, just as if it had been written alone.
func (s *Store) Update(ctx context.Context, change func(*ledger.Ledger) error) (*ledger.Ledger, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	e := &edit{ctx: ctx, lent: make(chan *ledger.Ledger), changed: make(chan error, 1), done: make(chan struct{})}
	s.mu.Lock()
	s.queue = append(s.queue, e)
	if !s.writing {
		s.writing = true
		go s.writeAll()
	}
	s.mu.Unlock()
	for {
		select {
		case l := <-e.lent:
			e.changed <- change(l)
		case <-e.done:
			return e.ledger, e.err
		case <-ctx.Done():
			return nil, fmt.Errorf("write %s: %w", s, ctx.Err())
		}
	}
}

// try makes the edit's change on a copy of l.
func (e *edit) try(l *ledger.Ledger) (*ledger.Ledger, error) {
	if err := e.ctx.Err(); err != nil {
		return nil, err
	}
	l = l.Clone()
	select {
	case e.lent <- l:
	case <-e.ctx.Done():
		return nil, e.ctx.Err()
	}
	select {
	case err := <-e.changed:
		if err != nil {
			return nil, err
		}
		return l, nil
	case <-e.ctx.Done():
		return nil, e.ctx.Err()
	}
}

// writeAll is the process's only writer, so that its updates do not conflict with each other.
func (s *Store) writeAll() {
	for {
		s.mu.Lock()
		batch, v := s.queue, s.latest
		s.queue, s.writing = nil, len(batch) > 0
		s.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		err := s.write(batch, v)
		for _, e := range batch {
			// A failed write also replaces an edit's own error, which may depend on a change that was not stored.
			if err != nil {
				e.ledger, e.err = nil, err
			}
			close(e.done)
		}
	}
}

// write stores a batch, and retries conflicts while any of its callers waits. v is the remembered version, if any.
func (s *Store) write(batch []*edit, v *version) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(batch[0].ctx))
	defer cancel()
	var gone atomic.Int64
	for _, e := range batch {
		defer context.AfterFunc(e.ctx, func() {
			if int(gone.Add(1)) == len(batch) {
				cancel()
			}
		})()
	}
	// Only a swap proves that a remembered copy is current. Any other outcome needs a fetched one.
	for fetched := false; ; fetched = true {
		if v != nil {
			if swapped, err := s.apply(ctx, v, batch); swapped || fetched && !apierrors.IsConflict(err) {
				return err
			}
		}
		var err error
		v, err = s.fetch(ctx)
		if err != nil {
			return err
		}
	}
}

// apply reports whether it wrote, or may have: a write whose reply is lost must not be repeated blindly.
func (s *Store) apply(ctx context.Context, v *version, batch []*edit) (bool, error) {
	if v.err != nil {
		return false, v.err
	}
	l := v.ledger
	for _, e := range batch {
		e.ledger, e.err = e.try(l)
		if e.err == nil {
			l = e.ledger
		}
	}
	if l == v.ledger {
		return false, nil
	}
	object, err := s.encode(v.object, l)
	if err != nil || object.Data[dataKey] == v.object.Data[dataKey] {
		return false, err
	}
	s.sent.Store(&version{object: object, ledger: l})
	object, err = s.configMaps().Update(ctx, object, metav1.UpdateOptions{})
	if err != nil {
		stale := apierrors.IsConflict(err) || apierrors.IsNotFound(err)
		return !stale, fmt.Errorf("write %s: %w", s, err)
	}
	s.remember(&version{object: object, ledger: l})
	return true, nil
}
