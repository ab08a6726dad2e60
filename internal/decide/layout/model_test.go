package layout_test

import (
	"flag"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tidegate/tidegate/internal/decide/layout"
)

// The command line is parsed later, and overrides these.
func init() {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "1000")
	_ = flag.Set("rapid.nofailfile", "true")
}

func drawLayout(t *rapid.T, longest int) layout.Layout {
	zones := []string{"a", "b", "c", "d"}[:rapid.IntRange(1, 4).Draw(t, "zones")]
	open := len(zones)
	if open > 1 && rapid.IntRange(0, 4).Draw(t, "closed") == 4 {
		open--
	}
	l := layout.Layout{
		First: rapid.IntRange(0, 2).Draw(t, "first"), Zones: zones[:open], Closed: zones[open:], Ordered: rapid.Bool().Draw(t, "ordered"),
		MaxSkew: rapid.IntRange(1, 3).Draw(t, "maxSkew"), MinDomains: rapid.IntRange(0, 3).Draw(t, "minDomains"),
	}
	size := longest - rapid.IntRange(0, longest).Draw(t, "short")
	for _, zone := range rapid.SliceOfN(rapid.SampledFrom(slices.Concat(zones, []string{""})), size, size).Draw(t, "members") {
		l.Members = append(l.Members, layout.Member{Zone: zone, Tied: zone != ""})
	}
	return l
}

// restart plays the scheduler, one pod at a time, and returns how many never start.
func restart(l layout.Layout, waiting []string) int {
	waiting = slices.Clone(waiting)
	domains, running := slices.Concat(l.Zones, l.Closed), map[string]int{}
	fits := func(zone string) bool {
		least := running[zone]
		for _, other := range domains {
			least = min(least, running[other])
		}
		if len(domains) < l.MinDomains {
			least = 0
		}
		return running[zone]+1-least <= l.MaxSkew
	}
	for {
		i := slices.IndexFunc(waiting, fits)
		if i < 0 || l.Ordered && i > 0 {
			return len(waiting)
		}
		running[waiting[i]]++
		waiting = slices.Delete(waiting, i, i+1)
	}
}

// each tries every way to give the members zones with at most that many moves.
func each(l layout.Layout, size, moves int, zones []string, try func([]string)) {
	if len(zones) == size {
		try(zones)
		return
	}
	tie := ""
	if len(zones) < len(l.Members) {
		tie = l.Members[len(zones)].Zone
	}
	if tie != "" {
		each(l, size, moves, append(zones, tie), try)
		moves--
	}
	for _, zone := range l.Zones {
		if zone != tie && moves >= 0 {
			each(l, size, moves, append(zones, zone), try)
		}
	}
}

func leastPending(l layout.Layout, size, moves int) int {
	least := size
	each(l, size, moves, nil, func(zones []string) { least = min(least, restart(l, zones)) })
	return least
}

func TestPendingIsWhatARestartLeaves(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := drawLayout(t, 7)
		size := 7 - rapid.IntRange(0, 7).Draw(t, "less")
		require.Equal(t, leastPending(l, size, 0), l.Check(size).Pending)
	})
}

func TestMovesMendTheSetAndNoFewerWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := drawLayout(t, 7)
		size := len(l.Members)
		skew := l.Check(size)
		if skew.Pending == 0 {
			require.Empty(t, skew.Moves)
			return
		}
		if len(skew.Moves) == 0 {
			require.Positive(t, leastPending(l, size, size), "some moves would mend it")
			return
		}
		require.Positive(t, leastPending(l, size, len(skew.Moves)-1), "fewer moves would do")
		for _, move := range skew.Moves {
			member := &l.Members[move.Ordinal-l.First]
			require.Equal(t, member.Zone, move.From)
			require.Contains(t, l.Zones, move.To)
			member.Zone = move.To
		}
		require.Zero(t, leastPending(l, size, 0))
	})
}

func TestSafeSizeIsTheNearest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := drawLayout(t, 12)
		size := 12 - rapid.IntRange(0, 11).Draw(t, "less")
		want := 0
		for other := 1; other < 60 && l.Pending(size) > 0; other++ {
			if l.Pending(other) == 0 && (want == 0 || other < size || other-size <= max(want-size, size-want)) {
				want = other
			}
		}
		require.Equal(t, want, l.Check(size).SafeSize)
	})
}

func TestNewMembersKeepEveryPrefixBalancedWheneverThatCanBe(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := drawLayout(t, 0)
		l.Closed, l.Ordered, l.MaxSkew, l.MinDomains = nil, true, 1, 0
		for range 4 {
			for _, zone := range rapid.Permutation(l.Zones).Draw(t, "round") {
				l.Members = append(l.Members, layout.Member{Zone: zone, Tied: rapid.Bool().Draw(t, "tied")})
			}
		}
		var zones []string
		for i, m := range l.Members {
			if !m.Tied {
				m.Zone = l.ZoneFor(l.First + i)
			}
			zones = append(zones, m.Zone)
		}
		require.Zero(t, restart(l, zones), zones)
	})
}

func TestNewMembersGetTheSameZonesInAnyOrderOfBinding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := drawLayout(t, 12)
		l.Members = append(l.Members, make([]layout.Member, 8)...)
		var newcomers []int
		first := map[int]string{}
		for i, m := range l.Members {
			if !m.Tied {
				newcomers, first[i] = append(newcomers, i), l.ZoneFor(l.First+i)
			}
		}
		for _, i := range rapid.Permutation(newcomers).Draw(t, "order") {
			require.Equal(t, first[i], l.ZoneFor(l.First+i), "member %d", i)
			l.Members[i] = layout.Member{Zone: first[i], Tied: true}
		}
	})
}
