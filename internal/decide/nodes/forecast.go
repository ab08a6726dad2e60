package nodes

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pace"
	"github.com/tidegate/tidegate/internal/decide/budget"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// Forecast times what an open rollout has left to do. Unlike a plan it places no pods, which takes seconds in a large
// cluster. So it expects a launch for every node that may need one, and nodes in flight count as not begun.
func (f *Facts) Forecast(r *ledger.Rollout) pace.Forecast {
	b := &builder{trial: f.newTrial(r)}
	pending := f.remaining(r).nodes
	board := budget.NewBoard(f.Facts)
	var free []string
	for _, node := range pending {
		if !board.Taken(node.Name) {
			free = append(free, node.Name)
		}
	}
	disrupted, surge := board.Peaks(r, free)
	line := b.newTimeline(disrupted, min(surge, f.surgeUnderCeilings(r, surge)))
	add := func(node *corev1.Node) { line.addNode(node, snapshot.Zone(node), bringsNodes(r) || evacuating(r)) }

	for _, h := range r.Holds {
		if node := f.Held(h); node != nil {
			add(node)
		}
	}
	queue := b.newStartQueue(pending)
	for node := queue.next(); node != nil; node = queue.next() {
		queue.started(node)
		add(node)
	}
	forecast := pace.NewForecast(line.Finishes())
	forecast.Wave, forecast.BootUnknown = line.InFlight, line.bootUnknown
	return forecast
}

// surgeUnderCeilings returns how many replacements the pools have room for, with those that the rollout has launched.
// No pool counts for more than wanted.
func (f *Facts) surgeUnderCeilings(r *ledger.Rollout, wanted int) int {
	room := len(filter(r.Holds, func(h *ledger.Hold) bool { return h.Replacement.ID != "" }))
	for _, ref := range r.Pools {
		if state := f.Pools[ref]; state != nil {
			room += min(state.Ceiling.Room, wanted)
		}
	}
	return room
}
