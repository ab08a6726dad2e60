package spec

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/tidegate/tidegate/internal/api/input"
)

const (
	day = 24 * time.Hour
	// longest keeps sums of durations far from overflow.
	longest = 3650 * day
)

// Duration is a length of time that is written as text, such as 90s, 1h30m or 7d. A day is 24 hours.
type Duration time.Duration

// Std returns d as the standard library's type.
func (d Duration) Std() time.Duration { return time.Duration(d) }

// String returns d without its empty units, as in 5m or 1d12h.
func (d Duration) String() string {
	if d <= 0 {
		return d.Std().String()
	}
	out, rest := "", d.Std()
	for i, unit := range []time.Duration{day, time.Hour, time.Minute} {
		if rest >= unit {
			out += fmt.Sprintf("%d%c", int64(rest/unit), "dhm"[i])
			rest %= unit
		}
	}
	if rest > 0 {
		out += rest.String()
	}
	return out
}

// MarshalText writes what String returns.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

var (
	leadingDays = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?)d(.*)$`)
	// These match the spaces in "1 h 30 m", but not the one in "1 5m".
	beforeUnit = regexp.MustCompile(`([0-9]) +(\pL)`)
	afterUnit  = regexp.MustCompile(`(\pL) +([0-9])`)
)

// UnmarshalText reads Go's durations, with days in front if need be. It refuses a negative one.
func (d *Duration) UnmarshalText(data []byte) error {
	typed := strings.TrimSpace(string(data))
	// Units are read in either case, except for a lone M.
	if strings.Trim(typed, "0123456789. ") == "M" {
		return fmt.Errorf("%s could be minutes or months; write m for minutes or d for days", input.Quote(typed))
	}
	compact := beforeUnit.ReplaceAllString(typed, "$1$2")
	compact = afterUnit.ReplaceAllString(compact, "$1$2")
	days, rest := "0", strings.ToLower(compact)
	if match := leadingDays.FindStringSubmatch(rest); match != nil {
		days, rest = match[1], "0s"+match[2]
	}
	// The standard library knows no days, so they are read as hours and multiplied below.
	hourPerDay, daysErr := time.ParseDuration(days + "h")
	within, err := time.ParseDuration(rest)
	switch {
	case daysErr != nil || err != nil:
		return fmt.Errorf("expected a duration with a unit, such as 90s, 5m, 1h30m or 7d, not %s", input.Quote(typed))
	case within < 0:
		return fmt.Errorf("%s is negative", input.Quote(typed))
	case hourPerDay > (longest-within)/24 || within > longest:
		return fmt.Errorf("%s is longer than the limit of %s", input.Quote(typed), Duration(longest))
	}
	*d = Duration(24*hourPerDay + within)
	return nil
}
