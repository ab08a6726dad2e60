package roster

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/temporal"

	"github.com/tidegate/tidegate/internal/api/status"
)

// Result returns the status with which a closed workflow ended.
func (q Queue) Result(ctx context.Context, info *workflowpb.WorkflowExecutionInfo) (status.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	recorded := Recorded(info)
	var st status.Status
	err := q.GetWorkflow(ctx, recorded.ID, recorded.Run).Get(ctx, &st)
	if ended, ok := errors.AsType[*temporal.WorkflowExecutionError](err); ok {
		st = statusAfterError(ended, recorded)
	} else if err != nil {
		return st, fmt.Errorf("read the result of %s: %w", recorded.ID, err)
	}
	st.Run, st.Ended = recorded.Run, recorded.Ended
	return st, nil
}

// statusAfterError returns the final status in the details of a workflow's error, or else the one that Temporal has recorded.
func statusAfterError(ended *temporal.WorkflowExecutionError, recorded status.Status) status.Status {
	var st status.Status
	if failure, ok := errors.AsType[*temporal.ApplicationError](ended); ok {
		if err := failure.Details(&st); err == nil && st.Phase.Final() {
			st.Message = cmp.Or(st.Message, failure.Message())
			return st
		}
	}
	if cancellation, ok := errors.AsType[*temporal.CanceledError](ended); ok {
		if err := cancellation.Details(&st); err == nil && st.Phase.Final() {
			return st
		}
	}
	recorded.Message = cmp.Or(recorded.Message, ended.Unwrap().Error())
	return recorded
}
