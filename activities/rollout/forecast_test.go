package rollout_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/activities/rollout"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pace"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/lab/steptest"
)

func TestAdmitSendsAForecastOnlyWhenTheSettingsHaveChanged(t *testing.T) {
	s := steptest.New(t, steptest.Node("a"), steptest.Node("b"), steptest.Node("c"))
	r := steptest.Rollout(t, spec.ScaleDownNodes, `{"pools": ["asg/web"], "to": 2}`)
	r.Work.Targets = r.Work.Targets.With(steptest.Machine("a").Entry())
	s.Store(r)
	forecast := func(forecasted string) *pace.Forecast {
		admitted, err := (&rollout.Steps{Loop: s.Loop}).Admit(t.Context(), call.AdmitRequest{Rollout: steptest.Key, Forecasted: forecasted})
		require.NoError(t, err)
		return admitted.Queue.Forecast
	}

	first := forecast("")
	require.NotNil(t, first)
	assert.Equal(t, 1, first.Nodes)
	assert.Nil(t, forecast(first.Basis))

	s.Change(func(_ *ledger.Ledger, r *ledger.Rollout) { r.Spec.StartFirst = spec.StartFirstNever })
	assert.NotNil(t, forecast(first.Basis))
}
