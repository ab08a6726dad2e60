// Package statefulsets decides what a ScaleStatefulSets rollout does next. The workflow obeys it step by
// step, and Build runs the same arithmetic to the end for a preview.
package statefulsets

import (
	"math"
	"slices"
)

// count is one set in numbers.
type count struct {
	from, size, target int
	quorum             bool
	// existing also counts pods that are ordered or on their way out. ready counts neither.
	existing, ready int
	// topReady is about the highest ordinal, which is the one that a smaller size removes.
	topReady bool
	// starting means that a member which the rollout has added is not ready yet.
	starting bool
	// lagging means that the set's operator has not passed the last size on.
	lagging bool
}

// census is the sets of one rollout under its budget. A negative limit is no limit.
type census struct {
	sets               []count
	surge, unavailable int
	// voterLeaving means that a quorum member is stopping, or on its way to another zone.
	voterLeaving bool
}

type refusal int

const (
	allowed refusal = iota
	tooFewReady
	lastVoter
	voterStarting
	noMajority
)

func mayAdd(existing, target, surge int) int {
	if surge < 0 {
		return math.MaxInt
	}
	return max(0, target+surge-existing)
}

// mayRemove returns how many ready pods may be removed.
func mayRemove(ready, target, unavailable int) int {
	return max(0, ready-floor(target, unavailable))
}

// floor is the fewest ready pods that a removal may leave.
func floor(target, unavailable int) int {
	if unavailable < 0 {
		return 0
	}
	return max(0, target-unavailable)
}

// totals adds up all the sets, and the quorum sets, which form one quorum.
func (c census) totals() (all, voters count) {
	for _, s := range c.sets {
		all.add(s)
		if s.quorum {
			voters.add(s)
		}
	}
	return all, voters
}

func (t *count) add(s count) {
	t.from += s.from
	t.size += s.size
	t.target += s.target
	t.existing += s.existing
	t.ready += s.ready
	t.starting = t.starting || s.starting
}

// grow returns the set to add to and by how many, which is 0 if none may grow now. Quorum members
// come first, since a last one cannot go before its successor is there.
func (c census) grow() (set, by int) {
	all, voters := c.totals()
	room := mayAdd(all.existing, all.target, c.surge)
	for _, quorum := range []bool{true, false} {
		for i, s := range c.sets {
			switch {
			case s.quorum != quorum || s.size >= s.target || s.lagging:
			case !quorum || voters.from == 0: // The first members of a quorum may need each other to get ready.
				return i, min(room, s.target-s.size)
			case !voters.starting && !c.voterLeaving:
				return i, min(room, 1)
			}
		}
	}
	return 0, 0
}

// shrink returns the set whose highest member goes next, or -1 if none is too large, and any refusal.
// It takes from the quorum sets or from the others, whichever are further above their target, so that
// adding a master does not cost a data node.
func (c census) shrink() (set int, why refusal) {
	all, voters := c.totals()
	extraVoters := voters.size - voters.target
	extraOthers := all.size - all.target - extraVoters
	votersFirst := voters.size > 1 && extraVoters >= extraOthers
	for _, quorum := range []bool{votersFirst, !votersFirst} {
		set = -1
		for i, s := range c.sets {
			if s.quorum != quorum || s.size <= s.target {
				continue
			}
			refused := c.refuseRemoval(i)
			if refused == allowed {
				return i, allowed
			}
			if set < 0 {
				set, why = i, refused
			}
		}
		if set >= 0 {
			return set, why
		}
	}
	return -1, allowed
}

func (c census) refuseRemoval(set int) refusal {
	all, voters := c.totals()
	s := c.sets[set]
	if s.topReady {
		voters.ready--
	}
	switch {
	case s.quorum && voters.size == 1:
		return lastVoter
	case s.quorum && voters.starting:
		return voterStarting
	case s.quorum && 2*voters.ready <= voters.size-1:
		return noMajority
	case s.topReady && mayRemove(all.ready, all.target, c.unavailable) == 0, all.ready < floor(all.target, c.unavailable):
		return tooFewReady
	}
	return allowed
}

// refuseMove returns why a member may not move. One that is not ready always may, which is how a stranded set recovers.
func (c census) refuseMove(set int, ready bool) refusal {
	all, voters := c.totals()
	switch quorum := c.sets[set].quorum; {
	case !ready:
	case quorum && voters.starting:
		return voterStarting
	case quorum && 2*(voters.ready-1) <= voters.size:
		return noMajority
	case mayRemove(all.ready, all.target, c.unavailable) == 0:
		return tooFewReady
	}
	return allowed
}

// healthy returns the census once every pod has come or gone as its size says.
func (c census) healthy() census {
	c.sets, c.voterLeaving = slices.Clone(c.sets), false
	for i, s := range c.sets {
		c.sets[i] = s.at(s.size)
	}
	return c
}

func (t count) at(size int) count {
	return count{from: t.from, size: size, target: t.target, quorum: t.quorum, existing: size, ready: size, topReady: size > 0}
}

// settled reports whether the set is at its target size, with no pod still coming or going.
func (t count) settled() bool {
	return t.size == t.target && t.existing == t.size && !t.starting && !t.lagging
}

// play takes every step that the budget allows, with pods that always get ready, and reports whether
// that reaches the targets. It calls stepped, if not nil, with the census after each.
func (c census) play(stepped func(after census, set, by int)) bool {
	c = c.healthy()
	for {
		set, by := c.grow()
		if by == 0 {
			var why refusal
			set, why = c.shrink()
			if set < 0 || why != allowed {
				return !slices.ContainsFunc(c.sets, func(s count) bool { return s.size != s.target })
			}
			by = -1
		}
		c.sets[set] = c.sets[set].at(c.sets[set].size + by)
		if stepped != nil {
			stepped(c, set, by)
		}
	}
}

// leastSurge returns the smallest surge, from the census's own upwards, with which it finishes. A
// quorum that is to keep no member never does, and Validate refuses that.
func (c census) leastSurge() int {
	all, _ := c.totals()
	for c.surge >= 0 && c.surge < all.size && !c.play(nil) {
		c.surge++
	}
	return c.surge
}
