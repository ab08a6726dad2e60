package ledger

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
)

// Key names one run of a rollout. A workflow ID may be used again, and Run tells the uses apart.
type Key struct {
	ID string `json:"id"`
	// Run is the ID of the workflow's first run, which continue-as-new keeps.
	Run string `json:"run"`
}

// Stage is how far a rollout's record has come.
type Stage string

// The stages, in order. Only an Active or Restoring rollout may start anything.
const (
	// Opening is for as long as its targets are being marked.
	Opening Stage = "Opening"
	Active  Stage = "Active"
	// Restoring is an evacuation that has lifted its fence and removes the nodes that it added.
	Restoring Stage = "Restoring"
	Aborting  Stage = "Aborting"
	// Closing is for as long as its marks and guards are being removed.
	Closing Stage = "Closing"
)

// Rollout is the ledger's record of one open rollout.
type Rollout struct {
	Key
	// Home names the Temporal namespace that runs it. A worker of another cannot tell whether it has closed.
	Home string `json:"home,omitempty"`
	// Spec has the budget as last changed. Its list of nodes is left out: Work replaces it.
	Spec   spec.Spec  `json:"spec"`
	Pools  []pool.Ref `json:"pools,omitempty"`
	Opened time.Time  `json:"opened"`
	Stage  Stage      `json:"stage"`
	// Into is set if the replacements come from one pool, which is among Pools, and the others shrink.
	Into Destination `json:"into,omitzero"`
	// Paused is set between a pause and a resume.
	Paused *Note `json:"paused,omitempty"`
	// Commanded is when the workflow took up the last signal that was carried out.
	Commanded time.Time `json:"commanded,omitzero"`

	Holds []*Hold `json:"holds,omitempty"`
	// LastHold is the highest hold ID given out.
	LastHold int `json:"lastHold,omitempty"`
	// Queued is since when it has waited for surge that other rollouts use too.
	Queued time.Time `json:"queued,omitzero"`

	Work  Work  `json:"work,omitzero"`
	Tally Tally `json:"tally"`
	// Left names the first of the nodes that the tally counts as skipped, or will once they are back in service.
	Left []status.Left `json:"left,omitempty"`
	// Strikes counts failed replacements since the last resume; LastFailure describes the latest.
	Strikes     int       `json:"strikes,omitempty"`
	LastFailure string    `json:"lastFailure,omitempty"`
	Declines    []Decline `json:"declines,omitempty"`
	// Fallbacks has, for each pool that has turned out to be Blind, the warning that says why.
	Fallbacks map[pool.Ref]string `json:"fallbacks,omitempty"`

	Health Health `json:"health,omitzero"`
	Canary Canary `json:"canary,omitzero"`
	// SoakBegan is when the soak of the canary's stage began, moved later by any time in which it was not watched.
	SoakBegan time.Time `json:"canaryDone,omitzero"`

	// Unevenness is how uneven the pools' zones were when the rollout last set out to even them.
	Unevenness int `json:"unevenness,omitempty"`

	// Consents are what people have approved, and Forced the pods that they told us to delete.
	Consents []string    `json:"consents,omitempty"`
	Forced   []types.UID `json:"forced,omitempty"`
	// Deficits is how many ready pods each workload has lacked since the start. They are not waited for.
	Deficits map[types.UID]int `json:"deficits,omitempty"`
	// Backlog has the owners whose pods were Pending for lack of room without our doing, and how many of their pods were not.
	// It is only ever replaced whole.
	Backlog map[types.UID]int `json:"backlog,omitempty"`
	// Replicated are the owners that had several pods at the start, and have no size to read. It is never changed.
	Replicated []types.UID `json:"replicated,omitempty"`

	// Guards are the pools' hazards that we have switched off, or are about to.
	Guards []Guard `json:"guards,omitempty"`
	// Lifting is until when a call that lifts one of Guards may be under way. The rollout stays in the ledger until
	// then, which keeps later rollouts from setting a guard that the call would lift.
	Lifting time.Time `json:"lifting,omitzero"`

	Fence Fence `json:"fence,omitzero"`

	Resize Resize `json:"resize,omitzero"`
}

// Tally counts a rollout's finished work.
type Tally struct {
	Total   int `json:"total"`
	Done    int `json:"done,omitempty"`
	Skipped int `json:"skipped,omitempty"`
	Failed  int `json:"failed,omitempty"`
}

// Decline records that a pool would not launch in a zone.
type Decline struct {
	Pool      pool.Ref `json:"pool"`
	Zone      string   `json:"zone"`
	Words     string   `json:"words"`
	AtCeiling bool     `json:"atCeiling,omitempty"`
	Count     int      `json:"count"`
	// Retry is when the zone may be tried again.
	Retry time.Time `json:"retry,omitzero"`
}

// Guard is the undo record of one hazard of one pool.
type Guard struct {
	Pool   pool.Ref `json:"pool"`
	Hazard string   `json:"hazard"`
}

// Fence is the zone that an evacuation closes.
type Fence struct {
	Zone string `json:"zone,omitempty"`
	// Raised is when the zone was closed. It is zero while that awaits approval.
	Raised time.Time `json:"raised,omitzero"`
	// Added are the machines launched in other zones, which a restore removes. If another rollout replaces one, its replacement takes its place.
	Added []Machine `json:"added,omitempty"`
	// Hooked are the emptied nodes whose hooks have yet to hear that the zone is back. The list is only ever replaced whole.
	Hooked []HookedNode `json:"hooked,omitempty"`
	// PoolsUnlisted is set until the cloud has said which pools the cluster has. The fence does not wait for that.
	PoolsUnlisted bool `json:"poolsUnlisted,omitempty"`
}

// Machine names one machine of one pool.
type Machine struct {
	Pool pool.Ref `json:"pool"`
	ID   string   `json:"id,omitempty"`
}

// At reports whether there is a rollout, and it is at this stage.
func (r *Rollout) At(stage Stage) bool { return r != nil && r.Stage == stage }

// Working reports whether the rollout has neither been aborted nor finished.
func (r *Rollout) Working() bool { return r.Stage == Active || r.Stage == Restoring }

// Moving reports whether the rollout is working and no person has paused it.
func (r *Rollout) Moving() bool { return r.Working() && r.Paused == nil }

// HasFence reports whether the rollout has a zone to close, whether or not it is closed now.
func (r *Rollout) HasFence() bool { return r.Fence.Zone != "" }

// Fencing reports whether the rollout keeps a zone closed.
func (r *Rollout) Fencing() bool {
	return !r.Fence.Raised.IsZero() && (r.Stage == Opening || r.Stage == Active)
}

// Approved reports whether a person has given this consent.
func (r *Rollout) Approved(consent string) bool { return slices.Contains(r.Consents, consent) }

// Guard records a hazard that the rollout must switch on again.
func (r *Rollout) Guard(guard Guard) {
	if !slices.Contains(r.Guards, guard) {
		r.Guards = append(r.Guards, guard)
	}
}

// Hold returns the hold with this ID, or nil.
func (r *Rollout) Hold(id int) *Hold {
	return first(r.Holds, func(h *Hold) bool { return h.ID == id })
}

// HoldOn returns the rollout's hold on a node, or nil.
func (r *Rollout) HoldOn(node string) *Hold {
	return first(r.Holds, func(h *Hold) bool { return h.Node == node })
}

// HoldOnMachine returns the rollout's hold on a machine, or nil.
func (r *Rollout) HoldOnMachine(m Machine) *Hold {
	return first(r.Holds, func(h *Hold) bool { return h.Machine == m })
}

// Add numbers a new hold and records it.
func (r *Rollout) Add(h *Hold) {
	r.LastHold++
	h.ID = r.LastHold
	r.Holds = append(r.Holds, h)
}

// Abort revokes every hold. It overrides a pause, because undoing must not wait for a resume.
func (r *Rollout) Abort() {
	if r.Stage == Closing {
		return
	}
	r.revokeAll(Aborting)
}

// Restore lifts an evacuation's fence and revokes what it still had in flight.
func (r *Rollout) Restore() { r.revokeAll(Restoring) }

func (r *Rollout) revokeAll(next Stage) {
	r.Stage, r.Paused = next, nil
	for _, h := range r.Holds {
		h.Revoke(Requeued)
	}
	r.recallHooked()
}

// Resume lifts a pause and lets what failed be tried again at once.
func (r *Rollout) Resume() {
	r.Paused, r.Strikes = nil, 0
	r.Resize.resume()
	for _, h := range r.Holds {
		h.retryHooks()
	}
	for i := range r.Declines {
		r.Declines[i].Retry = time.Time{}
	}
}

// Fail records a replacement that never became usable.
func (r *Rollout) Fail(why string) {
	r.Tally.Failed++
	r.Strikes++
	r.LastFailure = why
}

// ReachedMaxFailures reports whether too many replacements have failed to go on without a person. An
// evacuation has no maxFailures, and gets the default of the others.
func (r *Rollout) ReachedMaxFailures() bool { return r.Strikes >= cmp.Or(r.Spec.MaxFailures, 2) }

// Release forgets a hold that has nothing left to do or undo, and counts its outcome.
func (r *Rollout) Release(h *Hold, now time.Time) {
	r.Holds = slices.DeleteFunc(r.Holds, func(o *Hold) bool { return o == h })
	if h.Route.UnderFence() && h.Replacement.ID != "" {
		r.Fence.Added = append(r.Fence.Added, h.Replacement)
	}
	r.noteHooked(h)
	r.recallHooked()
	if h.EvensZones {
		return
	}
	outcome := h.Outcome()
	if outcome != Requeued {
		r.finish(h, outcome)
	}
	switch outcome {
	case Done:
		r.Tally.Done++
		r.forgetLeft(h.Node)
		if h.lostBeforeReplaced() {
			r.Canary.Uncounted++
		}
	case Skipped:
		r.Tally.Skipped++
	case Requeued:
	}
}

// Declined returns the standing refusal of a pool to launch in a zone, or nil.
func (r *Rollout) Declined(ref pool.Ref, zone string) *Decline {
	for i := range r.Declines {
		if d := &r.Declines[i]; d.Pool == ref && d.Zone == zone {
			return d
		}
	}
	return nil
}

// Decline records a refusal, and backs off from 15 seconds to 4 minutes before the next try.
func (r *Rollout) Decline(ref pool.Ref, zone string, launch pool.Launch, now time.Time) {
	d := r.Declined(ref, zone)
	if d == nil {
		r.Declines = append(r.Declines, Decline{Pool: ref, Zone: zone})
		d = &r.Declines[len(r.Declines)-1]
	}
	d.Retry = now.Add(15 * time.Second << min(d.Count, 4))
	d.Words, d.AtCeiling = launch.Declined, launch.AtCeiling
	d.Count++
	r.Into.Declined = r.Into.Declined || ref == r.Into.Pool && !launch.AtCeiling
}

// NoteFallback records why a pool is Blind. It keeps the first cause, so that each pool has one warning.
func (r *Rollout) NoteFallback(ref pool.Ref, warning string) {
	if r.Fallbacks == nil {
		r.Fallbacks = map[pool.Ref]string{}
	}
	if r.Fallbacks[ref] == "" {
		r.Fallbacks[ref] = warning
	}
}

// Launched clears a zone's refusal.
func (r *Rollout) Launched(ref pool.Ref, zone string) {
	r.Declines = slices.DeleteFunc(r.Declines, func(d Decline) bool { return d.Pool == ref && d.Zone == zone })
}
