package layout

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// widest bounds the search. It is exact while (maxSkew+1)^zones is no more than this, which covers a maxSkew of 15 in
// three zones and of 3 in six. Past that it keeps the starts with the fewest moves and the most even zones.
const widest = 4096

// start is one way to start an ordered set's members up to some ordinal.
type start struct {
	// above is how far each zone is above the floor, which is all that later members depend on.
	above []int
	moves int
	// zone is where the latest member went.
	zone   int
	before *start
}

func (s spread) mendOrdered() []Move {
	count, best := s.search(true)
	if count < len(s.ties) {
		return nil
	}
	to := make([]int, count)
	for i := range slices.Backward(to) {
		to[i], best = best.zone, best.before
	}
	return s.moves(to)
}

// search starts members in order for as long as any choice of zones lets it. It returns how many started, and the way
// with the fewest moves.
func (s spread) search(mayMove bool) (int, *start) {
	starts := []*start{{above: make([]int, len(s.zones))}}
	for i, tie := range s.ties {
		next := s.extend(starts, tie, mayMove)
		if len(next) == 0 {
			return i, starts[0]
		}
		starts = next
	}
	return len(s.ties), starts[0]
}

// extend returns the ways to start one more member, best first.
func (s spread) extend(starts []*start, tie int, mayMove bool) []*start {
	var next []*start
	for _, before := range starts {
		for zone, above := range before.above {
			allowed := zone == tie || zone < s.open && (tie == free || mayMove)
			if allowed && above < s.maxSkew {
				next = append(next, s.place(before, tie, zone))
			}
		}
	}
	slices.SortStableFunc(next, func(a, b *start) int {
		return cmp.Or(cmp.Compare(a.moves, b.moves), cmp.Compare(slices.Max(a.above), slices.Max(b.above)))
	})
	seen := map[string]bool{}
	next = slices.DeleteFunc(next, func(candidate *start) bool {
		var key []byte
		for _, above := range candidate.above {
			key = binary.AppendVarint(key, int64(above))
		}
		repeated := seen[string(key)]
		seen[string(key)] = true
		return repeated
	})
	return next[:min(len(next), widest)]
}

func (s spread) place(before *start, tie, zone int) *start {
	after := &start{above: slices.Clone(before.above), moves: before.moves, zone: zone, before: before}
	if tie != free && tie != zone {
		after.moves++
	}
	after.above[zone]++
	floor := s.floor(after.above)
	for i := range after.above {
		after.above[i] -= floor
	}
	return after
}
