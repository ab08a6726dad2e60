package workflows

import (
	"encoding/json"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/status"
)

// report is a node's step and pauses. It serves the status only: the ledger says when a node is done.
type report struct {
	Run  string `json:"run"`
	Hold int    `json:"hold"`
	// Serial orders the reports of one hold, as signals may overtake each other.
	Serial int64       `json:"serial"`
	Step   status.Step `json:"step"`
	Since  time.Time   `json:"since"`
	// Previous is the step before, which may have been too brief for a report of its own.
	Previous   status.StepRecord `json:"previous,omitzero"`
	Pauses     []pause           `json:"pauses,omitempty"`
	More       int               `json:"more,omitempty"`
	WaitingFor string            `json:"waitingFor,omitempty"`
	Effects    status.Effects    `json:"effects,omitzero"`
}

// describe returns the node as a status lists it.
func (r report) describe(rollout string, task call.Task) status.Node {
	node := status.Node{Name: task.Node, Zone: task.Zone, Step: r.Step, Since: r.Since, WorkflowID: call.NodeID(rollout, task), WaitingFor: r.WaitingFor, Replacement: r.Effects.Replacement}
	if len(r.Pauses) > 0 {
		node.WaitingFor = r.Pauses[0].Message
	}
	return node
}

// stepsAfter returns the steps that the report adds to those on record.
func (r report) stepsAfter(recorded []status.StepRecord) []status.StepRecord {
	present := status.StepRecord{Step: r.Step, Began: r.Since}
	if len(recorded) == 0 {
		return []status.StepRecord{present}
	}
	last := recorded[len(recorded)-1].Step
	switch {
	case last == r.Step:
		return nil
	case r.Previous.Step == "" || r.Previous.Step == last:
		return []status.StepRecord{present}
	}
	return []status.StepRecord{r.Previous, present}
}

// usesLocalReports is false only for a run whose history was written by a release that reported every step, each with a
// signal command.
func usesLocalReports(ctx workflow.Context) bool {
	return workflow.GetVersion(ctx, "fewer-events", workflow.DefaultVersion, 1) == 1
}

// publish sends the node's report to its rollout.
func (n *nodeRun) publish() {
	// The serial follows the clock, so that a workflow restarted by a recovery outranks the one before.
	n.Report.Serial = max(n.Report.Serial+1, workflow.Now(n.ctx).UnixMilli())
	n.Report.Pauses, n.Report.More = n.Pauses.Open, n.Pauses.More
	n.StepUnreported, n.waitUnreported = false, false
	if usesLocalReports(n.ctx) {
		n.sendReport()
	} else {
		tell(n, call.ReportSignal, n.Report)
	}
	n.show()
}

// sendReport signals from a local activity, which adds one event to the history where a signal command adds five.
func (n *nodeRun) sendReport() {
	ctx := workflow.WithLocalActivityOptions(n.ctx, workflow.LocalActivityOptions{
		Summary:             "Tell the rollout: " + string(n.Report.Step),
		StartToCloseTimeout: 10 * time.Second,
		// If this report is lost, its pause is reported again after five minutes, when the step begins to rest.
		ScheduleToCloseTimeout: 5 * time.Minute,
		RetryPolicy:            quickRetries(),
	})
	payload, _ := json.Marshal(n.Report) //workflowcheck:ignore A struct's JSON is deterministic.
	sent := workflow.ExecuteLocalActivity(ctx, call.SendReport, call.NodeReport{Rollout: n.in.Rollout.ID, JSON: payload})
	n.sending++
	workflow.Go(n.ctx, func(ctx workflow.Context) {
		if err := sent.Get(ctx, nil); err != nil {
			workflow.GetLogger(ctx).Warn("cannot report to the rollout", "error", err)
		}
		n.sending--
	})
}
