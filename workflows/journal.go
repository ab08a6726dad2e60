package workflows

import (
	"slices"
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

// observe brings the records into line with the nodes in flight and the open pauses.
func (j *journal) observe(now time.Time, rollout string, nodes []*nodeEntry, pauses []pause) {
	position := map[string]int{}
	for _, i := range j.openNodes {
		position[j.Nodes[i].WorkflowID], j.Nodes[i].Ended = i, now
	}
	j.openNodes = j.openNodes[:0]
	for _, n := range nodes {
		id := call.NodeID(rollout, n.Task)
		i, known := position[id]
		if !known {
			i, j.Nodes = len(j.Nodes), append(j.Nodes, status.NodeRecord{Name: n.Task.Node, Zone: n.Task.Zone, WorkflowID: id})
		}
		record := &j.Nodes[i]
		record.Effects, record.Ended = n.Report.Effects, time.Time{}
		if !known || record.Steps[len(record.Steps)-1].Step != n.Report.Step {
			record.Steps = append(record.Steps, status.StepRecord{Step: n.Report.Step, Began: n.Report.Since})
		}
		j.openNodes = append(j.openNodes, i)
	}

	wereOpen := j.openPauses
	for _, i := range wereOpen {
		j.Pauses[i].Ended = now
	}
	j.openPauses = nil
	for _, p := range pauses {
		i := len(j.Pauses)
		if at := slices.IndexFunc(wereOpen, func(i int) bool { return j.Pauses[i].ID == p.ID }); at >= 0 {
			i = wereOpen[at]
		} else {
			j.Pauses = append(j.Pauses, status.PauseRecord{})
		}
		j.Pauses[i] = status.PauseRecord{Pause: p.Pause}
		j.openPauses = append(j.openPauses, i)
	}
}
