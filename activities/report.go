package activities

import (
	"context"
	"errors"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"

	"github.com/tidegate/tidegate/internal/api/call"
)

// sendReport signals a node's rollout or, once that has closed, the recovery that stands in for it. If neither is open,
// nothing would show the report.
func sendReport(ctx context.Context, report call.NodeReport) error {
	for _, id := range []string{report.Rollout, call.RecoverID(report.Rollout)} {
		err := activity.GetClient(ctx).SignalWorkflow(ctx, id, "", call.ReportSignal, report.JSON)
		if _, closed := errors.AsType[*serviceerror.NotFound](err); !closed {
			return err
		}
	}
	return nil
}
