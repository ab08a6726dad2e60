//go:build bench

package bench_test

import (
	"fmt"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
)

// histories is what a rollout has stored in Temporal.
type histories struct {
	eventsANode, rolloutEventsANode, longestRun float64
	// largestKiB is the size of the largest event, which no payload can exceed.
	largestKiB float64
}

func (h histories) String() string {
	return fmt.Sprintf("%.0f events a node, %.0f of them the rollout's, %.0f in the longest run and %.0f KiB in the largest",
		h.eventsANode, h.rolloutEventsANode, h.longestRun, h.largestKiB)
}

// readHistories goes through each run of the rollout, from the last to the first, and each of its children.
func readHistories(t *trial, temporal client.Client, nodes int) histories {
	var h histories
	var read func(id, run string)
	read = func(id, run string) {
		var count float64
		var children []string
		earlier := ""
		for events := temporal.GetWorkflowHistory(t.Context(), id, run, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); count++ {
			event, err := events.Next()
			require.NoError(t, err)
			h.largestKiB = max(h.largestKiB, float64(event.Size())/1024)
			if started := event.GetWorkflowExecutionStartedEventAttributes(); started != nil {
				earlier = started.GetContinuedExecutionRunId()
			}
			if child := event.GetChildWorkflowExecutionStartedEventAttributes(); child != nil {
				children = append(children, child.GetWorkflowExecution().GetWorkflowId())
			}
		}
		h.eventsANode, h.longestRun = h.eventsANode+count/float64(nodes), max(h.longestRun, count)
		if id == rolloutID {
			h.rolloutEventsANode += count / float64(nodes)
		}
		for _, child := range children {
			read(child, "")
		}
		if earlier != "" {
			read(id, earlier)
		}
	}
	read(rolloutID, "")
	return h
}
