package policy_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/policy"
)

func window(t *testing.T, schedule, duration, zone string) policy.Budget {
	t.Helper()
	return parse(t, budgetWith(fmt.Sprintf("schedule: %q, duration: %s, timeZone: %s", schedule, duration, zone))).Budgets[0]
}

func at(t *testing.T, moment string) time.Time {
	t.Helper()
	parsed, err := time.Parse("2006-01-02 15:04Z07", moment)
	require.NoError(t, err)
	return parsed
}

func TestWindowsFollowTheLocalClock(t *testing.T) {
	// Berlin's clocks go from 02:00 to 03:00 on 29 March 2026, and from 03:00 to 02:00 on 25 October.
	for name, c := range map[string]struct{ schedule, duration, zone, opens, closes string }{
		"plain":             {"30 6 * * SUN", "6h", "utc", "2026-01-04 06:30Z", "2026-01-04 12:30Z"},
		"after a change":    {"30 6 * * SUN", "6h", "Europe/Berlin", "2026-03-29 06:30+02", "2026-03-29 12:30+02"},
		"short night":       {"0 0 * * sun", "6h", "Europe/Berlin", "2026-03-29 00:00+01", "2026-03-29 06:00+02"},
		"long night":        {"0 0 * * sun", "6h", "Europe/Berlin", "2026-10-25 00:00+02", "2026-10-25 06:00+01"},
		"skipped start":     {"30 2 * * sun", "6h", "Europe/Berlin", "2026-03-29 03:00+02", "2026-03-29 08:30+02"},
		"overlapping":       {"0 9-11 * * mon", "2h", "UTC", "2026-01-05 09:00Z", "2026-01-05 13:00Z"},
		"touching for days": {"* * * 1-11 *", "1m", "UTC", "2026-01-01 00:00Z", "2026-12-01 00:00Z"},
		"leap day":          {"0 0 29 2 *", "1d", "UTC", "2028-02-29 00:00Z", "2028-03-01 00:00Z"},
		"leap year's end":   {"0 12 31 12 *", "1d", "Europe/Berlin", "2040-12-31 12:00+01", "2041-01-01 12:00+01"},
	} {
		t.Run(name, func(t *testing.T) {
			budget, opens, closes := window(t, c.schedule, c.duration, c.zone), at(t, c.opens), at(t, c.closes)
			assert.False(t, budget.Active(opens.Add(-time.Nanosecond)))
			assert.True(t, budget.Active(opens))
			assert.True(t, budget.Active(closes.Add(-time.Nanosecond)))
			assert.False(t, budget.Active(closes))

			next, _ := budget.NextChange(opens.Add(-48 * time.Hour))
			assert.WithinDuration(t, opens, next, 0)
			next, _ = budget.NextChange(opens)
			assert.WithinDuration(t, closes, next, 0)
		})
	}
}

func TestABudgetThatNeverLetsUpHasNoNextChange(t *testing.T) {
	now := at(t, "2026-01-05 09:00Z")
	for _, budget := range []policy.Budget{
		parse(t, budgetWith("")).Budgets[0],
		window(t, "* * * * *", "1m", "Europe/Berlin"),
		window(t, "@daily", "1d", "Europe/Berlin"),
		window(t, "*/7 * * * *", "3650d", "UTC"),
	} {
		assert.True(t, budget.Active(now))
		_, changes := budget.NextChange(now)
		assert.False(t, changes, budget.Schedule)
	}
}

func TestNextChangeAgreesWithWatchingTheClock(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range 300 {
		schedule := pick("0", "30", "*/20", "10,15") + " " + pick("*", "2", "0-3", "1,23") + " * * " + pick("*", "sun", "sat,mon")
		budget := window(t, schedule, pick("5m", "20m", "1h", "23h", "2d"), pick("Europe/Berlin", "Australia/Lord_Howe", "America/Santiago"))
		// The eves of those zones' clock changes.
		eve := pick("2026-03-28", "2026-10-24", "2026-04-04", "2026-10-03", "2026-09-05")
		now := at(t, eve+" 12:00Z").Add(time.Duration(random.IntN(200)) * 5 * time.Minute)

		want, limit := now, now.Add(72*time.Hour)
		for want.Before(limit) && budget.Active(want) == budget.Active(now) {
			want = want.Add(5 * time.Minute)
		}
		got, ok := budget.NextChange(now)
		if !ok || got.After(limit) {
			got = limit
		}
		require.WithinDuration(t, want, got, 0, "%q for %s in %s from %s", schedule, budget.Duration, budget.TimeZone, now)
	}
}
