package workflows

import (
	"cmp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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
	_, err := runNodeReporting(call.NodeInput{Task: call.Task{Route: route, Replacement: true}}, nil, answer, func(r report) {
		mu.Lock()
		defer mu.Unlock()
		reports = append(reports, r)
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
