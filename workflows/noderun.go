package workflows

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/workload"
)

// maxNodePauses keeps the state of a rollout small when all of its nodes are stuck.
const maxNodePauses = 3

// nodeState is all that a node's workflow carries across continue-as-new. Its JSON is kept for good.
type nodeState struct {
	// Finished names the activities that are done.
	Finished []string `json:"finished,omitempty"`
	// Revoked means that the node was aborted or skipped, or that its replacement failed.
	Revoked   bool             `json:"revoked,omitempty"`
	Workloads []workload.Owner `json:"workloads,omitempty"`
	Memo      call.Memo        `json:"memo"`
	Pauses    pauses           `json:"pauses"`
	Report    report           `json:"report"`
	// StepUnreported is set while the rollout has not heard of the present step.
	StepUnreported bool `json:"stepUnreported,omitempty"`
	// Moved names the first of the pods that were evicted.
	Moved []string `json:"moved,omitempty"`
	// Signals are the latest signals that people sent to this workflow, each as accepted or rejected.
	Signals []status.SignalRecord `json:"signals,omitempty"`
}

// nodeRun holds the state and signal handling of one node's workflow.
type nodeRun struct {
	nodeState
	in call.NodeInput
	// ctx outlives a Cancel, which only asks for a skip.
	ctx     workflow.Context
	inbox   inbox
	display display
	// sending counts the signals to the rollout that are on their way.
	sending int
	// waitUnreported is set if the wait changed as a stage ended. The next stage's report carries that, which saves a signal.
	waitUnreported bool
	// cancelled reports whether a Cancel has arrived that has not been passed on yet.
	cancelled func() bool
	end       status.Phase
}

func newNodeRun(outer workflow.Context, in call.NodeInput, carried *nodeState, first status.Step) (*nodeRun, error) {
	n := &nodeRun{in: in, display: display{node: true}}
	n.ctx, _ = workflow.NewDisconnectedContext(outer)
	if carried != nil {
		n.nodeState = *carried
		n.display.memo.pause = "unknown"
	} else {
		// The rollout assumes this first report, and has set these attributes, so neither is sent.
		n.Report = report{Run: in.Rollout.Run, Hold: in.Task.Hold, Step: first, Since: workflow.Now(outer).UTC()}
		n.display.attributes = attributes{phase: status.Running, cluster: in.Cluster}
	}
	offerSignals(n.ctx, in.Task.Route.UnderFence(), in.Task.Route.ReturnsNode())
	n.inbox.serve(n.ctx, func() bool { return true }, func(_ workflow.Context, in receivedSignal) { n.forward(in.RawSignal) })
	workflow.Go(n.ctx, n.receiveVerdicts)
	n.cancelled = func() bool { return outer.Err() != nil }
	workflow.Go(n.ctx, func(ctx workflow.Context) {
		outer.Done().Receive(ctx, nil)
		n.cancelled = func() bool { return false }
		payload, _ := json.Marshal(status.Payload{Node: in.Task.Node, By: "Temporal's Cancel"}) //workflowcheck:ignore A struct's JSON is deterministic.
		n.forward(call.RawSignal{Name: status.SignalSkip, Text: string(payload)})
	})
	n.show()
	return n, workflow.SetQueryHandler(n.ctx, status.Query, func() (status.Status, error) { return n.status(), nil })
}

func (n *nodeRun) finished(s stage) bool { return slices.Contains(n.Finished, s.activity.Name) }

// enter notes that a stage begins, and tells the rollout what it needs to know.
func (n *nodeRun) enter(s stage) {
	switch {
	case n.finished(s):
	case s.step == "":
		if n.StepUnreported {
			n.publish() // Release is the last stage, so report the brief step now.
		}
	case s.step != n.Report.Step:
		n.Report.Previous = status.StepRecord{Step: n.Report.Step, Began: n.Report.Since}
		n.Report.Step, n.Report.Since = s.step, workflow.Now(n.ctx).UTC()
		n.StepUnreported = s.isOftenBrief() && usesLocalReports(n.ctx)
		if n.StepUnreported {
			n.show()
		} else {
			n.publish()
		}
	case n.waitUnreported:
		n.publish()
	}
}

func (n *nodeRun) note(result call.NodeResult) {
	n.Memo = result.Memo
	n.Report.Effects.Add(result.Effects)
	n.Moved = append(n.Moved, result.Moved[:min(len(result.Moved), maxListed-len(n.Moved))]...)
	if result.Workloads != nil {
		n.Workloads = result.Workloads
	}
	shown := min(len(result.Blockers), maxNodePauses)
	waitChanged := result.WaitingFor != n.Report.WaitingFor
	n.Report.WaitingFor = result.WaitingFor
	if waitChanged && result.Done {
		n.waitUnreported = true
	}
	hasOrHadPauses := shown > 0 || len(n.Pauses.Open) > 0
	if hasOrHadPauses || waitChanged && !result.Done {
		hidden := result.More + len(result.Blockers) - shown
		n.Pauses.show(result.Blockers[:shown], hidden, fmt.Sprintf("n%dp", n.in.Task.Hold), workflow.Now(n.ctx))
		n.publish()
	}
}

func (n *nodeRun) show() { n.display.show(n.ctx, n.status(), effectDetails(n.Report.Effects, n.Moved)) }

// forward passes a person's signal to the rollout as it came.
func (n *nodeRun) forward(raw call.RawSignal) {
	metadata := map[string][]byte{
		converter.MetadataEncoding: []byte(converter.MetadataEncodingJSON),
		viaKey:                     []byte(workflow.GetInfo(n.ctx).WorkflowExecution.ID),
	}
	tell(n, string(raw.Name), converter.NewRawValue(&commonpb.Payload{Metadata: metadata, Data: []byte(raw.Text)}))
}

// receiveVerdicts shows what the rollout has made of each signal that was passed on.
func (n *nodeRun) receiveVerdicts(ctx workflow.Context) {
	verdicts := workflow.GetSignalChannel(ctx, verdictSignal)
	for {
		var record status.SignalRecord
		verdicts.Receive(ctx, &record)
		n.Signals = append(n.Signals[max(0, len(n.Signals)+1-maxSignals):], record)
		n.show()
		drawRejection(ctx, record)
	}
}

// tell signals the rollout or, once that has closed, the recovery that stands in for it.
func tell[T report | converter.RawValue](n *nodeRun, name string, payload T) {
	sent := workflow.SignalExternalWorkflow(n.ctx, n.in.Rollout.ID, "", name, payload)
	n.sending++
	workflow.Go(n.ctx, func(ctx workflow.Context) {
		err := sent.Get(ctx, nil)
		if err != nil {
			err = workflow.SignalExternalWorkflow(ctx, call.RecoverID(n.in.Rollout.ID), "", name, payload).Get(ctx, nil)
		}
		if err != nil {
			workflow.GetLogger(ctx).Debug("the rollout is closed, and has no recovery yet", "signal", name)
		}
		n.sending--
	})
}

func (n *nodeRun) status() status.Status {
	s := status.Status{
		ID: n.in.Rollout.ID, Kind: call.NodeWorkflow, Phase: status.Running, Cluster: n.in.Cluster, Started: workflow.GetInfo(n.ctx).WorkflowStartTime.UTC(),
		Progress: status.Progress{Total: 1}, Pauses: public(n.Pauses.Open), MorePauses: n.Pauses.More,
		Nodes: []status.Node{}, Signals: append([]status.SignalRecord{}, n.Signals...),
	}
	switch {
	case n.end == status.Completed:
		s.Phase, s.Progress.Done = n.end, 1
		return s
	case n.end != "":
		s.Phase = n.end
		return s
	case len(s.Pauses) > 0:
		s.Phase = status.Paused
	case n.Revoked:
		s.Phase = status.Aborting
	}
	s.Progress.Active = 1
	s.Nodes = []status.Node{n.Report.describe(s.ID, n.in.Task)}
	return s
}

func (n *nodeRun) finish(err error) (status.Status, error) {
	// The context is disconnected, so the wait cannot fail.
	_ = workflow.Await(n.ctx, func() bool { return n.inbox.idle() && n.sending == 0 && !n.cancelled() })
	switch {
	case errors.Is(err, errContinue):
		return status.Status{}, workflow.NewContinueAsNewError(n.ctx, call.NodeWorkflow, n.in, &n.nodeState)
	case err != nil:
		n.end = status.Failed
	case n.Revoked && !n.Report.Effects.DoneAnyway:
		n.end = status.Aborted
	default:
		n.end = status.Completed
	}
	n.show()
	// The rollout's timeline draws a completed child in green, as if its node had been done.
	if n.end == status.Aborted && drawsTimeline(n.ctx) {
		return status.Status{}, temporal.NewCanceledError(n.status())
	}
	return n.status(), err
}
