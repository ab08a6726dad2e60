package workflows

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
)

func answering(answers ...call.Admitted) func() call.Admitted {
	return func() call.Admitted {
		if len(answers) == 0 {
			return call.Admitted{Result: finished.Result, Queue: &call.Queue{}}
		}
		next := answers[0]
		answers = answers[1:]
		return next
	}
}

func TestEachPauseHasOneTimerWhichEndsWithIt(t *testing.T) {
	env, state := openRollout(answering(blockedBy(0), blockedBy(0), blockedBy(1)))
	var begun, ended []string
	env.SetOnTimerScheduledListener(func(id string, _ time.Duration) { begun = append(begun, id) })
	env.SetOnTimerCanceledListener(func(id string) { ended = append(ended, id) })

	env.ExecuteWorkflow(string(spec.ReplaceNodes), struct{}{}, state)

	require.NoError(t, env.GetWorkflowError())
	assert.Len(t, begun, 2)
	assert.Equal(t, begun, ended)
}

func TestTheMainLoopRestsOnlyWhileNoNodeMoves(t *testing.T) {
	env, state := openRollout(nil)
	state.Memo.Resting, state.LastHold = true, 1
	state.Queue = call.Queue{Stage: ledger.Active, Holds: []int{1}}
	state.Nodes = nodeEntries{{Task: call.Task{Hold: 1}}}
	env.OnActivity(call.Admit.Name, mock.Anything, mock.Anything).After(time.Hour).Return(answering()(), nil)
	var timeouts []time.Duration
	env.SetOnActivityStartedListener(func(info *activity.Info, _ context.Context, _ converter.EncodedValues) {
		if info.ActivityType.Name == call.Admit.Name {
			timeouts = append(timeouts, info.HeartbeatTimeout)
		}
	})
	stuck := []pause{{Pause: status.Pause{ID: "n1p1", Reason: status.PDBBlocked}}}
	env.RegisterDelayedCallback(func() { env.SignalWorkflow(call.ReportSignal, report{Hold: 1, Serial: 1, Pauses: stuck}) }, time.Minute)
	env.RegisterDelayedCallback(func() { env.SignalWorkflow(call.ReportSignal, report{Hold: 1, Serial: 2}) }, 2*time.Minute)

	env.ExecuteWorkflow(string(spec.ReplaceNodes), struct{}{}, state)

	require.NoError(t, env.GetWorkflowError())
	assert.Equal(t, []time.Duration{call.HeartbeatTimeout, call.RestingHeartbeatTimeout, call.HeartbeatTimeout}, timeouts)
}
