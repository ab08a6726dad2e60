package workflows

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/status"
)

func TestTheStateOfManyStuckNodesIsCarriedWholeAndSmall(t *testing.T) {
	for _, nodes := range []int{1, 500} {
		var state, carried rolloutState
		for id := range nodes {
			b := status.Blocker{Node: fmt.Sprint("node-", id), Message: strings.Repeat("stuck ", 100)}
			var p pauses
			p.show([]status.Blocker{b, b, b}, 0, b.Node, time.Unix(0, 0))
			state.Nodes = append(state.Nodes, &nodeEntry{Task: call.Task{Hold: id}, Report: report{Pauses: p.Open}})
		}
		data, err := json.Marshal(&state)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(data, &carried))
		assert.Equal(t, state.Nodes, carried.Nodes)
		assert.Less(t, len(data), 512<<10)
		assert.Equal(t, nodes == 1, strings.Contains(string(data), "stuck"), "only a long list is compressed")
	}
}
