package ledger_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
)

func TestAReplacementsClockCountsOnlyTheTimeThatItsRolloutMoves(t *testing.T) {
	minute := func(n int) time.Time { return time.Date(2026, 1, 5, 9, n, 0, 0, time.UTC) }
	h := &ledger.Hold{Order: &pool.Order{Placed: minute(0)}}
	h.StopClock(minute(1))
	assert.Equal(t, time.Minute, h.Waited(minute(5)), "an order that has not been filled")

	h.Replacement.ID, h.ReplacementSince = "i-1", minute(6)
	h.StartClock(minute(10))
	assert.Equal(t, 2*time.Minute, h.Waited(minute(12)), "a replacement that came during the pause")

	h.StopClock(minute(12))
	h.StopClock(minute(20))
	data, err := json.Marshal(h)
	require.NoError(t, err)
	var afterRestart ledger.Hold
	require.NoError(t, json.Unmarshal(data, &afterRestart))
	afterRestart.StartClock(minute(30))
	assert.Equal(t, 5*time.Minute, afterRestart.Waited(minute(33)), "the time from before a second pause still counts")

	afterRestart.Replacement.ID, afterRestart.ReplacementSince = "i-2", minute(40)
	assert.Equal(t, time.Minute, afterRestart.Waited(minute(41)), "the next refill")
}
