package layout

import "slices"

// free stands for the zone of a member that no volume ties.
const free = -1

// spread is a layout at one size, with zones as indexes.
type spread struct {
	first int
	// zones are all that the spread counts. Members can be put only in zones[:open].
	zones []string
	open  int
	// ties has each member's zone, or free.
	ties    []int
	maxSkew int
	// tooFew means that there are fewer zones than minDomains.
	tooFew bool
}

func (l Layout) spread(size int) spread {
	s := spread{first: l.First, zones: slices.Concat(l.Zones, l.Closed), open: len(l.Zones), maxSkew: l.MaxSkew}
	for i := range l.Members {
		// A zone with a volume and no node counts again as soon as an autoscaler adds one.
		if zone := l.tie(i); zone != "" && !slices.Contains(s.zones, zone) {
			s.zones = append(s.zones, zone)
		}
	}
	for i := range size {
		s.ties = append(s.ties, slices.Index(s.zones, l.tie(i)))
	}
	s.tooFew = len(s.zones) < l.MinDomains
	return s
}

// floor is what the scheduler measures skew from.
func (s spread) floor(counts []int) int {
	if s.tooFew {
		return 0
	}
	return slices.Min(counts)
}

// filled returns the members of each zone once the free ones have gone to the emptiest.
func (s spread) filled() []int {
	counts, untied := make([]int, len(s.zones)), 0
	for _, zone := range s.ties {
		if zone == free {
			untied++
		} else {
			counts[zone]++
		}
	}
	for range untied {
		counts[s.emptiest(counts)]++
	}
	return counts
}

func (s spread) emptiest(counts []int) int { return slices.Index(counts, slices.Min(counts[:s.open])) }

// excess is how many pods stay Pending when all start at once. The order does not matter: the emptiest zone always
// takes its pods, and the others fill up to maxSkew above it.
func (s spread) excess(counts []int) int {
	limit, over := s.floor(counts)+s.maxSkew, 0
	for _, count := range counts {
		over += max(0, count-limit)
	}
	return over
}

// mendParallel moves members from the fullest zone to the emptiest, which lowers the top and raises the floor at once.
// It takes each zone's highest ordinals, so that those below keep their balance.
func (s spread) mendParallel() []Move {
	counts, to := s.filled(), slices.Clone(s.ties)
	for s.excess(counts) > 0 {
		fullest, emptiest := slices.Index(counts, slices.Max(counts)), s.emptiest(counts)
		if counts[fullest]-counts[emptiest] < 2 {
			return nil
		}
		for i, zone := range slices.Backward(to) {
			if zone == fullest {
				to[i] = emptiest
				break
			}
		}
		counts[fullest]--
		counts[emptiest]++
	}
	return s.moves(to)
}

// moves returns the tied members that to puts in another zone.
func (s spread) moves(to []int) []Move {
	var moves []Move
	for i, from := range s.ties {
		if from != free && from != to[i] {
			moves = append(moves, Move{Ordinal: s.first + i, From: s.zones[from], To: s.zones[to[i]]})
		}
	}
	return moves
}
