package statefulsets

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSurgeIsMeasuredFromTheTarget(t *testing.T) {
	for _, c := range []struct{ existing, target, surge, want int }{
		{5, 5, 0, 0}, {5, 5, 2, 2}, {3, 5, 2, 4}, {10, 5, 6, 1}, {5, 3, 3, 1}, {150, 100, 20, 0},
	} {
		assert.Equal(t, c.want, mayAdd(c.existing, c.target, c.surge), "%+v", c)
	}
	assert.Greater(t, mayAdd(150, 100, -1), maxSize)
}

func TestAvailabilityIsMeasuredFromTheTarget(t *testing.T) {
	for _, c := range []struct{ ready, target, unavailable, want int }{
		{10, 3, 2, 9}, {3, 5, 1, 0}, {3, 5, -1, 3}, {2, 0, 1, 2},
	} {
		assert.Equal(t, c.want, mayRemove(c.ready, c.target, c.unavailable), "%+v", c)
	}
}

func plain(from, target int) count { return count{from: from, target: target}.at(from) }

func voting(from, target int) count { return count{from: from, target: target, quorum: true}.at(from) }

func TestAQuorumKeepsItsMajorityAndItsLastMember(t *testing.T) {
	for _, c := range []struct {
		size, ready        int
		topReady, starting bool
		want               refusal
	}{
		{3, 3, true, false, allowed},
		{2, 2, true, false, allowed},
		{1, 1, true, false, lastVoter},
		{3, 2, true, false, noMajority},
		{3, 2, false, false, allowed},
		{5, 4, true, false, allowed},
		{5, 3, true, false, noMajority},
		{5, 2, false, false, noMajority},
		{5, 4, true, true, voterStarting},
	} {
		set := voting(c.size, 0)
		set.ready, set.topReady, set.starting = c.ready, c.topReady, c.starting
		assert.Equal(t, c.want, census{sets: []count{set}, unavailable: -1}.refuseRemoval(0), "%+v", c)
	}
}

func TestAMoveTakesAReadyMemberOutOfTheBudget(t *testing.T) {
	assert.Equal(t, allowed, census{sets: []count{plain(6, 6)}, unavailable: 1}.refuseMove(0, true))
	assert.Equal(t, tooFewReady, census{sets: []count{plain(6, 6)}}.refuseMove(0, true))
	assert.Equal(t, allowed, census{sets: []count{plain(6, 6)}}.refuseMove(0, false))
	assert.Equal(t, allowed, census{sets: []count{plain(9, 6)}}.refuseMove(0, true))
	assert.Equal(t, allowed, census{sets: []count{voting(3, 3)}, unavailable: 1}.refuseMove(0, true))
	assert.Equal(t, noMajority, census{sets: []count{voting(2, 2)}, unavailable: 1}.refuseMove(0, true))
}

func TestTheOrderOfSteps(t *testing.T) {
	for name, c := range map[string]struct {
		census
		want  string
		least int
	}{
		"a rename adds as soon as it may":     {census{sets: []count{voting(1, 1), plain(5, 0), plain(0, 3)}, surge: 1, unavailable: 1}, "-b -b +c -b +c -b +c -b ", 1},
		"no room either way stops half way":   {census{sets: []count{voting(1, 1), plain(5, 0), plain(0, 3)}}, "-b -b ", 1},
		"no surge removes first":              {census{sets: []count{plain(2, 0), plain(0, 2)}, unavailable: 1}, "-a +b -a +b ", 0},
		"no limit adds all at once":           {census{sets: []count{plain(2, 0), plain(0, 3)}, surge: -1}, "+bbb -a -a ", -1},
		"voters come one at a time":           {census{sets: []count{voting(1, 3)}, surge: -1}, "+a +a ", -1},
		"a new quorum comes together":         {census{sets: []count{voting(0, 3)}, surge: -1}, "+aaa ", -1},
		"a last voter needs surge":            {census{sets: []count{voting(1, 0), voting(0, 1)}, unavailable: 1}, "", 1},
		"a new voter costs no data its place": {census{sets: []count{plain(1, 0), plain(0, 1), voting(1, 0), voting(0, 1)}, surge: 1, unavailable: 1}, "+d -c +b -a ", 1},
	} {
		got := ""
		c.play(func(_ census, set, by int) {
			got += map[bool]string{true: "+", false: "-"}[by > 0] + string(slices.Repeat([]byte{byte('a' + set)}, max(by, 1))) + " "
		})
		assert.Equal(t, c.want, got, name)
		assert.Equal(t, c.least, c.leastSurge(), name)
	}
}

func randomCensus(random *rand.Rand) census {
	for {
		c := census{surge: random.IntN(4) - 1, unavailable: random.IntN(4) - 1}
		for range 1 + random.IntN(4) {
			c.sets = append(c.sets, count{target: random.IntN(4), quorum: random.IntN(3) == 0}.at(random.IntN(4)))
			c.sets[len(c.sets)-1].from = c.sets[len(c.sets)-1].size
		}
		if _, voters := c.totals(); voters.size == 0 || voters.target > 0 {
			return c
		}
	}
}

// canFinish tries every order of single steps that the rules allow.
func canFinish(c census, seen map[string]bool) bool {
	if seen[fmt.Sprint(c.sets)] {
		return false
	}
	seen[fmt.Sprint(c.sets)] = true
	all, voters := c.totals()
	finished := true
	for i, s := range c.sets {
		next := census{sets: slices.Clone(c.sets), surge: c.surge, unavailable: c.unavailable}
		switch finished = finished && s.size == s.target; {
		case s.size < s.target && (c.surge < 0 || all.size < all.target+c.surge):
			next.sets[i] = s.at(s.size + 1)
		case s.size > s.target && (c.unavailable < 0 || all.size > all.target-c.unavailable) && (!s.quorum || voters.size > 1):
			next.sets[i] = s.at(s.size - 1)
		}
		if canFinish(next, seen) {
			return true
		}
	}
	return finished
}

func TestNoOrderOfStepsFinishesWithLessSurge(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		c := randomCensus(random)
		require.Equal(t, canFinish(c, map[string]bool{}), c.play(nil), "%+v", c)
		c.surge = c.leastSurge()
		require.True(t, c.play(nil), "%+v", c)
	}
}
