package call

import (
	"time"

	"github.com/tidegate/tidegate/internal/api/status"
)

// Memo carries a wait from one call of a step to the next.
type Memo struct {
	PauseAfter time.Duration `json:"pauseAfter"`
	// Began is when a node's step was first called, for its duration in the metrics.
	Began time.Time `json:"began,omitzero"`
	// Stalled is when the step last made progress.
	Stalled time.Time `json:"stalled,omitzero"`
	// Left is how many things a node's step last waited for. Fewer is progress, even between two calls.
	Left int `json:"left,omitempty"`
	// MostOutgoing is the highest number of the node's pods whose successors had been started, since Left last fell.
	// A new high is progress.
	MostOutgoing int `json:"mostOutgoing,omitempty"`
	// FewestCopies is the lowest count of shard copies seen on a StatefulSet's leaving member. A new low is progress.
	FewestCopies CopyCount `json:"fewestCopies,omitzero"`
	// Shown and Worded are digests of what the step last reported, without and with its wording.
	Shown  string `json:"shown,omitempty"`
	Worded string `json:"worded,omitempty"`
	// Unchanged is since when the step has made no progress and has shown the same. It is zero for a step at work.
	Unchanged time.Time `json:"unchanged,omitzero"`
	// Resting is set once that has lasted so long that the step needs only rare heartbeats.
	Resting bool `json:"resting,omitempty"`
	// Unusable is since when a replacement that was usable has not been, while its hold waits for a slot.
	Unusable time.Time `json:"unusable,omitzero"`
	Details  Details   `json:"details,omitzero"`
}

// CopyCount is how many shard copies the member with this pod holds.
type CopyCount struct {
	Pod    string `json:"pod"`
	Copies int    `json:"copies"`
}

// Details paces the parts of a rollout's status that may change all the time: the pods that stay in a
// zone, and the wording of a wait. A change after a quiet spell is reported at once. Each further one
// waits twice as long as the last, up to wait.RewordAfter, so that churn cannot flood a history.
type Details struct {
	// Digest is of the details as last reported.
	Digest string `json:"digest,omitempty"`
	// Gap is how long a change must wait after that report.
	Gap time.Duration `json:"gap,omitempty"`
}

// Result is how a step came back: done, or with a change in what blocks it.
type Result struct {
	Done     bool             `json:"done,omitempty"`
	Blockers []status.Blocker `json:"blockers,omitempty"`
	// More counts the blockers that were left out.
	More int  `json:"more,omitempty"`
	Memo Memo `json:"memo"`
	// Warnings go into the rollout's status and result. They are kept from each result of the main
	// loop and of Close, so one need not be repeated.
	Warnings []string `json:"warnings,omitempty"`
}
