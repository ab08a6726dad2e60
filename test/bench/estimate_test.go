//go:build bench

package bench_test

import (
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

// estimateTarget is how far off an estimate may be, in percent of the time that the rollout took.
const estimateTarget = 25

// estimates are what tidegate expected of a rollout beside what it took, all in seconds from the order to start.
type estimates struct {
	// planned is the plan's, and halfway the status's once half of the nodes were done.
	planned, halfway, took float64
}

func (e estimates) String() string {
	return fmt.Sprintf("estimated at %.0f s by the plan and %.0f s halfway", e.planned, e.halfway)
}

func (e estimates) percentOff(estimate float64) float64 {
	return 100 * math.Abs(estimate-e.took) / e.took
}

// plannedSeconds returns the plan's estimate for a spec.
func (c *cluster) plannedSeconds(spec string) float64 {
	result := c.Pipe(spec, "tidegate", "plan", "-f", "-", "-o", "json")
	var plan nodes.Plan
	require.NoError(c.t, json.Unmarshal([]byte(result.Stdout), &plan), "%s", result)
	require.NotNil(c.t, plan.Estimate, "%s", result)
	return float64(plan.Estimate.Seconds)
}

// watchEstimatedEnd asks for the status every two seconds, until half of the nodes are done and it has an estimated
// end. The function that it returns gives that end in seconds from now, or NaN if there was none.
func (c *cluster) watchEstimatedEnd() func() float64 {
	began, seconds := time.Now(), math.NaN()
	done := make(chan struct{})
	go func() {
		defer close(done)
		for c.Context().Err() == nil {
			time.Sleep(2 * time.Second)
			var s status.Status
			answer, err := c.Temporal.QueryWorkflow(c.Context(), rolloutID, "", status.Query)
			if err != nil || answer.Get(&s) != nil {
				continue // It may not have started yet.
			}
			if s.Phase.Final() {
				return
			}
			if 2*s.Progress.Done >= s.Progress.Total && !s.EstimatedEnd.IsZero() {
				seconds = s.EstimatedEnd.Sub(began).Seconds()
				return
			}
		}
	}()
	return func() float64 {
		<-done
		return seconds
	}
}

// reportEstimates prints how far off a series' estimates were.
func reportEstimates[T fmt.Stringer](name string, s *series[T], of func(T) estimates) {
	planError := s.median(func(result T) float64 { return of(result).percentOff(of(result).planned) })
	statusError := s.median(func(result T) float64 { return of(result).percentOff(of(result).halfway) })
	report(name+": the plan's estimate is off by", planError, "%", atMost(estimateTarget))
	report(name+": the status's estimate, halfway, is off by", statusError, "%", atMost(estimateTarget))
}
