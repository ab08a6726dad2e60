package workflows

import (
	"errors"

	"github.com/tidegate/tidegate/internal/api/workload"

	"go.temporal.io/sdk/workflow"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
)

// stage is one step of a node's way: its activity, what the status calls it, and what the UI says.
type stage struct {
	activity call.NodeStep
	step     status.Step
	summary  string
}

var (
	launch    = stage{call.Launch, status.Launching, "Launch the replacement"}
	usable    = stage{call.AwaitUsable, status.Launching, "Wait until the replacement can take pods"}
	cordon    = stage{call.Cordon, status.Cordoning, "Wait for a slot, then close the node to new pods"}
	drain     = stage{call.Drain, status.Draining, "Evict the pods as their budgets allow"}
	settle    = stage{call.Settle, status.Settling, "Wait until the workloads have their pods back"}
	detach    = stage{call.Detach, status.Terminating, "Wait until the volumes are detached"}
	terminate = stage{call.Terminate, status.Terminating, "Terminate the empty node"}
	refill    = stage{call.AwaitRefill, status.Refilling, "Wait until the pool has a usable new node"}
	release   = stage{call.Release, "", "Give the slot back"}
	undo      = stage{call.Undo, status.Undoing, "Put the node back in service and remove its spare"}
)

// stages returns a node's way from top to bottom.
func stages(task call.Task) []stage {
	var replacement []stage
	switch task.Route {
	case ledger.Refill:
		if task.Replacement {
			return []stage{cordon, drain, detach, terminate, refill, settle, release}
		}
		return []stage{cordon, drain, detach, terminate, settle, release}
	case ledger.Evacuate:
		if task.Replacement {
			replacement = []stage{launch, usable}
		}
		return append(replacement, cordon, drain, settle, release)
	default: // A removal is a replacement without the spare.
		if task.Replacement {
			replacement = []stage{launch, usable}
		}
		return append(replacement, cordon, drain, settle, detach, terminate, release)
	}
}

func firstStep(task call.Task) status.Step { return stages(task)[0].step }

// errRevoked means that the hold was aborted or skipped, or that its replacement failed.
var errRevoked = errors.New("the hold is revoked")

// nodeState is all that a node's workflow carries across continue-as-new. Its JSON is kept for good.
type nodeState struct {
	// Finished names the activities that are done.
	Finished  []string         `json:"finished,omitempty"`
	Revoked   bool             `json:"revoked,omitempty"`
	Workloads []workload.Owner `json:"workloads,omitempty"`
	Memo      call.Memo        `json:"memo"`
	Pauses    pauses           `json:"pauses"`
	Report    report           `json:"report"`
}

// nodeWorkflow takes one hold through its stages, or undoes it.
func nodeWorkflow(ctx workflow.Context, in call.NodeInput, carried *nodeState) (status.Status, error) {
	n, err := newNode(ctx, in, carried)
	for _, s := range stages(in.Task) {
		if err == nil && !n.Revoked {
			err = n.do(s)
		}
	}
	if errors.Is(err, errRevoked) || err == nil && n.Revoked {
		n.Revoked = true
		err = n.do(undo)
	}
	return n.finish(err)
}

// do runs a stage's activity until it is done. The activity comes back early whenever what blocks
// it changes, and that is how a block becomes a pause.
func (n *node) do(s stage) error {
	for n.enter(s); !n.finished(s); {
		if historyIsLong(n.ctx) {
			return errContinue
		}
		n.Memo.PauseAfter = n.in.PauseAfter
		request := call.NodeRequest{Rollout: n.in.Rollout, Hold: n.in.Task.Hold, Memo: n.Memo}
		if s == drain || s == settle || s == terminate {
			request.Workloads = n.Workloads
		}
		result, err := execute(n.ctx, n.in.Cluster, s.activity, s.summary, request)
		if err != nil {
			return err
		}
		n.note(result)
		if result.Revoked {
			return errRevoked
		}
		if result.Done {
			n.Finished = append(n.Finished, s.activity.Name)
		}
	}
	return nil
}
