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
	ended, closed := errors.AsType[*temporal.WorkflowExecutionError](err)
	failure, failed := errors.AsType[*temporal.ApplicationError](err)
	cancellation, cancelled := errors.AsType[*temporal.CanceledError](err)
	switch {
	case err == nil:
	case !closed:
		return st, fmt.Errorf("read the result of %s: %w", recorded.ID, err)
	case failed && failure.Details(&st) == nil && st.Phase.Final():
		st.Message = cmp.Or(st.Message, failure.Message())
	case cancelled && cancellation.Details(&st) == nil && st.Phase.Final():
	default:
		st = recorded
		st.Message = cmp.Or(st.Message, ended.Unwrap().Error())
	}
	st.Run, st.Ended = recorded.Run, recorded.Ended
	return st, nil
}
