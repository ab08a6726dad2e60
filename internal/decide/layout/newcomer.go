package layout

import "slices"

// largestSet bounds the work that one pod's name can ask for.
const largestSet = 10_000

// ZoneFor returns the zone for a member that is about to get a new volume, or "" if there is no zone or the ordinal is
// not the set's. If the tied members allow every prefix of ordinals to be balanced, its answers make that so. Otherwise
// they level the zones as early as can be.
//
// It depends on the ordinal and the tied members alone, and no answer changes when other members become tied to the
// zones that it gave them. So workers that admit a set's pods at once agree, however far each one's cache trails.
func (l Layout) ZoneFor(ordinal int) string {
	index := ordinal - l.First
	if len(l.Zones) == 0 || index < 0 || index >= largestSet {
		return ""
	}
	// Members in zones that are not on offer take no part.
	var row row
	own := 0
	for i := range max(index+1, len(l.Members)) {
		zone := slices.Index(l.Zones, l.tie(i))
		if i == index {
			own, zone = len(row), free
		} else if zone == free && l.tie(i) != "" {
			continue
		}
		row = append(row, zone)
	}
	for start := 0; row[own] == free; {
		end, room := row.stretch(start, len(l.Zones))
		row.fill(start, end, room)
		start = end
	}
	return l.Zones[row[own]]
}

// row is each member's zone, or free. It is read in rounds of one member for each zone.
type row []int

// stretch finds the fewest rounds from start that can end with all zones level, and returns how many free members each
// zone then takes. It adds free members to the row if it needs more.
func (r *row) stretch(start, zones int) (end int, room []int) {
	tied, rounds := make([]int, zones), 0
	for end = start; rounds == 0 || slices.Max(tied) > rounds; rounds++ {
		for range zones {
			if end == len(*r) {
				*r = append(*r, free)
			}
			if zone := (*r)[end]; zone != free {
				tied[zone]++
			}
			end++
		}
	}
	for _, count := range tied {
		room = append(room, rounds-count)
	}
	return end, room
}

// fill gives each round's free members the emptiest zones that have room. It first settles how many of them each zone
// gets and only then their order, so that neither depends on which of the round's members are tied yet.
func (r row) fill(start, end int, room []int) {
	counts := make([]int, len(room))
	for round := range slices.Chunk(r[start:end], len(room)) {
		after, share, untied := slices.Clone(counts), make([]int, len(room)), 0
		for _, zone := range round {
			if zone == free {
				untied++
			} else {
				after[zone]++
			}
		}
		for range untied {
			zone := take(room, after)
			after[zone]++
			share[zone]++
		}
		for i := range round {
			if round[i] == free {
				round[i] = take(share, counts)
			}
			counts[round[i]]++
		}
	}
}

// take uses up one place in the emptiest zone that has one.
func take(places, counts []int) int {
	pick := free
	for zone := range places {
		if places[zone] > 0 && (pick == free || counts[zone] < counts[pick]) {
			pick = zone
		}
	}
	places[pick]--
	return pick
}
