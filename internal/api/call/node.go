package call

import (
	"encoding/json"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/workload"
)

// Task is what a node's workflow needs to know of its hold.
type Task struct {
	Hold  int          `json:"hold"`
	Node  string       `json:"node"`
	Zone  string       `json:"zone,omitempty"`
	Route ledger.Route `json:"route"`
	// Replacement says whether a new node comes for it: before the drain or, on the Refill route, after.
	Replacement bool `json:"spare,omitempty"`
	// JobsFirst says that the node is closed, and its jobs are waited for, before the first step of its route.
	JobsFirst bool `json:"jobsFirst,omitempty"`
	// Keep says whether the drained node stays until its stage of the canary has passed.
	Keep bool `json:"keep,omitempty"`
	// Hooks says at which points the node has hooks.
	Hooks HookPoints `json:"hooks,omitzero"`
}

// HookPoints has a field for each point that is a step of its own.
type HookPoints struct {
	BeforeDrain  bool `json:"beforeDrain,omitempty"`
	AfterDrain   bool `json:"afterDrain,omitempty"`
	AfterReplace bool `json:"afterReplace,omitempty"`
}

// TaskOf describes a hold.
func TaskOf(h *ledger.Hold) Task {
	has := func(point policy.HookPoint) bool { return len(h.HooksAt(point)) > 0 }
	return Task{
		Hold: h.ID, Node: h.Node, Zone: h.Zone, Route: h.Route,
		Replacement: h.Replacement.Pool != "", JobsFirst: h.JobsFirst, Keep: h.Keeping != "",
		Hooks: HookPoints{BeforeDrain: has(policy.BeforeDrain), AfterDrain: has(policy.AfterDrain), AfterReplace: has(policy.AfterReplace)},
	}
}

// NodeRequest asks for one step of one hold.
type NodeRequest struct {
	Rollout ledger.Key `json:"rollout"`
	Hold    int        `json:"hold"`
	// Workloads are those that the node's drain has taken pods from, or is about to.
	Workloads []workload.Owner `json:"workloads,omitempty"`
	Memo      Memo             `json:"memo"`
}

// NodeResult is the result of a hold's step.
type NodeResult struct {
	Result
	// Revoked means that the step was cut short, and that the hold must be undone.
	Revoked bool `json:"revoked,omitempty"`
	// WaitingFor says what holds up a step that is not done, or what is sure to hold up the next.
	WaitingFor string `json:"waitingFor,omitempty"`
	// Effects and Moved, which names some evicted pods, are of this call alone. They serve the report.
	Effects status.Effects `json:"effects,omitzero"`
	Moved   []string       `json:"moved,omitempty"`
	// Detached means that no volume is left to wait for, so the node needs no Detach step.
	Detached bool `json:"detached,omitempty"`
	// Released means that the ledger no longer has the hold.
	Released bool `json:"released,omitempty"`
	// Workloads is the request's list with what the step has added, or nil if it added nothing.
	Workloads []workload.Owner `json:"workloads,omitempty"`
}

// ReportSignal carries a report from a node's workflow to its rollout.
const ReportSignal = "tidegate-report"

// NodeReport is a report on its way to a rollout.
type NodeReport struct {
	Rollout string
	JSON    json.RawMessage
}
