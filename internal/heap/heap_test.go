package heap

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPercent(t *testing.T) {
	for mebibytes, want := range map[uint64]int{0: 100, 200: 100, 400: 50, 800: 25, 8000: 25} {
		assert.Equal(t, want, percent(mebibytes<<20), "%d MiB", mebibytes)
	}
}

func collect() uint64 {
	runtime.GC()
	pace := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(pace)
	return pace[0].Value.Uint64()
}

func TestRestrainFollowsTheHeapUnlessTheUserHasChosen(t *testing.T) {
	large, before := make([]byte, 4*slack), collect() // Its pages are never touched.
	for _, env := range [][2]string{{"100", ""}, {"", "2GiB"}} {
		t.Setenv("GOGC", env[0])
		t.Setenv("GOMEMLIMIT", env[1])
		Restrain()
		require.Equal(t, before, collect(), "%q", env)
	}

	t.Setenv("GOMEMLIMIT", "")
	Restrain()
	assert.EqualValues(t, minPercent, collect())
	runtime.KeepAlive(large)
	assert.Eventually(t, func() bool { return collect() == maxPercent }, time.Minute, time.Millisecond)
}
