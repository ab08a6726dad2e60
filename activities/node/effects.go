package node

import (
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

// maxMoved bounds the pods that one result names.
const maxMoved = 50

// noteEvictions records, for the report, those of a batch's pods that have been evicted or forced.
func (t *task) noteEvictions(batch nodes.Batch) {
	evicted := t.evictor.Evicted()
	for _, pod := range batch.Removed() {
		if !evicted[pod.UID] {
			continue
		}
		t.effects.Evicted++
		if len(t.moved) < maxMoved {
			t.moved = append(t.moved, eviction.Name(pod))
		}
		if w, last := batch.TakesDown[pod.UID]; last {
			t.effects.Downtime = append(t.effects.Downtime, status.Downtime{Workload: w.Object(), Began: t.Now().UTC()})
		}
	}
}
