package layout

import (
	"slices"
	"strconv"
	"strings"
)

// Skew is what a set's hard zone spread would do to it at one size, if all its pods restarted. Members without a zonal
// volume are assumed to go to the best zone, so Pending is a lower bound.
type Skew struct {
	// Counts are the members in each zone. Those that are nowhere yet are left out.
	Counts Counts
	// Pending is how many members would not start. In an ordered set that is the first one that cannot be scheduled
	// and all after it, whose pods are never created.
	Pending int

	// The rest is set only if Pending is above 0.

	// SafeSize is the nearest size at which none would be Pending, the larger of two, or 0 if there is no other.
	SafeSize int
	// Moves are the fewest that leave none Pending, by ordinal. There are none if no moves can, as when the set has
	// fewer zones than its minDomains.
	Moves []Move
}

// Move gives one member a new, empty volume in another zone.
type Move struct {
	Ordinal  int
	From, To string
}

// Count is the number of members in one zone.
type Count struct {
	Zone    string
	Members int
}

// Counts are sorted by zone.
type Counts []Count

// String returns the numbers, as in "3/3/0".
func (c Counts) String() string {
	numbers := make([]string, len(c))
	for i, count := range c {
		numbers[i] = strconv.Itoa(count.Members)
	}
	return strings.Join(numbers, "/")
}

// Check judges the set at a size.
func (l Layout) Check(size int) Skew {
	skew := Skew{Counts: l.counts(size), Pending: l.Pending(size)}
	if skew.Pending == 0 {
		return skew
	}
	if s := l.spread(size); l.Ordered {
		skew.SafeSize, skew.Moves = size-skew.Pending, s.mendOrdered()
	} else {
		skew.SafeSize, skew.Moves = l.nearestSafe(size), s.mendParallel()
	}
	return skew
}

// Pending is Check(size).Pending, at less cost.
func (l Layout) Pending(size int) int {
	// With no zone to go to, the spread is not what keeps the pods from running.
	if l.MaxSkew == 0 || len(l.Zones) == 0 {
		return 0
	}
	s := l.spread(size)
	if l.Ordered {
		started, _ := s.search(false) // None may move.
		return size - started
	}
	return s.excess(s.filled())
}

func (l Layout) nearestSafe(size int) int {
	// By this size, new members have filled each zone to the level of the fullest, even if that one is closed.
	largest := max(size, len(l.Members)*(len(l.Zones)+1))
	for distance := 1; distance < largest; distance++ {
		for _, candidate := range []int{size + distance, size - distance} {
			if candidate > 0 && candidate <= largest && l.Pending(candidate) == 0 {
				return candidate
			}
		}
	}
	return 0
}

func (l Layout) counts(size int) Counts {
	members := map[string]int{}
	zones := slices.Concat(l.Zones, l.Closed)
	for _, m := range l.Members[:min(size, len(l.Members))] {
		if m.Zone != "" {
			members[m.Zone]++
			zones = append(zones, m.Zone)
		}
	}
	slices.Sort(zones)
	var counts Counts
	for _, zone := range slices.Compact(zones) {
		counts = append(counts, Count{zone, members[zone]})
	}
	return counts
}
