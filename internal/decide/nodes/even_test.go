package nodes

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
)

func blindScene(t *testing.T) *scene {
	s := newScene(t, 9)
	s.pool.Blind, s.pool.Guards = true, []string{pool.Rebalance}
	return s
}

func TestAPoolThatChoosesZonesReplacesOneZonesNodesInTurn(t *testing.T) {
	for nodes, want := range map[string][]string{"[n0, n3, n6]": {"n0"}, "[n0, n1, n2]": {"n0", "n1", "n2"}} {
		s := blindScene(t)
		r := s.open("r", replaceSpec("budget: {maxDisrupted: 3}\nnodes: "+nodes))
		assert.Empty(t, s.facts().Admit(r).Blockers)
		assert.Equal(t, want, heldNodes(r))
	}
}

func TestAReplacementInTheWrongZoneIsReplacedOnce(t *testing.T) {
	s := blindScene(t)
	r := s.open("r", replaceSpec("nodes: [n2]"))
	arrive := func(name, zone string) {
		s.join(name, zone, "")
		s.pool.Machines[len(s.pool.Machines)-1].Created = s.now.Add(time.Minute)
	}
	s.leave("n2")
	arrive("misplaced", "a")

	s.facts().Admit(r)
	require.Equal(t, []string{"misplaced"}, heldNodes(r))
	h := r.Holds[0]
	assert.Equal(t, "c", h.ReplacementZone)

	// Zone c has no capacity, so the pool launches elsewhere.
	arrive("no-better", "b")
	h.State, h.Replacement.ID = ledger.Launched, "no-better"
	s.facts().Admit(r)
	require.Equal(t, ledger.Requeued, h.Revoked)
	s.leave("no-better")
	r.Release(h, s.now)

	s.facts().Admit(r)
	assert.Empty(t, r.Holds)
	assert.Equal(t, ledger.Tally{Total: 1, Done: 1}, r.Tally)
}

func TestASizeBelowTheStartAdmitsNothing(t *testing.T) {
	s := newScene(t, 3)
	r := s.open("r", replaceSpec(""))
	s.pool.Size, s.pool.Excess = 2, 1

	blockers := s.facts().Admit(r).Blockers

	require.NotEmpty(t, blockers)
	assert.Equal(t, status.CompetingController, blockers[0].Reason)
	assert.Contains(t, blockers[0].Message, "to 2 while it has 3 machines")
	assert.Empty(t, r.Holds)
}
