package workflows

import (
	"fmt"
	"slices"

	"go.temporal.io/sdk/temporal"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
)

// stage is one step of a node's route: its activity, what the status calls it, and what the UI says.
type stage struct {
	activity call.NodeStep
	step     status.Step
	summary  string
}

var (
	awaitJobs = stage{call.AwaitJobs, status.AwaitingJobs, "Wait for a slot, close the node to new pods and let its jobs finish"}
	launch    = stage{call.Launch, status.Launching, "Launch the replacement"}
	usable    = stage{call.AwaitUsable, status.Launching, "Wait until the replacement can take pods"}
	cordon    = stage{call.Cordon, status.Cordoning, "Wait for a slot, then close the node to new pods"}
	drain     = stage{call.Drain, status.Draining, "Evict the pods as their budgets allow"}
	settle    = stage{call.Settle, status.Settling, "Wait until the workloads have their pods back"}
	detach    = stage{call.Detach, status.Terminating, "Wait until the volumes are detached"}
	keep      = stage{call.Keep, status.Kept, "Keep the empty node until the canary has passed"}
	terminate = stage{call.Terminate, status.Terminating, "Terminate the empty node"}
	refill    = stage{call.AwaitRefill, status.Refilling, "Wait until the pool has a usable new node"}
	release   = stage{call.Release, "", "Give the slot back"}
	undo      = stage{call.Undo, status.Undoing, "Put the node back in service and remove its replacement"}

	// A node passes these only if it has hooks there.
	beforeDrain  = stage{call.BeforeDrain, status.CallingHooks, "Run the hooks that come before the drain"}
	afterDrain   = stage{call.AfterDrain, status.CallingHooks, "Run the hooks that come after the drain"}
	afterReplace = stage{call.AfterReplace, status.CallingHooks, "Run the hooks that come last"}
)

// appliesTo reports whether a node passes this step of its route.
func (s stage) appliesTo(task call.Task) bool {
	switch s {
	case launch, usable, refill:
		return task.Replacement
	case keep:
		return task.Keep
	case beforeDrain:
		return task.Hooks.BeforeDrain
	case afterDrain:
		return task.Hooks.AfterDrain
	case afterReplace:
		return task.Hooks.AfterReplace
	}
	return true
}

// isOftenBrief reports whether the step is often over in moments. The rollout hears of such a step once it names a wait, or
// with the next one.
func (s stage) isOftenBrief() bool { return s == cordon || s == settle }

// needsWorkloads reports whether the step's request carries the workloads that had pods on the node.
func (s stage) needsWorkloads() bool {
	return slices.Contains([]stage{drain, settle, afterDrain, keep, terminate, maintain, returnToService}, s)
}

// route is what the workflows know about a ledger.Route.
type route struct {
	// verb begins the summary of a node's workflow in the UI.
	verb   string
	stages []stage
}

// addRoute enters a route at start-up. A second definition could change what another kind does to its nodes.
func addRoute(name ledger.Route, r route) {
	if _, taken := routes[name]; taken {
		panic("the route " + name + " is defined twice")
	}
	routes[name] = r
}

// stages returns the steps of a node, in order. An unknown route is an error, so that nothing is done to its node.
func stages(task call.Task) ([]stage, error) {
	known, found := routes[task.Route]
	if !found {
		message := fmt.Sprintf("the node %s has the route %q, which this release does not know", task.Node, task.Route)
		return nil, temporal.NewNonRetryableApplicationError(message, "UnknownRoute", nil)
	}
	steps := slices.DeleteFunc(slices.Clone(known.stages), func(s stage) bool { return !s.appliesTo(task) })
	if task.JobsFirst {
		return slices.Concat([]stage{awaitJobs}, steps), nil
	}
	return steps, nil
}
