package starter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/client"

	"github.com/tidegate/tidegate/internal/api/input"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/operate/connect"
	"github.com/tidegate/tidegate/internal/operate/render"
	"github.com/tidegate/tidegate/internal/operate/roster"
)

// askAgainAfter is how long an answer is reused while the workflow's history stands still.
const askAgainAfter = 10 * time.Second

var errNoRollout = errors.New("there is no rollout")

// rollout is one rollout in Temporal. Once read, it ignores later rollouts that use its ID.
type rollout struct {
	roster.Queue
	id string

	// info is the workflow as of the last read, and last that read's result.
	info *workflowpb.WorkflowExecutionInfo
	last status.Status
	// answered is when a worker gave that result. It is zero if none did.
	answered time.Time
}

func dialTemporal(ctx context.Context) (roster.Queue, error) {
	settings, err := connect.LoadSettings(ctx)
	if err != nil {
		return roster.Queue{}, err
	}
	return roster.Dial(ctx, settings.TaskQueue, nil)
}

func noWorker(q roster.Queue) string { return "no worker polls the task queue " + q.Name }

// describe returns one run of the workflow, by default the newest.
func (r *rollout) describe(ctx context.Context, run string) (*workflowpb.WorkflowExecutionInfo, error) {
	info, err := r.Describe(ctx, r.id, run)
	if err != nil {
		return nil, err
	}
	if info == nil {
		return nil, fmt.Errorf("%w %q in the Temporal namespace %s; tidegate list shows those that there are", errNoRollout, r.id, r.Namespace)
	}
	if kind := info.GetType().GetName(); !spec.Kind(kind).Known() {
		if parent := roster.Decoded[string](info.GetSearchAttributes().GetIndexedFields()[status.RolloutAttribute]); parent != "" {
			return info, fmt.Errorf("%q is only a part of the rollout %q; use that ID", r.id, parent)
		}
		return info, fmt.Errorf("%q is a workflow of the type %s, not a rollout", r.id, kind)
	}
	return info, nil
}

// ours refuses a rollout of another cluster. Default IDs are the same in every cluster.
func (r *rollout) ours(info *workflowpb.WorkflowExecutionInfo) error {
	if queue := info.GetTaskQueue(); queue != r.Name {
		return fmt.Errorf("%s runs on the task queue %s, not on %s (TIDEGATE_TASK_QUEUE)", r.id, queue, r.Name)
	}
	return nil
}

// read returns the status: from a worker, from the result, or else from what Temporal has recorded.
func (r *rollout) read(ctx context.Context) (status.Status, error) {
	info, err := r.describe(ctx, "")
	if err == nil && r.info != nil && info.GetFirstRunId() != r.info.GetFirstRunId() {
		info, err = r.describe(ctx, r.info.GetExecution().GetRunId())
	}
	if err != nil {
		return r.last, err
	}
	// A status changes only with the history, and a query costs a worker far more than this check.
	unchanged := info.GetExecution().GetRunId() == r.info.GetExecution().GetRunId() && info.GetHistoryLength() == r.info.GetHistoryLength()
	switch {
	case !roster.Open(info):
		st, err := r.Result(ctx, info)
		if err != nil {
			return r.last, err
		}
		r.last = st
	case !unchanged || time.Since(r.answered) > askAgainAfter:
		st, answered := r.ask(ctx, info)
		if ctx.Err() != nil {
			return r.last, ctx.Err()
		}
		r.last, r.answered = st, answered
	}
	r.info = info
	return r.last, nil
}

// ask returns a running rollout's status, with the time if a worker gave it.
func (r *rollout) ask(ctx context.Context, info *workflowpb.WorkflowExecutionInfo) (status.Status, time.Time) {
	own := roster.Queue{Temporal: r.Temporal, Name: info.GetTaskQueue()}
	why := noWorker(own)
	if !r.answered.IsZero() || own.Polled(ctx) {
		ctx, cancel := context.WithTimeout(ctx, roster.QueryPatience)
		defer cancel()
		var st status.Status
		answer, err := r.QueryWorkflow(ctx, r.id, "", status.Query)
		if err == nil {
			err = answer.Get(&st)
		}
		if err == nil {
			return st, time.Now()
		}
		why = "no worker answers on the task queue " + own.Name
		if _, late := errors.AsType[*serviceerror.DeadlineExceeded](err); !late && ctx.Err() == nil {
			why += " (" + err.Error() + ")"
		}
	}
	st := roster.Recorded(info)
	st.Message = why + ", so this is only what Temporal last recorded"
	return st, time.Time{}
}

// runs reports whether the ID is running with this spec. If it runs with another, that is an error.
func (r *rollout) runs(ctx context.Context, wanted spec.Spec) (bool, error) {
	info, err := r.describe(ctx, "")
	if errors.Is(err, errNoRollout) || info != nil && !roster.Open(info) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if err := r.ours(info); err != nil {
		return false, fmt.Errorf("%w; choose another ID with --id", err)
	}
	kind := spec.Kind(info.GetType().GetName())
	current, err := spec.Decode(r.firstInput(ctx, info), kind)
	if err != nil || !current.Equal(wanted) {
		// The budget may have changed since, or the first run's history may have expired.
		st, answered := r.ask(ctx, info)
		if answered.IsZero() && err != nil {
			return false, fmt.Errorf("%s is already running, and its spec cannot be read without a worker", r.id)
		}
		current, err = spec.Decode(st.Spec, kind)
	}
	if err != nil || !current.Equal(wanted) {
		return false, fmt.Errorf("%s is already running with another spec; choose another ID with --id, or see it with: %s",
			r.id, render.Command("status", []string{r.id}, "-o", "json"))
	}
	if other := cmp.Or(current.Cluster, roster.Recorded(info).Cluster, wanted.Cluster); other != wanted.Cluster {
		return false, fmt.Errorf("%s is already running in the cluster %s; each cluster needs its own TIDEGATE_TASK_QUEUE", r.id, input.Quote(other))
	}
	return true, nil
}

// firstInput returns the spec that a workflow was started with, or nil if that cannot be read.
func (r *rollout) firstInput(ctx context.Context, info *workflowpb.WorkflowExecutionInfo) json.RawMessage {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	history := r.GetWorkflowHistory(ctx, r.id, info.GetFirstRunId(), false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	if !history.HasNext() {
		return nil
	}
	event, _ := history.Next() // A nil event has no input.
	if inputs := event.GetWorkflowExecutionStartedEventAttributes().GetInput().GetPayloads(); len(inputs) > 0 {
		return roster.Decoded[json.RawMessage](inputs[0])
	}
	return nil
}

func (r *rollout) start(ctx context.Context, s spec.Spec) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := r.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: r.id, TaskQueue: r.Name, StaticSummary: text.Markdown(text.Clip(s.Summary(), 150)),
		WorkflowIDReusePolicy:                    enumspb.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
		WorkflowExecutionErrorWhenAlreadyStarted: true,
	}, string(s.Kind), s)
	if err != nil {
		return fmt.Errorf("start %s: %w", r.id, err)
	}
	return nil
}
