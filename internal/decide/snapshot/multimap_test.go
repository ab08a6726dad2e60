package snapshot

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAMultimapIsASetAtEverySize(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, size := range []int{1, fewValues, fewValues + 1, 3 * fewValues} {
		m, want := multimap[string, int]{}, map[int]bool{}
		for i := range 20 * size {
			// It fills, and then drains.
			value, present := random.IntN(size), random.IntN(20*size) >= i
			m.set("key", value, present)
			swap(want, value, true, present)
			require.Equal(t, slices.Sorted(maps.Keys(want)), slices.Sorted(m["key"].all))
			require.Len(t, want, m["key"].len())
		}
		for value := range size {
			m.set("key", value, false)
		}
		require.Empty(t, m)
	}
}
