// Package roster reads what Temporal records of a task queue's workflows, which needs no worker.
package roster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/operate/connect"
)

const (
	// patience is how long one request may take.
	patience = 10 * time.Second
	// All is a limit that leaves nothing out.
	All = -1

	isRunning = "ExecutionStatus = 'Running'"
	hasEnded  = "ExecutionStatus != 'Running' AND ExecutionStatus != 'ContinuedAsNew'"
)

// Queue is Temporal, with the task queue of one cluster.
type Queue struct {
	*connect.Temporal
	Name string
}

// Dial connects to Temporal as connect.DialTemporal does, for the task queue of that name.
func Dial(ctx context.Context, name string, adjust func(*client.Options)) (Queue, error) {
	t, err := connect.DialTemporal(ctx, adjust)
	return Queue{Temporal: t, Name: name}, err
}

// Polled reports whether a worker may be there. Temporal remembers one for minutes after it has died.
func (q Queue) Polled(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	described, err := q.DescribeTaskQueue(ctx, q.Name, enumspb.TASK_QUEUE_TYPE_WORKFLOW)
	return err != nil || len(described.GetPollers()) > 0
}

// Rollouts returns the newest run of each rollout, open ones first. Of those that have ended it
// returns at most limit, and none that ended before since.
func (q Queue) Rollouts(ctx context.Context, limit int, since time.Time) ([]status.Status, error) {
	return q.rollouts(ctx, limit, since, byID)
}

// EveryRollout is Rollouts with no limit, and with the earlier rollouts that have had the same ID.
func (q Queue) EveryRollout(ctx context.Context, since time.Time) ([]status.Status, error) {
	return q.rollouts(ctx, All, since, func(st status.Status) string { return st.Run })
}

func byID(st status.Status) string { return st.ID }

func (q Queue) rollouts(ctx context.Context, limit int, since time.Time, identity func(status.Status) string) ([]status.Status, error) {
	ended := hasEnded
	if !since.IsZero() {
		ended += " AND CloseTime >= " + literal(since.UTC().Format(time.RFC3339))
	}
	rollouts := rolloutQuery(q.Name) + " AND "
	found, err := q.list(ctx, []status.Status{}, rollouts+isRunning, All, identity)
	if err != nil {
		return nil, err
	}
	return q.list(ctx, found, rollouts+ended, limit, identity)
}

// PausedNodes returns the workflows of nodes that are paused, each under its own ID and with its leading pause.
func (q Queue) PausedNodes(ctx context.Context) ([]status.Status, error) {
	return q.list(ctx, nil, fmt.Sprintf("WorkflowType = %s AND TaskQueue = %s AND %s AND %s = %s",
		literal(call.NodeWorkflow), literal(q.Name), isRunning, status.PhaseAttribute, literal(string(status.Paused))), All, byID)
}

// list adds up to limit workflows whose identity is not yet among those found.
func (q Queue) list(ctx context.Context, found []status.Status, query string, limit int, identity func(status.Status) string) ([]status.Status, error) {
	seen := map[string]bool{}
	for _, st := range found {
		seen[identity(st)] = true
	}
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: query, PageSize: 100}
	for limit != 0 {
		ctx, cancel := context.WithTimeout(ctx, patience)
		page, err := q.ListWorkflow(ctx, request)
		cancel()
		if err != nil {
			return nil, fmt.Errorf("list the rollouts in Temporal at %s: %w", q.Address, err)
		}
		for _, info := range page.GetExecutions() {
			if st := Recorded(info); !seen[identity(st)] && limit != 0 {
				found = append(found, st)
				seen[identity(st)] = true
				limit--
			}
		}
		request.NextPageToken = page.GetNextPageToken()
		if len(request.NextPageToken) == 0 {
			break
		}
	}
	return found, nil
}

// Latest returns a workflow's newest run, or nil if Temporal has none.
func (q Queue) Latest(ctx context.Context, id string) (*workflowpb.WorkflowExecutionInfo, error) {
	return q.Describe(ctx, id, "")
}

// Describe is Latest for a given run.
func (q Queue) Describe(ctx context.Context, id, run string) (*workflowpb.WorkflowExecutionInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	described, err := q.DescribeWorkflowExecution(ctx, id, run) //nolint:staticcheck // Its successor panics on a reply without search attributes.
	if _, missing := errors.AsType[*serviceerror.NotFound](err); missing {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read %s from Temporal at %s: %w", id, q.Address, err)
	}
	return described.GetWorkflowExecutionInfo(), nil
}

func rolloutQuery(queue string) string {
	var kinds []string
	for _, kind := range spec.Kinds() {
		kinds = append(kinds, literal(string(kind)))
	}
	return fmt.Sprintf("WorkflowType IN (%s) AND TaskQueue = %s", strings.Join(kinds, ", "), literal(queue))
}

func literal(s string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(s) + "'"
}

// Open reports whether a workflow has yet to end. That includes one that continued as new or that Temporal has paused.
func Open(info *workflowpb.WorkflowExecutionInfo) bool {
	return slices.Contains([]enumspb.WorkflowExecutionStatus{
		enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING, enumspb.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW, enumspb.WORKFLOW_EXECUTION_STATUS_PAUSED,
	}, info.GetStatus())
}
