package statefulsets

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/data"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/layout"
)

// watchFor is how long a rollout waits after its last change, to see whether someone reverts it.
const watchFor = 5 * time.Second

// Verb is a kind of Action.
type Verb int

// The verbs.
const (
	// Wait does nothing.
	Wait Verb = iota
	// Add raises a set's size to Size.
	Add
	// Begin records the member at Ordinal as the one that is leaving. Only one leaves at a time.
	Begin
	// Remove empties that member, and then lowers its set's size to Size.
	Remove
	// Move empties that member, retains its volumes and commits its move to Zone.
	Move
	// Evict deletes the claims and evicts the pod of a committed move.
	Evict
	// Release undoes the temporary changes of a member that has gone or is to stay.
	Release
	// Finish means that nothing is left to do or undo.
	Finish
)

// Action is the one thing to do next.
type Action struct {
	Verb Verb
	// Set is an index into the rollout's sets.
	Set, Size, Ordinal int
	Zone               string
}

// Decision is an Action, with what it needs and what to show.
type Decision struct {
	Action
	// Drain is set if the data service must empty the member first.
	Drain   *data.Move
	stalled status.Blocker
	// Pod, which may be nil, and Claims are those of a member that is to move.
	Pod    *corev1.Pod
	Claims []string
	// Unjoined are the new pods to ask the data service about.
	Unjoined []*corev1.Pod

	Blockers []status.Blocker
	Halted   bool
	Note     string
	Tally    ledger.Tally
}

// Reconcile brings a rollout's record into line with the readings, and with what people have approved.
func (f *Facts) Reconcile(r *ledger.Rollout) {
	resize := &r.Resize
	if step := resize.Step; step != nil {
		switch reading := f.Readings[step.Set]; {
		case reading.Size == step.To:
			resize.Stepped(f.Now)
		case reading.Version != step.Version || f.Now.After(step.Until):
			resize.Step = nil
		}
	}
	for i := range resize.Sets {
		set, size := &resize.Sets[i], f.Readings[i].Size
		// Any other size, even the target, was set by someone else and has passed no gate. A rollout that is
		// ending accepts a smaller size, so that it waits for the pods that go.
		set.Found = nil
		if size < set.Size && !r.Working() {
			set.Size = size
		} else if size != set.Size {
			set.Found = &size
		}
	}
	if r.Spec.Rebalance && r.Working() && resize.Leaving == nil {
		f.survey(r).adoptMoves()
	}
}

// Decide returns what a rollout does next. Its record must have been reconciled with the same facts.
func (f *Facts) Decide(r *ledger.Rollout) Decision {
	s := f.survey(r)
	d := s.decide()
	d.Tally, d.Note = s.tally(), s.note()
	return d
}

func (s *survey) decide() Decision {
	leaving := s.r.Resize.Leaving
	switch {
	case s.r.Resize.Step != nil:
		return Decision{}
	case leaving != nil && s.over(leaving):
		return Decision{Action: Action{Verb: Release}}
	case leaving == nil && (!s.r.Working() || s.finished()):
		return Decision{Action: Action{Verb: Finish}}
	}
	if halt := s.Halt(s.r); halt != nil {
		return Decision{Blockers: []status.Blocker{*halt}, Halted: true}
	}
	if leaving != nil && (leaving.Committed || !s.r.Working()) {
		return s.complete(leaving)
	}
	if blockers := s.gates(); len(blockers) > 0 {
		return Decision{Blockers: blockers}
	}

	// A member that is being emptied may need the new ones, so they never wait for it.
	add := s.add()
	if add.Verb == Add {
		return add
	}
	d := s.depart()
	d.Blockers = append(add.Blockers, d.Blockers...)
	if d.Verb == Wait && len(d.Blockers) == 0 {
		d.Blockers = s.waits()
	}
	for _, v := range s.views {
		for _, m := range v.members {
			if m.unjoined {
				d.Unjoined = append(d.Unjoined, m.pod)
			}
		}
	}
	return d
}

func (s *survey) finished() bool {
	for i, v := range s.views {
		if !s.census.sets[i].settled() || v.Found != nil || len(v.Moves) > 0 {
			return false
		}
	}
	return s.Now.Sub(s.r.Resize.Changed) >= watchFor && len(s.gates()) == 0
}

func (s *survey) add() Decision {
	set, by := s.census.grow()
	if by == 0 {
		return Decision{}
	}
	v := s.views[set]
	blockers := s.Checks(s.r.Spec, v.object.Spec.Template.Labels)
	// A member that had a volume before comes back in that volume's zone.
	former := layout.Of(s.Cluster, v.object).Members
	for i := v.Size; i < min(v.Size+by, len(former)); i++ {
		if closed := s.Closed(former[i].Zone); former[i].Tied && closed != nil {
			by = i - v.Size
			if by == 0 {
				blockers = append(blockers, *closed)
			}
		}
	}
	if len(blockers) > 0 {
		return Decision{Blockers: blockers}
	}
	return Decision{Action: Action{Verb: Add, Set: set, Size: v.Size + by}}
}

// depart continues with the leaving member, or chooses one. A set's moves come before its removals,
// while it has the most members.
func (s *survey) depart() Decision {
	if d := s.r.Resize.Leaving; d != nil {
		return s.proceed(d)
	}
	if slices.ContainsFunc(s.census.sets, func(c count) bool { return c.existing > c.size || c.lagging }) {
		return Decision{}
	}
	next, found := s.nextMove()
	if !found {
		set, _ := s.census.shrink()
		if set < 0 {
			return Decision{}
		}
		next = ledger.Departure{Set: set, Ordinal: s.views[set].top()}
	}
	if blockers := s.obstacles(&next); len(blockers) > 0 {
		return Decision{Blockers: blockers}
	}
	return Decision{Action: Action{Verb: Begin, Set: next.Set, Ordinal: next.Ordinal, Zone: next.Zone}}
}

func (s *survey) note() string {
	if d := s.r.Resize.Leaving; d != nil && d.Zone != "" {
		return "moving " + s.r.Resize.LeavingPod() + " to " + d.Zone
	} else if d != nil {
		return "removing " + s.r.Resize.LeavingPod()
	}
	for i, v := range s.views {
		if s.census.sets[i].starting && s.r.Working() {
			return "waiting for the new members of " + v.StatefulSet
		}
	}
	return ""
}
