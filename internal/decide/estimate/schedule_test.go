package estimate

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const s = time.Second

// alike returns nodes that boot in a minute and have these pods each.
func alike(count int, moves ...*Move) []Node {
	return slices.Repeat([]Node{{Boot: 60 * s, Moves: moves}}, count)
}

func TestHowLongWorkTakes(t *testing.T) {
	free := &Move{Start: 10 * s, Stop: 4 * s}
	single := func(order Order) *Move {
		return &Move{Start: 10 * s, Stop: 4 * s, Order: order, Limit: "pdb", AtOnce: 1}
	}
	pair := &Move{Start: 10 * s, Limit: "pdb", AtOnce: 2}
	slowStop := &Move{Start: 10 * s, Stop: 30 * s, Limit: "pdb", AtOnce: 1}
	for name, c := range map[string]struct {
		Work
		want time.Duration
	}{
		"waves":                     {Work{Nodes: alike(5, free), InFlight: 2, Disrupted: 2}, 3 * 71 * s},
		"boots ahead of their slot": {Work{Nodes: alike(2, free), InFlight: 2, Disrupted: 1}, (60 + 2*11) * s},
		"a budget with no room":     {Work{Nodes: alike(2, free)}, 2 * 71 * s},
		"a PDB across nodes":        {Work{Nodes: alike(3, single(Together)), InFlight: 3, Disrupted: 3}, 91 * s},
		"a PDB of two":              {Work{Nodes: alike(1, pair, pair, pair)}, 81 * s},
		"stops overlap under a PDB": {Work{Nodes: alike(1, slowStop, slowStop)}, (60 + 10 + 30 + 1) * s},
		"members stop first":        {Work{Nodes: alike(3, single(StopFirst)), InFlight: 3, Disrupted: 3}, (60 + 3*14 + 1) * s},
		"a successor starts first":  {Work{Nodes: alike(1, single(StartFirst))}, 75 * s},
		"load balancers":            {Work{Nodes: alike(1, free), BalancerDelay: 60 * s}, 121 * s},
		"a canary goes alone":       {Work{Nodes: alike(3, free), InFlight: 3, Disrupted: 3, StageEnds: []int{1}}, 2 * 71 * s},
		"a refill":                  {Work{Nodes: []Node{{Boot: 60 * s, Refilled: true, Moves: []*Move{free}}}}, 81 * s},
		"one zone at a time": {Work{
			Nodes: []Node{{Zone: "a", Boot: 60 * s}, {Zone: "a", Boot: 60 * s}, {Zone: "b", Boot: 60 * s}}, InFlight: 3, Disrupted: 3, MaxZones: 1,
		}, 2 * 61 * s},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, slices.Max(c.Finishes())) })
	}
}

func TestFullGraceTakesThePlaceOfTheKnownStop(t *testing.T) {
	w := Work{Nodes: alike(2, &Move{Stop: 5 * s, Grace: 30 * s})}

	assert.Equal(t, []time.Duration{66 * s, 132 * s}, w.Finishes())
	assert.Equal(t, []time.Duration{91 * s, 182 * s}, w.FinishesWithFullGrace())
}
