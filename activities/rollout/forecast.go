package rollout

import (
	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pace"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

// forecastBasis is what can change in an open rollout, and makes its forecast useless when it does.
type forecastBasis struct {
	Stage      ledger.Stage
	Budget     spec.Budget
	StartFirst spec.StartFirst
	// PoolsUnlisted and FenceDown are an evacuation's, which knows neither its pools nor its targets at first.
	PoolsUnlisted, FenceDown bool
}

func basisOf(r *ledger.Rollout) string {
	return wait.Digest(forecastBasis{r.Stage, r.Spec.Budget, r.Spec.StartFirst, r.Fence.PoolsUnlisted, r.Fence.Raised.IsZero()})
}

// newForecast returns a forecast if the workflow has none for the rollout's settings, or else nil. That is no news by
// itself: it goes with the next result, and so adds no event to the history.
func (a *admitter) newForecast(l *ledger.Ledger, d *decision) *pace.Forecast {
	basis := basisOf(d.rollout)
	if basis == a.forecasted {
		return nil
	}
	if a.forecast == nil || a.forecast.Basis != basis {
		a.forecast = nil
		// An estimate must not hold a rollout up. If the cache cannot be used now, the next turn tries again.
		_ = d.sight.Decide(l, func(f *nodes.Facts) {
			a.forecast = new(f.Forecast(d.rollout))
			a.forecast.Basis = basis
		})
	}
	return a.forecast
}
