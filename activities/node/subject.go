package node

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

// subject is a machine that a hold works on: its node or its replacement.
type subject struct {
	ledger.Machine
	state   *pool.State
	machine pool.Machine
	// live is unset once the pool has dropped the machine or is terminating it.
	live bool
	// node is nil if the machine has not joined, or its Node is gone.
	node *corev1.Node
}

func (s subject) off() bool { return s.machine.Phase == pool.Off }

// name is what an operator knows the machine by.
func (s subject) name() string {
	if s.node != nil {
		return s.node.Name
	}
	return s.ID
}

func (t *task) subject(m ledger.Machine) (subject, error) {
	s := subject{Machine: m, state: t.sight.Pool(m.Pool)}
	// For a machine that is not terminated, the Node is all that the hold needs.
	if err := t.sight.Unread(m.Pool); err != nil && !t.leavesRunning(m) {
		return s, err
	}
	if s.state != nil {
		s.machine, s.live = s.state.Machine(m.ID)
		s.live = s.live && s.machine.Phase != pool.Terminating
	}
	err := t.decide(func(f *nodes.Facts) {
		// A committed hold's machine may have registered again and taken pods, so any Node of it counts.
		if m == t.h.Machine && (t.h.State != ledger.Committed || f.Node(m) == nil) {
			s.node = f.Held(t.h)
		} else {
			s.node = f.Node(m)
		}
	})
	return s, err
}

// freshSubject is subject after a new reading of the pool. That can take long, so the ledger is renewed too.
func (t *task) freshSubject(ctx context.Context, m ledger.Machine) (subject, error) {
	_, err := t.sight.Refresh(ctx, m.Pool)
	if l, err := t.Ledger(ctx); err == nil {
		t.find(l)
	}
	s, decideErr := t.subject(m)
	return s, errors.Join(err, decideErr)
}

// leavesRunning reports whether a machine is one that the hold empties and leaves running.
func (t *task) leavesRunning(m ledger.Machine) bool { return t.h.Route.KeepsNode() && m == t.h.Machine }

// evacuates reports whether a machine is the hold's own, in a zone that its rollout has fenced.
func (t *task) evacuates(m ledger.Machine) bool { return t.h.Route.UnderFence() && m == t.h.Machine }

// replacementGone reports whether a replacement has ended, as opposed to not showing in its pool yet.
func (t *task) replacementGone(s subject) bool {
	return !s.live && (s.machine.Phase == pool.Terminating || readingIncludes(s.state, t.h.ReplacementSince))
}

// readingIncludes reports whether a reading of a pool would show what was done to it by that time. The present
// does not count, since a slow cloud can leave the last reading older than any lease.
func readingIncludes(state *pool.State, changed time.Time) bool {
	return state != nil && state.Asked.Sub(changed) > ledger.CallLease
}
