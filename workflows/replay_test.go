package workflows

import (
	"bytes"
	"compress/gzip"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/spec"
)

// recorded returns the histories that releases have stored, by file. Files are only ever added.
func recorded(t *testing.T) map[string]*historypb.History {
	files, err := filepath.Glob("testdata/*.json.gz")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	histories := map[string]*historypb.History{}
	for _, file := range files {
		packed, err := os.ReadFile(file)
		require.NoError(t, err)
		text, err := gzip.NewReader(bytes.NewReader(packed))
		require.NoError(t, err, file)
		histories[file], err = client.HistoryFromJSON(text, client.HistoryJSONOptions{})
		require.NoError(t, err, file)
	}
	return histories
}

func started(history *historypb.History) *historypb.WorkflowExecutionStartedEventAttributes {
	return history.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes()
}

func replay(t *testing.T, history *historypb.History) error {
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{
		Interceptors: []interceptor.WorkerInterceptor{Interceptor()}, DisableDeadlockDetection: true,
	})
	require.NoError(t, err)
	Register(replayer)
	// The IDs of child workflows derive from their parent's.
	execution := workflow.Execution{ID: started(history).GetWorkflowId(), RunID: started(history).GetOriginalExecutionRunId()}
	return replayer.ReplayWorkflowHistoryWithOptions(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), history,
		worker.ReplayWorkflowHistoryOptions{OriginalExecution: execution})
}

func TestRecordedHistoriesReplay(t *testing.T) {
	var types []spec.Kind
	var endings []enums.EventType
	for file, history := range recorded(t) {
		assert.NoError(t, replay(t, history), file)
		types = append(types, spec.Kind(started(history).GetWorkflowType().GetName()))
		endings = append(endings, history.GetEvents()[len(history.GetEvents())-1].GetEventType())
	}

	assert.Subset(t, types, spec.Kind("").Choices())
	assert.Subset(t, types, []spec.Kind{call.NodeWorkflow, call.RecoverWorkflow, call.ClaimWorkflow})
	assert.Subset(t, endings, []enums.EventType{
		enums.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED, enums.EVENT_TYPE_WORKFLOW_EXECUTION_FAILED,
		enums.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED, enums.EVENT_TYPE_WORKFLOW_EXECUTION_CONTINUED_AS_NEW,
	})
}

func TestReplayNoticesARenamedActivity(t *testing.T) {
	tried := 0
	for file, history := range recorded(t) {
		for _, event := range history.GetEvents() {
			if activity := event.GetActivityTaskScheduledEventAttributes().GetActivityType(); activity.GetName() == call.Cordon.Name {
				activity.Name = "Seal"
				assert.ErrorContains(t, replay(t, history), "nondeterministic", file)
				tried++
				break
			}
		}
	}
	assert.NotZero(t, tried)
}
