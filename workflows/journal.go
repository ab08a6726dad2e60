package workflows

import (
	"time"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/status"
)

// journal is what has happened in this run. It is not carried across continue-as-new and adds nothing to the history:
// a replay makes it again.
type journal struct {
	status.Journal
	// openNodes and openPauses are the positions of the records that have not ended.
	openNodes, openPauses []int
}

// observeNodes ends every open record, and then opens those of the nodes in flight again.
func (j *journal) observeNodes(now time.Time, rollout string, nodes []*nodeEntry) {
	position := map[string]int{}
	for _, i := range j.openNodes {
		position[j.Nodes[i].WorkflowID] = i
		j.Nodes[i].Ended = now
	}
	j.openNodes = j.openNodes[:0]
	for _, n := range nodes {
		id := call.NodeID(rollout, n.Task)
		i, known := position[id]
		if !known {
			i = len(j.Nodes)
			j.Nodes = append(j.Nodes, status.NodeRecord{Name: n.Task.Node, Zone: n.Task.Zone, WorkflowID: id})
		}
		record := &j.Nodes[i]
		record.Effects, record.Ended = n.Report.Effects, time.Time{}
		record.Steps = append(record.Steps, n.Report.stepsAfter(record.Steps)...)
		j.openNodes = append(j.openNodes, i)
	}
}

// observePauses ends every open record, and then opens those of the open pauses again, in their latest wording.
func (j *journal) observePauses(now time.Time, pauses []pause) {
	position := map[string]int{}
	for _, i := range j.openPauses {
		position[j.Pauses[i].ID] = i
		j.Pauses[i].Ended = now
	}
	j.openPauses = j.openPauses[:0]
	for _, p := range pauses {
		i, known := position[p.ID]
		if !known {
			i = len(j.Pauses)
			j.Pauses = append(j.Pauses, status.PauseRecord{})
		}
		j.Pauses[i] = status.PauseRecord{Pause: p.Pause}
		j.openPauses = append(j.openPauses, i)
	}
}
