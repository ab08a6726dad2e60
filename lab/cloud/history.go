package cloud

import (
	"slices"
	"time"
)

// history holds the values of an object that a lagging reader may still see, oldest first.
type history[T any] []revision[T]

type revision[T any] struct {
	at    time.Time
	value T
}

// add records a value and forgets those that were already superseded at horizon.
func (h *history[T]) add(value T, at, horizon time.Time) {
	*h = append(*h, revision[T]{at, value})
	for len(*h) > 1 && !(*h)[1].at.After(horizon) {
		*h = (*h)[1:]
		(*h)[0].at = time.Time{} // A longer lag must not make an old object vanish.
	}
}

// at returns the value at a moment, and false if the object did not exist yet.
func (h history[T]) at(moment time.Time) (value T, ok bool) {
	for _, r := range slices.Backward(h) {
		if !r.at.After(moment) {
			return r.value, true
		}
	}
	return value, false
}
