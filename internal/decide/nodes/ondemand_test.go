package nodes

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

func TestNoNodeCountsOnRoomInAReplacementOfUnknownSize(t *testing.T) {
	s := newScene(t, 2)
	s.pool.OnDemand = true
	s.Deployment("web", []string{"n0", "n1"}, snaptest.Requests("cpu=100m"))
	r := s.open("r", replaceSpec("budget: {maxDisrupted: 2}"))

	s.facts().Admit(r)
	require.Len(t, r.Holds, 2)
	for _, h := range r.Holds {
		assert.True(t, h.Surges(), h.Node)
		assert.Len(t, s.facts().Need(r, h).Pods, 1, h.Node)
	}
}

func TestMaxZonesLetsTheOpenZoneBootEarly(t *testing.T) {
	s := newScene(t, 4)
	s.pool.OnDemand = true
	s.Deployment("web", []string{"n0", "n1", "n2", "n3"}, snaptest.Requests("cpu=100m"))
	r := s.open("r", replaceSpec("budget: {maxDisrupted: 1, maxSurge: 2, maxZones: 1}"))

	s.facts().Admit(r)

	assert.Equal(t, []string{"n0", "n3"}, heldNodes(r))
}

func TestAKarpenterNodeIsUsableOnlyOnceInitialized(t *testing.T) {
	s := newScene(t, 0)
	starting := s.Node("starting", "a", snaptest.NodeLabels("karpenter.sh/nodepool=web"))
	ready := s.Node("ready", "a", snaptest.NodeLabels("karpenter.sh/nodepool=web,karpenter.sh/initialized=true"))
	assert.Equal(t, "has not been initialized by Karpenter", s.facts().Unusable(starting))
	assert.Empty(t, s.facts().Unusable(ready))
}
