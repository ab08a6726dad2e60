package workflows

import (
	"cmp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
)

// reportsOn returns what a node with a replacement reports on a route. The step called slow names a wait before it is done.
func reportsOn(t *testing.T, route ledger.Route, slow string) (reports []report) {
	var mu sync.Mutex
	waited := false
	answer := func(_ *testsuite.TestWorkflowEnvironment, name string, _ call.NodeRequest) call.NodeResult {
		switch {
		case name == slow && !waited:
			waited = true
			return call.NodeResult{WaitingFor: "something"}
		case name == "Drain":
			return call.NodeResult{Result: finished.Result, Effects: status.Effects{Evicted: 4}}
		}
		return finished
	}
	_, err := runNodeReporting(call.NodeInput{Task: call.Task{Route: route, Replacement: true}}, nil, answer, func(r report) error {
		mu.Lock()
		defer mu.Unlock()
		reports = append(reports, r)
		return nil
	})
	require.NoError(t, err)
	slices.SortFunc(reports, func(a, b report) int { return cmp.Compare(a.Serial, b.Serial) })
	return reports
}

func TestABriefStepHasNoReportOfItsOwnButIsInTheJournal(t *testing.T) {
	for slow, want := range map[string][]status.Step{
		"":       {status.Draining, status.Terminating},
		"Cordon": {status.Cordoning, status.Draining, status.Terminating},
		"Settle": {status.Draining, status.Settling, status.Terminating},
	} {
		var j journal
		node := &nodeEntry{Report: report{Step: status.Launching}}
		j.observeNodes(time.Time{}, "web", []*nodeEntry{node})
		var reported, recorded []status.Step
		for _, node.Report = range reportsOn(t, ledger.Replace, slow) {
			reported = append(reported, node.Report.Step)
			j.observeNodes(time.Time{}, "web", []*nodeEntry{node})
		}
		for _, s := range j.Nodes[0].Steps {
			recorded = append(recorded, s.Step)
		}
		assert.Equal(t, want, reported, slow)
		assert.Equal(t, []status.Step{status.Launching, status.Cordoning, status.Draining, status.Settling, status.Terminating}, recorded, slow)
	}
}

func TestARouteThatEndsWithABriefStepStillReportsItsEvictions(t *testing.T) {
	reports := reportsOn(t, ledger.Evacuate, "")
	last := reports[len(reports)-1]
	assert.Equal(t, status.Settling, last.Step)
	assert.Equal(t, 4, last.Effects.Evicted)
}

func TestANodeWhoseReportsAreLostFinishesAndRepeatsItsPause(t *testing.T) {
	drains := 0
	pausedTwice := func(_ *testsuite.TestWorkflowEnvironment, name string, _ call.NodeRequest) call.NodeResult {
		if name == "Drain" && drains < 2 {
			drains++
			return call.NodeResult{Result: call.Result{Blockers: make([]status.Blocker, 1)}}
		}
		return finished
	}
	var mu sync.Mutex
	var pauseIDs []string
	loseReport := func(r report) error {
		mu.Lock()
		defer mu.Unlock()
		for _, p := range r.Pauses {
			pauseIDs = append(pauseIDs, p.ID)
		}
		return temporal.NewNonRetryableApplicationError("the signal was refused", "", nil)
	}

	taken, err := runNodeReporting(call.NodeInput{Task: call.Task{Hold: 7, Route: ledger.Remove}}, nil, pausedTwice, loseReport)
	require.NoError(t, err)
	assert.Contains(t, taken, "Release")
	assert.Equal(t, []string{"n7p1", "n7p1"}, pauseIDs, "hold 7's first pause is reported twice, under one ID")
}
