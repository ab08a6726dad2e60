package spec_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/spec"
)

func TestPercentagesRoundUp(t *testing.T) {
	for _, c := range []struct{ percent, size, want int }{{30, 10, 3}, {5, 10, 1}, {10, 11, 2}, {10, 0, 0}, {0, 9, 0}, {7, 100, 7}} {
		assert.Equal(t, c.want, spec.Percent(c.percent).Of(c.size), "%+v", c)
	}
	assert.Equal(t, 10, spec.Count(10).Of(3))
}

func TestDurationsAreReadAsTypedAndWrittenShort(t *testing.T) {
	for typed, want := range map[string]string{
		"0": "0s", "90s": "1m30s", "24h": "1d", "1D": "1d", "1.5d": "1d12h", "1d12h": "1d12h", "1H30M": "1h30m",
		"1h 30m": "1h30m", "1 d 2 h": "1d2h", "10 m": "10m", "1m0.5s": "1m500ms", "3650d": "3650d",
	} {
		var d spec.Duration
		require.NoError(t, d.UnmarshalText([]byte(typed)), typed)
		assert.Equal(t, want, d.String())
	}
}

func TestADoubtfulDurationIsRefused(t *testing.T) {
	for typed, want := range map[string]string{
		"300": "with a unit", "": "with a unit", "1 5m": "with a unit", "1d12": "with a unit", "1d-1h": "with a unit",
		"1M": "minutes or months", "-5m": "negative", "3651d": "limit", "200000d": "limit", "3650d1ns": "limit",
	} {
		assert.ErrorContains(t, new(spec.Duration).UnmarshalText([]byte(typed)), want, typed)
	}
}
