package spec

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/tidegate/tidegate/internal/api/input"
)

// Amount is a count, such as 2, or a percentage, such as 10%. The zero Amount is one that was not
// given, which is not the same as Count(0).
type Amount struct {
	value          int
	percent, given bool
}

// Count returns the Amount n.
func Count(n int) Amount { return Amount{value: n, given: true} }

// Percent returns the Amount n%.
func Percent(n int) Amount { return Amount{value: n, percent: true, given: true} }

// Of returns a count as it is, and a percentage as that share of size, rounded up.
func (a Amount) Of(size int) int {
	if a.percent {
		return (a.value*size + 99) / 100
	}
	return a.value
}

// IsZero reports whether the amount was not given.
func (a Amount) IsZero() bool { return !a.given }

// Unlimited reports whether the amount is negative, which in a StatefulSet budget means no limit.
func (a Amount) Unlimited() bool { return a.value < 0 }

// String returns the amount as people write it.
func (a Amount) String() string {
	if a.percent {
		return strconv.Itoa(a.value) + "%"
	}
	return strconv.Itoa(a.value)
}

// MarshalJSON writes a count as a number and a percentage as a string.
func (a Amount) MarshalJSON() ([]byte, error) {
	switch {
	case !a.given:
		return []byte("null"), nil
	case a.percent:
		return json.Marshal(a.String())
	}
	return json.Marshal(a.value)
}

// UnmarshalJSON reads what MarshalJSON writes.
func (a *Amount) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	return a.UnmarshalText([]byte(strings.Trim(string(data), `"`)))
}

// UnmarshalText reads a count, or a percentage from 0% to 100%.
func (a *Amount) UnmarshalText(data []byte) error {
	number, percent := strings.CutSuffix(strings.TrimSpace(string(data)), "%")
	value, err := input.Int(number)
	switch {
	case err != nil:
		return fmt.Errorf("expected a whole number or percentage, such as 2 or 10%%, not %s", input.Quote(string(data)))
	case percent && (value < 0 || value > 100):
		return fmt.Errorf("%d%% is not between 0%% and 100%%", value)
	}
	*a = Amount{value: value, percent: percent, given: true}
	return nil
}
