package ledger

import (
	"time"

	"github.com/tidegate/tidegate/internal/api/spec"
)

// Canary is how far a rollout has come through the stages of its spec's canary.
type Canary struct {
	// Passed counts the stages that are over.
	Passed int `json:"passed,omitempty"`
	// Uncounted is how many of Tally.Done were terminated by something else. They do not count towards a stage.
	Uncounted int `json:"uncounted,omitempty"`
	// Watched is when a worker last noted that it was watching the soak. The soak is over once this reaches its end.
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

// Soaking reports whether the stage's soak has begun, and has been neither completed nor stopped.
func (r *Rollout) Soaking() bool {
	stage, found := r.CanaryStage()
	if !found || r.SoakBegan.IsZero() || r.Canary.Failure != nil || r.Paused != nil {
		return false
	}
	return r.Canary.Watched.Before(r.SoakBegan.Add(stage.Soak.Std()))
}

// RestartSoak forgets the time that the stage has soaked. A check that has failed in it still waits for a person.
func (r *Rollout) RestartSoak() {
	r.SoakBegan, r.Canary.Watched = time.Time{}, time.Time{}
}

// PassStage ends the rollout's stage, and lets the old nodes that it has kept go.
func (r *Rollout) PassStage() {
	r.Canary.Passed++
	r.Canary.Failure = nil
	r.RestartSoak()
	for _, h := range r.Holds {
		h.StopKeeping()
	}
}

// Rejudge applies a resume: it ends the alarm, and restarts a soak in which a check has failed. After an abort it does
// nothing, since the alarm and the failed check are what marks the image as bad.
func (r *Rollout) Rejudge(now time.Time) {
	if !r.Working() {
		return
	}
	if r.Health.Alarm != nil {
		r.Health.Alarm, r.Health.Lapses, r.Health.Resumed = nil, nil, now
	}
	if r.Canary.Failure != nil {
		r.Canary.Failure = nil
		r.RestartSoak()
	}
}

// lostBeforeReplaced reports whether a done hold's machine was ended by something else, before its drain or in place of it.
func (h *Hold) lostBeforeReplaced() bool {
	return h.Revoked == Done || h.State == Committed && !h.HasSlot()
}
