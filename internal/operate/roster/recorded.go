package roster

import (
	"strings"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/converter"

	"github.com/tidegate/tidegate/internal/api/status"
)

// Recorded returns as much of a status as Temporal knows without a worker.
func Recorded(info *workflowpb.WorkflowExecutionInfo) status.Status {
	attributes, memo := info.GetSearchAttributes().GetIndexedFields(), info.GetMemo().GetFields()
	st := status.Status{
		ID: info.GetExecution().GetWorkflowId(), Kind: info.GetType().GetName(), Started: info.GetStartTime().AsTime(),
		Run:      info.GetExecution().GetRunId(),
		Phase:    Decoded[status.Phase](attributes[status.PhaseAttribute]),
		Cluster:  Decoded[string](attributes[status.ClusterAttribute]),
		Progress: recordedProgress(memo[status.ProgressMemo]),
		Pauses:   []status.Pause{}, Nodes: []status.Node{}, Signals: []status.SignalRecord{},
	}
	if !Open(info) {
		st.Progress.Active, st.Ended = 0, info.GetCloseTime().AsTime()
		st.Phase, st.Message = ending(info.GetStatus(), st)
		return st
	}
	if st.Phase == "" {
		st.Phase = status.Planning
	}
	if reason := Decoded[status.Reason](attributes[status.ReasonAttribute]); reason != "" {
		// The memo reads "REASON: MESSAGE" or "REASON on NODE: MESSAGE".
		heading, message, _ := strings.Cut(Decoded[string](memo[status.PauseMemo]), ": ")
		_, node, _ := strings.Cut(heading, " on ")
		st.Pauses = append(st.Pauses, status.Pause{Reason: reason, Node: node, Message: message, Objects: []string{}, Remedies: []status.Remedy{}})
	}
	return st
}

func recordedProgress(memo *commonpb.Payload) status.Progress {
	if p, err := status.ParseProgress(Decoded[string](memo)); err == nil {
		return p
	}
	return Decoded[status.Progress](memo) // Format 1 stored an object.
}

// ending says how a closed workflow ended. The phase that it last recorded may be from before that.
func ending(closed enumspb.WorkflowExecutionStatus, st status.Status) (status.Phase, string) {
	const undo = "; a worker or tidegate cleanup undoes what it left, and tidegate doctor lists what remains"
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

// Decoded returns a payload's value, or the zero value if it is absent or of another type.
func Decoded[T any](payload *commonpb.Payload) T {
	var value T
	_ = converter.GetDefaultDataConverter().FromPayload(payload, &value)
	return value
}
