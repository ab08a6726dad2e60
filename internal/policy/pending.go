package policy

import (
	"errors"
	"time"
)

var errPending = errors.New("the parser is not written yet")

// Parse reads a policy strictly.
func Parse(data []byte) (*Policy, error) { return nil, errPending }

// Active reports whether the budget applies at this time.
func (b Budget) Active(now time.Time) bool { panic(errPending) }

// NextChange returns when Active next changes.
func (b Budget) NextChange(now time.Time) (time.Time, bool) { panic(errPending) }
