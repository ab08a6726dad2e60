package workflows

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
)

func TestAWaitForOtherNodesIsAPauseOnlyWhileOneIsStuck(t *testing.T) {
	ahead, behind := &nodeEntry{}, &nodeEntry{Report: report{Pauses: []pause{{Key: "behind", Behind: true}}}}
	r := &rollout{rolloutState: rolloutState{Queue: call.Queue{Stage: ledger.Active}, Nodes: nodeEntries{ahead, behind}}}
	assert.Empty(t, r.allPauses())

	ahead.Report.Pauses = []pause{{Key: "stuck"}}
	assert.Len(t, r.allPauses(), 2)
	assert.Equal(t, status.Paused, r.phase(true))

	r.Nodes = nodeEntries{behind}
	assert.Empty(t, r.allPauses(), "the node ahead is done, and the other has yet to say that it goes on")
	assert.Equal(t, status.Running, r.phase(true))
}

func TestAnApprovalThatComesBackKeepsItsAge(t *testing.T) {
	asked := time.Date(2026, time.January, 5, 8, 0, 0, 0, time.UTC)
	r := &rollout{}
	r.PauseIDs = []pauseID{{ID: "p1", Since: asked}, {ID: "p3", First: "p1"}}
	r.Pauses.Open = []pause{{Pause: status.Pause{ID: "p3", Reason: status.ApprovalRequired, Since: asked.Add(time.Hour)}}}

	assert.Equal(t, asked, r.allPauses()[0].Since)
}
