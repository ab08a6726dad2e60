// Package call is what workflows, activities and workers agree on: names, IDs and inputs. All of it
// is recorded in workflow histories, and so is kept for good.
package call

import (
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
)

// Activity is a registered activity with the types that it takes and gives.
type Activity[In, Out any] struct {
	Name string
	// Waits puts it on the queue for long waits, which must not take the slots that undoing needs.
	Waits bool
}

// WaitQueue returns the task queue for the long waits of a task queue's workflows.
func WaitQueue(queue string) string { return queue + "-waits" }

// Input is an activity's request, with the only cluster that may carry it out.
type Input[In any] struct {
	// Cluster is empty only until Prepare has named it.
	Cluster string `json:"cluster,omitempty"`
	Request In     `json:"request"`
}

// The activities of a rollout.
var (
	Prepare    = Activity[RawSpec, spec.Spec]{Name: "Prepare"}
	ReadSignal = Activity[RawSignal, Signal]{Name: "ReadSignal"}
	Control    = Activity[Command, Reply]{Name: "Control"}
	// Reject takes the cause of a signal's rejection, and only shows it.
	Reject = Activity[string, struct{}]{Name: "Reject"}
	Open   = Activity[Request, Result]{Name: "Open", Waits: true}
	Admit  = Activity[AdmitRequest, Admitted]{Name: "Admit", Waits: true}
	// Resize is the main loop of a rollout of StatefulSets. Unlike Admit, it also does the work.
	Resize = Activity[AdmitRequest, Admitted]{Name: "Resize", Waits: true}
	Close  = Activity[Request, Result]{Name: "Close"}
)

// NodeStep is an activity of a node's workflow.
type NodeStep = Activity[NodeRequest, NodeResult]

// The activities of a node.
var (
	AwaitJobs       = NodeStep{Name: "AwaitJobs", Waits: true}
	Launch          = NodeStep{Name: "Launch", Waits: true}
	AwaitUsable     = NodeStep{Name: "AwaitUsable", Waits: true}
	Cordon          = NodeStep{Name: "Cordon", Waits: true}
	Drain           = NodeStep{Name: "Drain", Waits: true}
	Settle          = NodeStep{Name: "Settle", Waits: true}
	Detach          = NodeStep{Name: "Detach", Waits: true}
	Keep            = NodeStep{Name: "Keep", Waits: true}
	Terminate       = NodeStep{Name: "Terminate", Waits: true}
	AwaitRefill     = NodeStep{Name: "AwaitRefill", Waits: true}
	Maintain        = NodeStep{Name: "Maintain", Waits: true}
	ReturnToService = NodeStep{Name: "ReturnToService", Waits: true}
	Release         = NodeStep{Name: "Release"}
	Undo            = NodeStep{Name: "Undo"}

	BeforeDrain  = NodeStep{Name: "BeforeDrain", Waits: true}
	AfterDrain   = NodeStep{Name: "AfterDrain", Waits: true}
	AfterReplace = NodeStep{Name: "AfterReplace", Waits: true}
)

// SendReport names the local activity that takes a NodeReport to its rollout.
const SendReport = "SendReport"

// NodeSteps lists all activities of a node.
func NodeSteps() []NodeStep {
	return []NodeStep{
		AwaitJobs, Launch, AwaitUsable, Cordon, Drain, Settle, Detach, Keep, Terminate, AwaitRefill, Maintain, ReturnToService, Release, Undo,
		BeforeDrain, AfterDrain, AfterReplace,
	}
}

// InvalidSpec is the type of the error that fails a rollout for a fault in its spec.
const InvalidSpec = "InvalidSpec"

// RawSpec is a workflow's input as it arrived.
type RawSpec struct {
	Kind spec.Kind `json:"kind"`
	Text string    `json:"text"`
}

// RawSignal is a signal as it arrived.
type RawSignal struct {
	Name status.Signal `json:"name"`
	Text string        `json:"text,omitempty"`
}

// Signal is a signal's payload, or what is wrong with it.
type Signal struct {
	Payload status.Payload `json:"payload"`
	Fault   string         `json:"fault,omitempty"`
}
