package starter

import (
	"context"
	"fmt"
	"slices"
	"strings"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"

	"github.com/tidegate/tidegate/internal/connect"
	"github.com/tidegate/tidegate/internal/spec"
	"github.com/tidegate/tidegate/internal/status"
)

// server is Temporal, with the task queue of one cluster.
type server struct {
	*connect.Temporal
	queue string
}

func dialTemporal(ctx context.Context) (server, error) {
	settings, err := connect.LoadSettings(ctx)
	if err != nil {
		return server{}, err
	}
	t, err := connect.DialTemporal(ctx, nil)
	return server{t, settings.TaskQueue}, err
}

// polled reports whether a worker may be there. Temporal remembers one for minutes after it has died.
func (t server) polled(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	queue, err := t.DescribeTaskQueue(ctx, t.queue, enumspb.TASK_QUEUE_TYPE_WORKFLOW)
	return err != nil || len(queue.GetPollers()) > 0
}

func (t server) noWorker() string { return "no worker polls the task queue " + t.queue }

// list returns the newest run of each rollout, open ones first. Of those that have ended it returns
// at most so many, or all if that is negative.
func (t server) list(ctx context.Context, ended int) ([]status.Status, error) {
	rollouts, seen := []status.Status{}, map[string]bool{}
	collect := func(condition string, limit int) error {
		request := &workflowservice.ListWorkflowExecutionsRequest{Query: rolloutQuery(t.queue) + " AND " + condition, PageSize: 100}
		for limit != 0 {
			ctx, cancel := context.WithTimeout(ctx, patience)
			page, err := t.ListWorkflow(ctx, request)
			cancel()
			if err != nil {
				return fmt.Errorf("list the rollouts in Temporal at %s: %w", t.Address, err)
			}
			for _, info := range page.GetExecutions() {
				if id := info.GetExecution().GetWorkflowId(); !seen[id] && limit != 0 {
					rollouts, seen[id] = append(rollouts, recorded(info)), true
					limit--
				}
			}
			if request.NextPageToken = page.GetNextPageToken(); len(request.NextPageToken) == 0 {
				break
			}
		}
		return nil
	}
	if err := collect("ExecutionStatus = 'Running'", -1); err != nil {
		return nil, err
	}
	err := collect("ExecutionStatus != 'Running' AND ExecutionStatus != 'ContinuedAsNew'", ended)
	return rollouts, err
}

// rolloutQuery is the visibility query for the rollouts of a task queue.
func rolloutQuery(queue string) string {
	var kinds []string
	for _, kind := range spec.Kind("").Choices() {
		kinds = append(kinds, literal(string(kind)))
	}
	return fmt.Sprintf("WorkflowType IN (%s) AND TaskQueue = %s", strings.Join(kinds, ", "), literal(queue))
}

func literal(s string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(s) + "'"
}

func isRollout(workflowType string) bool {
	return slices.Contains(spec.Kind("").Choices(), spec.Kind(workflowType))
}

// running includes a workflow that Temporal itself has paused, which is still open.
func running(info *workflowpb.WorkflowExecutionInfo) bool {
	return info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING || info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_PAUSED
}

// recorded returns as much of a status as Temporal knows without a worker.
func recorded(info *workflowpb.WorkflowExecutionInfo) status.Status {
	attributes, memo := info.GetSearchAttributes().GetIndexedFields(), info.GetMemo().GetFields()
	st := status.Status{
		ID: info.GetExecution().GetWorkflowId(), Kind: info.GetType().GetName(), Started: info.GetStartTime().AsTime(),
		Phase:    decoded[status.Phase](attributes[status.PhaseAttribute]),
		Cluster:  decoded[string](attributes[status.ClusterAttribute]),
		Progress: decoded[status.Progress](memo[status.ProgressMemo]),
		Pauses:   []status.Pause{}, Nodes: []status.Node{}, Signals: []status.SignalRecord{},
	}
	if !running(info) {
		st.Progress.Active = 0
		st.Phase, st.Message = ending(info.GetStatus(), st)
		return st
	}
	if st.Phase == "" {
		st.Phase = status.Planning
	}
	if reason := decoded[status.Reason](attributes[status.ReasonAttribute]); reason != "" {
		// The memo reads "REASON: MESSAGE" or "REASON on NODE: MESSAGE".
		heading, message, _ := strings.Cut(decoded[string](memo[status.PauseMemo]), ": ")
		_, node, _ := strings.Cut(heading, " on ")
		st.Pauses = append(st.Pauses, status.Pause{Reason: reason, Node: node, Message: message, Objects: []string{}, Remedies: []status.Remedy{}})
	}
	return st
}

// ending says how a closed workflow ended. The phase that it last recorded may be from before that.
func ending(closed enumspb.WorkflowExecutionStatus, st status.Status) (status.Phase, string) {
	const undo = "; a worker or tidegate cleanup undoes what it left"
	switch {
	case closed == enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED:
		return status.Failed, "it was terminated in Temporal" + undo
	case closed == enumspb.WORKFLOW_EXECUTION_STATUS_TIMED_OUT:
		return status.Failed, "it timed out in Temporal" + undo
	case closed == enumspb.WORKFLOW_EXECUTION_STATUS_FAILED:
		return status.Failed, ""
	case st.Phase.Final():
		return st.Phase, ""
	case closed == enumspb.WORKFLOW_EXECUTION_STATUS_CANCELED:
		return status.Aborted, ""
	}
	return status.Completed, ""
}

// decoded returns a payload's value, or the zero value if it is absent or of another type.
func decoded[T any](payload *commonpb.Payload) T {
	var value T
	_ = converter.GetDefaultDataConverter().FromPayload(payload, &value)
	return value
}
