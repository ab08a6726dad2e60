package roster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"

	"github.com/tidegate/tidegate/internal/api/status"
)

// Journal returns what has happened to a rollout up to a run. A worker makes it from the histories, so one must be
// live. whole is false if Temporal no longer has the earliest runs.
func (q Queue) Journal(ctx context.Context, id, run string) (j status.Journal, whole bool, err error) {
	var runs []status.Journal
	for run != "" {
		part, previous, err := q.journalOf(ctx, id, run)
		if _, expired := errors.AsType[*serviceerror.NotFound](err); expired && len(runs) > 0 {
			break
		}
		if err != nil {
			return j, false, fmt.Errorf("read what happened to %s, which needs a live worker: %w", id, err)
		}
		runs = append(runs, part)
		run = previous
	}
	j = status.Journal{Nodes: []status.NodeRecord{}, Pauses: []status.PauseRecord{}, Signals: []status.SignalRecord{}}
	for _, part := range slices.Backward(runs) {
		j.Append(part)
	}
	return j, run == "", nil
}

// journalOf returns one run's journal, and the run that it continues, if any.
func (q Queue) journalOf(ctx context.Context, id, run string) (j status.Journal, previous string, err error) {
	ctx, cancel := context.WithTimeout(ctx, QueryPatience+patience)
	defer cancel()
	history := q.GetWorkflowHistory(ctx, id, run, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	if history.HasNext() {
		first, err := history.Next()
		if err != nil {
			return j, "", err
		}
		// A retry or a schedule's next run also names the run before it, and is a rollout of its own.
		if started := first.GetWorkflowExecutionStartedEventAttributes(); started.GetInitiator() == enumspb.CONTINUE_AS_NEW_INITIATOR_WORKFLOW {
			previous = started.GetContinuedExecutionRunId()
		}
	}
	answer, err := q.QueryWorkflow(ctx, id, run, status.JournalQuery)
	if err == nil {
		err = answer.Get(&j)
	}
	return j, previous, err
}
