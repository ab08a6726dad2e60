package workflows

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
)

func newEnvironment() *testsuite.TestWorkflowEnvironment {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	env := suite.NewTestWorkflowEnvironment()
	// The default of one second takes a starved process for a deadlocked workflow.
	env.SetWorkerOptions(worker.Options{DeadlockDetectionTimeout: time.Minute})
	return env
}

// openRollout prepares a rollout that is in the ledger already, and whose Admit answers as the test says.
func openRollout(admit func() call.Admitted) (*testsuite.TestWorkflowEnvironment, *rolloutState) {
	env := newEnvironment()
	Register(env)
	env.RegisterActivityWithOptions(func(context.Context, call.Input[call.AdmitRequest]) (call.Admitted, error) {
		return admit(), nil
	}, activity.RegisterOptions{Name: call.Admit.Name})
	env.RegisterActivityWithOptions(func(context.Context, call.Input[call.Request]) (call.Result, error) {
		return call.Result{Done: true}, nil
	}, activity.RegisterOptions{Name: call.Close.Name})
	return env, &rolloutState{Spec: &spec.Spec{Kind: spec.ReplaceNodes}, Opened: true}
}

func blockedBy(pod int) call.Admitted {
	blocker := status.Blocker{Reason: status.PDBBlocked, Node: "n", Objects: []string{fmt.Sprint("pod/db/pg-", pod)}}
	return call.Admitted{Result: call.Result{Blockers: []status.Blocker{blocker}}, Queue: &call.Queue{}}
}

func TestARolloutThatIsPausedForAMonthDoesNothingMeanwhile(t *testing.T) {
	const month = 31 * 24 * time.Hour
	env, state := openRollout(nil)
	env.OnActivity(call.Admit.Name, mock.Anything, mock.Anything).Return(blockedBy(0), nil).Once()
	env.OnActivity(call.Admit.Name, mock.Anything, mock.Anything).After(month).
		Return(call.Admitted{Result: finished.Result, Queue: &call.Queue{}}, nil).Once()
	var started []string
	env.SetOnActivityStartedListener(func(info *activity.Info, _ context.Context, _ converter.EncodedValues) {
		started = append(started, info.ActivityType.Name)
	})
	env.SetOnTimerFiredListener(func(string) { assert.Fail(t, "a timer that fires adds events") })
	var late status.Status
	env.RegisterDelayedCallback(func() {
		answer, err := env.QueryWorkflow(status.Query)
		require.NoError(t, err)
		require.NoError(t, answer.Get(&late))
	}, month-time.Minute)

	env.ExecuteWorkflow(string(spec.ReplaceNodes), struct{}{}, state)

	require.NoError(t, env.GetWorkflowError())
	assert.Equal(t, status.Paused, late.Phase)
	assert.Equal(t, []string{"Admit", "Admit", "Close"}, started)
}

func TestARolloutUnderAFlappingPDBKeepsItsRunsShortAndCarriesNoMoreEachTime(t *testing.T) {
	// A flap is an activity, a workflow task, and the memo and search attributes.
	const eventsPerFlap = 3 + 3 + 2
	var carried *rolloutState
	var sizes []int
	flaps := 0
	for range 3 {
		var env *testsuite.TestWorkflowEnvironment
		events := 0
		env, fresh := openRollout(func() call.Admitted {
			flaps, events = flaps+1, events+eventsPerFlap
			env.SetCurrentHistoryLength(events)
			return blockedBy(flaps % 2)
		})
		if carried == nil {
			carried = fresh
		}
		env.ExecuteWorkflow(string(spec.ReplaceNodes), struct{}{}, carried)

		continued, ok := errors.AsType[*workflow.ContinueAsNewError](env.GetWorkflowError())
		require.True(t, ok, "%v", env.GetWorkflowError())
		require.NoError(t, converter.GetDefaultDataConverter().FromPayloads(continued.Input, &struct{}{}, &carried))
		assert.LessOrEqual(t, events, maxEvents+eventsPerFlap)
		assert.Equal(t, fmt.Sprint("p", flaps), carried.Pauses.Open[0].ID)
		sizes = append(sizes, continued.Input.Size())
	}
	assert.InDelta(t, sizes[0], sizes[2], 20, "timestamps differ in length")
}

func TestACancelThatArrivesAsARunEndsIsCarriedIntoTheNext(t *testing.T) {
	env, state := openRollout(func() call.Admitted { return blockedBy(0) })
	env.SetOnActivityStartedListener(func(*activity.Info, context.Context, converter.EncodedValues) {
		env.SetCurrentHistoryLength(maxEvents + 1)
		env.CancelWorkflow()
	})

	env.ExecuteWorkflow(string(spec.ReplaceNodes), struct{}{}, state)

	continued, ok := errors.AsType[*workflow.ContinueAsNewError](env.GetWorkflowError())
	require.True(t, ok, "%v", env.GetWorkflowError())
	var carried rolloutState
	require.NoError(t, converter.GetDefaultDataConverter().FromPayloads(continued.Input, &struct{}{}, &carried))
	assert.True(t, carried.Abort)
}

func TestTheResultKeepsEachWarningOfTheCloseStepOnce(t *testing.T) {
	env, state := openRollout(func() call.Admitted { return call.Admitted{Result: finished.Result, Queue: &call.Queue{}} })
	env.OnActivity(call.Close.Name, mock.Anything, mock.Anything).Return(call.Result{Warnings: []string{"first", "second"}}, nil).Once()
	env.OnActivity(call.Close.Name, mock.Anything, mock.Anything).Return(call.Result{Done: true, Warnings: []string{"second", "third"}}, nil).Once()

	env.ExecuteWorkflow(string(spec.ReplaceNodes), struct{}{}, state)

	var result status.Status
	require.NoError(t, env.GetWorkflowResult(&result))
	assert.Equal(t, status.Completed, result.Phase)
	assert.Equal(t, []string{"first", "second", "third"}, result.Warnings)
	assert.Contains(t, details(result, false), "### Warnings\n\n- first\n- second\n- third")
}
