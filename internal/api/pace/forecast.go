// Package pace estimates when a rollout will end. It compares a forecast with the time that the rollout has taken so far.
// It reads no clock, so a workflow may use it. Its JSON is stored in histories.
package pace

import "time"

// maxMilestones keeps a forecast small, however many nodes it covers.
const maxMilestones = 50

// Forecast is how long a rollout's remaining nodes should take, without soaks and pauses.
type Forecast struct {
	// Basis is a digest of the settings for which it was made. When those change, it is made again.
	Basis string `json:"basis"`
	Nodes int    `json:"nodes,omitempty"`
	// Milestones are the times at which equal shares of the nodes are done. The last is the end.
	Milestones []time.Duration `json:"milestones,omitempty"`
	// Wave is how many nodes are in flight at once.
	Wave int `json:"wave,omitempty"`
	// BootUnknown means that the times leave out the boot of new nodes, since the cluster does not show it.
	BootUnknown bool `json:"bootUnknown,omitempty"`
}

// NewForecast returns the forecast of nodes that finish at these times, which are in order.
func NewForecast(finishes []time.Duration) Forecast {
	f := Forecast{Nodes: len(finishes)}
	count := min(f.Nodes, maxMilestones)
	for i := 1; i <= count; i++ {
		f.Milestones = append(f.Milestones, finishes[i*f.Nodes/count-1])
	}
	return f
}

// timeFor returns when this many of the nodes are done.
func (f Forecast) timeFor(nodes int) time.Duration {
	if nodes <= 0 || len(f.Milestones) == 0 {
		return 0
	}
	// Nodes finish in waves, so the next milestone is nearer the truth than a line from the one before.
	next := (min(nodes, f.Nodes)*len(f.Milestones) + f.Nodes - 1) / f.Nodes
	return f.Milestones[next-1]
}

// Soaks is the time that a canary has yet to soak.
type Soaks struct {
	// Ends is when the soak that is under way ends, and Ahead the length of those that have not begun.
	Ends  time.Time     `json:"ends,omitzero"`
	Ahead time.Duration `json:"ahead,omitempty"`
}
