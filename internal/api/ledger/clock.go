package ledger

import "time"

// Clock measures how long a replacement has had to become usable. It stands still while the rollout does.
type Clock struct {
	// Stopped is when it stopped, and zero while it runs.
	Stopped time.Time `json:"stopped,omitzero"`
	// Origin is the start of the count, moved later by the time that it has stood still.
	Origin time.Time `json:"origin,omitzero"`
}

// origin returns when the count began. A new order or a new replacement begins it afresh.
func (h *Hold) origin() time.Time {
	began := h.ReplacementSince
	if h.Replacement.ID == "" && h.Order != nil {
		began = h.Order.Placed
	}
	if h.Clock.Origin.After(began) {
		return h.Clock.Origin
	}
	return began
}

// Timed reports whether the hold waits for a replacement that has a deadline.
func (h *Hold) Timed() bool {
	ordered := h.Replacement.ID != "" || h.Order != nil
	return ordered && h.Revoked == "" && (!h.HasSlot() || h.ClosedForJobs() || h.Route.AwaitsRefill())
}

// Waited returns the time on the clock of a Timed hold.
func (h *Hold) Waited(now time.Time) time.Duration {
	if !h.Clock.Stopped.IsZero() {
		now = h.Clock.Stopped
	}
	return max(0, now.Sub(h.origin()))
}

// StopClock keeps the time from now on from counting against the replacement.
func (h *Hold) StopClock(now time.Time) {
	if h.Timed() && h.Clock.Stopped.IsZero() {
		h.Clock.Stopped = now
	}
}

// StartClock goes on counting from where the clock stopped.
func (h *Hold) StartClock(now time.Time) {
	if !h.Clock.Stopped.IsZero() {
		h.Clock = Clock{Origin: now.Add(-h.Waited(now))}
	}
}

// StopClocks stops the clocks of all the rollout's holds, for a halt that their steps may not be running to see.
func (r *Rollout) StopClocks(now time.Time) {
	for _, h := range r.Holds {
		h.StopClock(now)
	}
}

const (
	// CallTimeout bounds a call that changes a pool.
	CallTimeout = 10 * time.Second
	// CallLease adds the time that the call's effect may take to show in the pool, and that two workers' clocks may differ by.
	CallLease = 20 * time.Second
)
