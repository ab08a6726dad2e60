package workflows

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pace"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
)

func TestTheStatusKeepsAnEstimatedEndFromOneForecast(t *testing.T) {
	env, state := openRollout(nil)
	began := env.Now()
	forecast := &pace.Forecast{Basis: "b", Nodes: 2, Wave: 1, Milestones: []time.Duration{time.Hour, 2 * time.Hour}}
	var forecasted []string
	answer := func(after time.Duration, done int, forecast *pace.Forecast) {
		env.OnActivity(call.Admit.Name, mock.Anything, mock.Anything).After(after).Once().
			Return(func(_ context.Context, in call.Input[call.AdmitRequest]) (call.Admitted, error) {
				forecasted = append(forecasted, in.Request.Forecasted)
				queue := &call.Queue{Stage: ledger.Active, Tally: ledger.Tally{Total: 2, Done: done}, Forecast: forecast}
				return call.Admitted{Result: call.Result{Done: done == 2}, Queue: queue}, nil
			})
	}
	answer(0, 0, forecast)
	answer(2*time.Hour, 1, nil)
	answer(2*time.Hour, 2, nil)
	for at, want := range map[time.Duration]time.Duration{time.Hour: 2 * time.Hour, 3 * time.Hour: 4 * time.Hour} {
		env.RegisterDelayedCallback(func() {
			var s status.Status
			reply, err := env.QueryWorkflow(status.Query)
			require.NoError(t, err)
			require.NoError(t, reply.Get(&s))
			assert.WithinDuration(t, began.Add(want), s.EstimatedEnd, time.Minute)
		}, at)
	}

	env.ExecuteWorkflow(string(spec.ReplaceNodes), struct{}{}, state)

	var result status.Status
	require.NoError(t, env.GetWorkflowResult(&result))
	assert.Zero(t, result.EstimatedEnd)
	assert.Equal(t, []string{"", "b", "b"}, forecasted)
}
