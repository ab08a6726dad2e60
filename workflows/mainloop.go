package workflows

import (
	"slices"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/text"
)

// nodeEntry is a node in flight.
type nodeEntry struct {
	Task   call.Task `json:"task"`
	Report report    `json:"report"`
}

// mainStep is the activity that a rollout repeats until it is done, with its summary for the UI.
type mainStep struct {
	activity call.Activity[call.AdmitRequest, call.Admitted]
	summary  string
}

// admitNodes is the main step of every kind that works on nodes. It reserves holds in the ledger.
var admitNodes = mainStep{call.Admit, "Admit nodes as the budget allows"}

// repeat runs the main step until it is done, and starts a Node workflow for each hold that it reserves.
func (r *rollout) repeat(step mainStep) error {
	for {
		request := call.AdmitRequest{
			Rollout: r.Key, LastHold: r.LastHold, Stage: r.Queue.Stage, Abort: r.Abort, Memo: r.memo(), Forecasted: r.Pace.Forecast.Basis,
		}
		admitted, err := await(r, step.activity, step.summary, request)
		if temporal.IsCanceledError(err) {
			if r.mustContinue() {
				return errContinue
			}
			continue
		}
		if err != nil {
			return err
		}
		if err := r.follow(admitted); err != nil {
			return err
		}
		r.Drained = admitted.Done
		r.warn(admitted.Warnings)
		if err := r.note(admitted.Result); err != nil || r.Drained {
			return err
		}
	}
}

// follow brings the nodes in flight into line with the ledger.
func (r *rollout) follow(admitted call.Admitted) error {
	queue := admitted.Queue
	if queue == nil {
		// Either the ledger cannot be read, or a cleanup has undone the rollout behind our back.
		r.Queue.Halted = !admitted.Done
		r.Abort = r.Abort || admitted.Done
		return nil
	}
	r.Abort = r.Abort || queue.Stage == ledger.Aborting || queue.Stage == ledger.Closing
	r.Nodes = slices.DeleteFunc(r.Nodes, func(n *nodeEntry) bool { return !slices.Contains(queue.Holds, n.Task.Hold) })
	r.Queue = *queue
	r.Queue.New = nil

	var starts []workflow.Future
	for _, task := range queue.New {
		steps, err := stages(task)
		if err != nil {
			return err
		}
		r.LastHold = max(r.LastHold, task.Hold)
		first, heard := r.early[task.Hold]
		if !heard {
			first = report{Step: steps[0].step, Since: workflow.Now(r.ctx).UTC()}
		}
		delete(r.early, task.Hold)
		r.Nodes = append(r.Nodes, &nodeEntry{Task: task, Report: first})
		starts = append(starts, r.startNode(task))
	}
	for _, start := range starts {
		// After a reset, or in a recovery, the hold may have its workflow already.
		if err := start.Get(r.ctx, nil); err != nil && !temporal.IsWorkflowExecutionAlreadyStartedError(err) {
			return err
		}
	}
	return nil
}

func (r *rollout) startNode(task call.Task) workflow.Future {
	in := call.NodeInput{Cluster: r.Spec.Cluster, Rollout: r.Key, Task: task, PauseAfter: r.Spec.PauseAfter.Std()}
	ctx := workflow.WithChildOptions(r.ctx, workflow.ChildWorkflowOptions{
		WorkflowID: call.NodeID(r.Key.ID, task),
		// A child outlives the parent's continue-as-new, and undoes its own work if the parent is terminated.
		ParentClosePolicy:     enums.PARENT_CLOSE_POLICY_ABANDON,
		TypedSearchAttributes: in.Attributes(),
		StaticSummary:         routes[task.Route].verb + " " + text.Markdown(task.Node),
	})
	return workflow.ExecuteChildWorkflow(ctx, call.NodeWorkflow, in).GetChildWorkflowExecution()
}

func (r *rollout) receiveReports(ctx workflow.Context) {
	reports := workflow.GetSignalChannel(ctx, call.ReportSignal)
	for {
		var in report
		reports.Receive(ctx, &in)
		if in.Run == r.Key.Run && in.Hold > r.LastHold && in.Serial > r.early[in.Hold].Serial {
			r.early[in.Hold] = in
		}
		for _, n := range r.Nodes {
			if in.Run == r.Key.Run && in.Hold == n.Task.Hold && in.Serial > n.Report.Serial {
				n.Report = in
			}
		}
		r.publish()
		r.interruptIfLong()
		if r.resting != r.mayRest() {
			r.interrupt()
		}
	}
}

// interruptIfLong wakes the main loop when signals alone have made the history long.
func (r *rollout) interruptIfLong() {
	if r.mustContinue() {
		r.interrupt()
	}
}
