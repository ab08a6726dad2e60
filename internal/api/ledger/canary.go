package ledger

import (
	"time"

	"github.com/tidegate/tidegate/internal/api/spec"
)

// Canary is how far a rollout has come through the stages of its spec's canary.
type Canary struct {
	// Passed counts the stages that are over.
	Passed int `json:"passed,omitempty"`
	// Uncounted are those of the tally's done nodes that something else has ended. They fill no stage.
	Uncounted int `json:"uncounted,omitempty"`
	// Watched is until when the soak is known to have been watched.
	Watched time.Time `json:"watched,omitzero"`
	// Failure is the check that has failed during the soak, until a person answers. It is only ever replaced whole.
	Failure *CheckFailure `json:"failure,omitempty"`
}

// CheckFailure is a check that did not pass at some moment.
type CheckFailure struct {
	Objects []string  `json:"objects,omitempty"`
	Words   string    `json:"words"`
	At      time.Time `json:"at"`
}

// CanaryStage returns the stage that the rollout is in, if it is in one.
func (r *Rollout) CanaryStage() (stage spec.Stage, found bool) {
	if r.Canary.Passed >= len(r.Spec.Canary) {
		return spec.Stage{}, false
	}
	return r.Spec.Canary[r.Canary.Passed], true
}

// RestartSoak forgets the time that the stage has soaked, and why that stopped.
func (r *Rollout) RestartSoak() {
	r.SoakBegan, r.Canary.Watched, r.Canary.Failure = time.Time{}, time.Time{}, nil
}

// PassStage ends the rollout's stage, and lets the old nodes that it has kept go.
func (r *Rollout) PassStage() {
	r.Canary.Passed++
	r.RestartSoak()
	for _, h := range r.Holds {
		h.StopKeeping()
	}
}

// Rejudge answers a resume: an alarm ends, and a soak that a check has stopped begins again. After an abort both stay,
// since they are what marks the image as bad.
func (r *Rollout) Rejudge(now time.Time) {
	if !r.Working() {
		return
	}
	if r.Health.Alarm != nil {
		r.Health.Alarm, r.Health.Lapses, r.Health.Resumed = nil, nil, now
	}
	if r.Canary.Failure != nil {
		r.RestartSoak()
	}
}

// Keeping says whether a hold's node stays, once it is drained, as the way back from a canary's stage.
type Keeping string

// The states of keeping, in order. Most holds have none.
const (
	// ToBeKept is for as long as the node is being drained.
	ToBeKept Keeping = "ToBeKept"
	Kept     Keeping = "Kept"
	// NoLongerKept means that the node may be terminated.
	NoLongerKept Keeping = "NoLongerKept"
)

// PlanKeeping says that a new hold's node is to be kept.
func (h *Hold) PlanKeeping() {
	if h.State == Reserved && h.Route.ReplacesFirst() {
		h.Keeping = ToBeKept
	}
}

// Keep records that the node is empty, and that its pods are back in service elsewhere.
func (h *Hold) Keep() {
	if h.Keeping == ToBeKept && h.Draining() {
		h.Keeping = Kept
	}
}

// StopKeeping lets a kept node be terminated.
func (h *Hold) StopKeeping() {
	if h.Keeping == Kept {
		h.Keeping = NoLongerKept
	}
}

// Superseded reports whether the hold's node has been kept, so that its replacement serves in its place. From then on
// it counts as surge and not as disrupted.
func (h *Hold) Superseded() bool {
	return h.Revoked == "" && (h.Keeping == Kept || h.Keeping == NoLongerKept)
}

// Resting reports whether the hold does nothing until its stage has passed.
func (h *Hold) Resting() bool { return h.Keeping == Kept && h.Draining() }

// HoldsAtWork counts the holds that are not Resting.
func (r *Rollout) HoldsAtWork() int {
	n := 0
	for _, h := range r.Holds {
		if !h.Resting() {
			n++
		}
	}
	return n
}

// lostBeforeReplaced reports whether a done hold's machine was ended by something else, before its drain or in place of it.
func (h *Hold) lostBeforeReplaced() bool {
	return h.Revoked == Done || h.State == Committed && !h.HasSlot()
}
