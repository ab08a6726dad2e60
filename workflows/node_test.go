package workflows

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/workflow"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/workload"
)

// stepAnswer gives the result of the step of that name.
type stepAnswer func(env *testsuite.TestWorkflowEnvironment, name string, req call.NodeRequest) call.NodeResult

// runNode runs a node's workflow on steps that answer as the test says, and returns those it took.
func runNode(in call.NodeInput, carried *nodeState, answer stepAnswer) (taken []string, err error) {
	return runNodeReporting(in, carried, answer, func(report) error { return nil })
}

// runNodeReporting is runNode, and passes on each report that the node sends. If hear returns an error, the sending fails.
func runNodeReporting(in call.NodeInput, carried *nodeState, answer stepAnswer, hear func(report) error) (taken []string, err error) {
	env := newEnvironment()
	env.RegisterWorkflowWithOptions(Node, workflow.RegisterOptions{Name: call.NodeWorkflow})
	for _, s := range []stage{launch, usable, cordon, drain, settle, detach, terminate, refill, release, undo} {
		env.RegisterActivityWithOptions(func(_ context.Context, in call.Input[call.NodeRequest]) (call.NodeResult, error) {
			taken = append(taken, s.activity.Name)
			return answer(env, s.activity.Name, in.Request), nil
		}, activity.RegisterOptions{Name: s.activity.Name})
	}
	env.RegisterActivityWithOptions(func(_ context.Context, sent call.NodeReport) error {
		var r report
		if err := json.Unmarshal(sent.JSON, &r); err != nil {
			return err
		}
		return hear(r)
	}, activity.RegisterOptions{Name: call.SendReport})
	env.ExecuteWorkflow(call.NodeWorkflow, in, carried)
	return taken, env.GetWorkflowError()
}

var finished = call.NodeResult{Result: call.Result{Done: true}}

func TestARevokedHoldTakesNoFurtherStepButTheUndo(t *testing.T) {
	in := call.NodeInput{Task: call.Task{Route: ledger.Replace, Replacement: true}}
	taken, err := runNode(in, nil, func(_ *testsuite.TestWorkflowEnvironment, name string, _ call.NodeRequest) call.NodeResult {
		return call.NodeResult{Result: finished.Result, Revoked: name == "Drain"}
	})
	assert.True(t, temporal.IsCanceledError(err), "the UI must not draw it as done: %v", err)
	assert.Equal(t, []string{"Launch", "AwaitUsable", "Cordon", "Drain", "Undo"}, taken)
}

func TestANodeUnderAFlappingPDBContinuesAsNewWhereItWas(t *testing.T) {
	in := call.NodeInput{Task: call.Task{Hold: 7, Route: ledger.Refill, Replacement: true}}
	workloads := []workload.Owner{{Name: "db"}}
	flaps := 0
	_, err := runNode(in, nil, func(env *testsuite.TestWorkflowEnvironment, name string, _ call.NodeRequest) call.NodeResult {
		if name == "Cordon" {
			return call.NodeResult{Result: finished.Result, Workloads: workloads}
		}
		flaps++
		env.SetContinueAsNewSuggested(flaps == 5)
		return call.NodeResult{Result: call.Result{Blockers: make([]status.Blocker, flaps%2)}}
	})
	continued, ok := errors.AsType[*workflow.ContinueAsNewError](err)
	require.True(t, ok, "%v", err)
	var carried *nodeState
	require.NoError(t, converter.GetDefaultDataConverter().FromPayloads(continued.Input, &in, &carried))
	assert.Equal(t, "n7p3", carried.Pauses.Open[0].ID, "a pause that comes back has a new ID")

	taken, err := runNode(in, carried, func(_ *testsuite.TestWorkflowEnvironment, name string, req call.NodeRequest) call.NodeResult {
		if name == "Settle" {
			assert.Equal(t, workloads, req.Workloads)
		}
		return finished
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"Drain", "Detach", "Terminate", "AwaitRefill", "Settle", "Release"}, taken)
}

func TestANodeOnAnUnknownRouteTakesNoStep(t *testing.T) {
	for _, unknown := range []ledger.Route{"", "Reboot"} {
		in := call.NodeInput{Task: call.Task{Node: "n1", Route: unknown}}
		taken, err := runNode(in, nil, func(*testsuite.TestWorkflowEnvironment, string, call.NodeRequest) call.NodeResult { return finished })
		require.ErrorContains(t, err, "which this release does not know")
		assert.Empty(t, taken)
	}
}

func TestTheStagesOfARouteMatchItsProperties(t *testing.T) {
	require.NotEmpty(t, routes)
	for name, r := range routes {
		assert.NotEqual(t, name.KeepsNode(), name.Terminates(), name)
		assert.Equal(t, name.Terminates(), slices.Contains(r.stages, terminate), name)
		assert.Equal(t, name.AwaitsRefill(), slices.Contains(r.stages, refill), name)
	}
}

func TestEveryStageIsAmongTheStepsThatGetMetrics(t *testing.T) {
	for _, r := range routes {
		for _, s := range r.stages {
			assert.Contains(t, call.NodeSteps(), s.activity)
		}
	}
}

func TestEveryKindHasItsWorkflow(t *testing.T) {
	assert.ElementsMatch(t, spec.Kinds(), slices.Collect(maps.Keys(rolloutWorkflows)))
}

func TestARouteCannotBeDefinedTwice(t *testing.T) {
	assert.Panics(t, func() { addRoute(ledger.Remove, route{}) })
}

func TestANodeWhoseUndoComesTooLateEndsAsDone(t *testing.T) {
	in := call.NodeInput{Task: call.Task{Route: ledger.Remove}}
	taken, err := runNode(in, nil, func(_ *testsuite.TestWorkflowEnvironment, name string, _ call.NodeRequest) call.NodeResult {
		late := name == "Terminate"
		return call.NodeResult{Result: finished.Result, Revoked: late, Effects: status.Effects{DoneAnyway: late}}
	})
	require.NoError(t, err)
	assert.Contains(t, taken, "Undo")
}

func TestANodeWithNoVolumeLeftTakesNoDetachStep(t *testing.T) {
	in := call.NodeInput{Task: call.Task{Route: ledger.Remove}}
	taken, err := runNode(in, nil, func(_ *testsuite.TestWorkflowEnvironment, name string, _ call.NodeRequest) call.NodeResult {
		return call.NodeResult{Result: finished.Result, Detached: name == "Settle"}
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"Cordon", "Drain", "Settle", "Terminate", "Release"}, taken)
}
