package nodes

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

func source(template, image string) pool.Source { return pool.Source{Template: template, Image: image} }

// alarmed returns a rollout from one source to another that has stopped because web-0 fails on the node "new".
func alarmed(t *testing.T, from, to pool.Source) rolling {
	s := moved(t, func(s *scene) {
		for i := range s.pool.Machines {
			s.pool.Machines[i].Source = from
		}
		s.pool.Sources = []pool.Source{to}
	})
	s.change("web-0", s.down)
	requireOne(t, s.pass(5*time.Second).Blockers, status.NewNodesUnhealthy)
	return s
}

func (s rolling) abort() {
	s.r.Abort()
	s.r.Rejudge(s.now) // A late resume must not clear the image's name.
	s.ledger.Remove(s.r)
}

func TestWhichLaterRolloutsNeedApproval(t *testing.T) {
	old := source("v1", "ami-1")
	for name, tt := range map[string]struct {
		bad, next pool.Source
		asks      bool
	}{
		"the same again":                               {source("v2", "ami-2"), source("v2", "ami-2"), true},
		"the bad image in another template":            {source("v2", "ami-2"), source("v3", "ami-2"), true},
		"the bad template with another image":          {source("v2", "ami-1"), source("v2", "ami-3"), true},
		"the same hash, with an image that is unknown": {source("v1", "ami-2"), source("v1", ""), true},
		"a revert":                           {source("v2", "ami-2"), old, false},
		"a revert that keeps the good image": {source("v2", "ami-1"), source("v3", "ami-1"), false},
		"a revert of an image parameter":     {source("v1", "ami-2"), old, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := alarmed(t, old, tt.bad)
			s.abort()
			s.restart("web-0", "n0")
			s.leave("new")
			s.pool.Sources = []pool.Source{tt.next}
			p := s.build(replaceSpec(""))
			later := s.roll("")

			admission := later.pass(0)

			assert.Equal(t, tt.asks, len(later.r.Holds) == 0)
			assert.Len(t, p.Blockers, len(admission.Blockers))
			if tt.asks {
				b := requireOne(t, admission.Blockers, status.ApprovalRequired)
				assert.Contains(t, b.Message, "known bad image: the rollout r of ")
				assert.Contains(t, b.Message, "web-0 on new is not ready")
			}
		})
	}
}

func TestAnImageThatIsApprovedAndRollsOutWellIsForgotten(t *testing.T) {
	s := alarmed(t, source("v1", "ami-1"), source("v2", "ami-2"))
	s.abort()
	s.restart("web-0", "n0")
	s.leave("new")
	later := s.roll("")

	later.approve(later.pass(0), t, status.ApprovalRequired)
	later.pass(0)
	require.Len(t, s.ledger.BadImages, 1)
	later.work()

	assert.Equal(t, 3, later.r.Tally.Done)
	assert.Empty(t, s.ledger.BadImages)
}

func TestAnAbortAfterTheAlarmWasDismissedMarksNoImage(t *testing.T) {
	s := alarmed(t, source("v1", "ami-1"), source("v2", "ami-2"))
	assert.Len(t, s.ledger.KnownBad(nil), 1, "other rollouts heed an open alarm")
	s.change("web-0", s.up)
	s.r.Rejudge(s.now)
	s.pass(time.Second)

	s.abort()

	assert.Empty(t, s.ledger.BadImages)
}

func TestAfterARevertTheNodesWithFailingPodsGoFirst(t *testing.T) {
	s := alarmed(t, source("v1", "ami-1"), source("hash", "ami-2"))
	s.abort()
	s.PDB("web", "app=web", snaptest.MaxUnavailable("1"))
	// As in a NodePool whose NodeClass has changed: the hash is the same, and the bad machine has drifted.
	s.pool.Sources, s.pool.Machines[3].Drift = []pool.Source{source("hash", "")}, "AMIDrift"

	assert.Equal(t, "new", s.build(replaceSpec("")).Nodes[0].Name)
	later := s.roll("")
	assert.Empty(t, later.pass(0).Blockers)
	assert.Equal(t, []string{"new"}, heldNodes(later.r))
}

// admitWithoutZones is a turn of admission in which the zones' state cannot be read.
func (s rolling) admitWithoutZones() {
	f := s.facts()
	f.ZonesErr = errors.New("access denied")
	f.Admit(s.r)
}

func TestWhatIsKnownOfTheNewNodesStaysWhileTheZonesCannotBeRead(t *testing.T) {
	for name, happen := range map[string]func(rolling){
		"a doubt": func(s rolling) {
			s.change("web-0", s.down)
			s.pass(time.Second)
		},
		"a pod that was never ready": func(s rolling) {
			s.restart("web-0", "new", s.down)
			s.pass(5 * time.Minute)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := moved(t, func(s *scene) { s.pool.Sources = []pool.Source{source("v2", "ami-2")} })
			happen(s)
			before := s.r.Health

			s.admitWithoutZones()

			assert.Equal(t, before, s.r.Health)
			s.abort()
			assert.Len(t, s.ledger.BadImages, 1)
		})
	}
}

func TestAnApproveEndsTheAlarmWhileTheZonesCannotBeRead(t *testing.T) {
	s := alarmed(t, source("v1", "ami-1"), source("v2", "ami-2"))
	s.approve(s.pass(0), t, status.NewNodesUnhealthy)

	s.admitWithoutZones()

	s.abort()
	assert.Empty(t, s.ledger.BadImages)
}

func TestAnImageThatAllOldNodesRanIsNotRemembered(t *testing.T) {
	same := []pool.Source{source("v1", "ami-1")}
	l := ledger.New()
	l.Rollouts = []*ledger.Rollout{{Stage: ledger.Aborting, Health: ledger.Health{Doubt: "deployment/default/web", OldSources: same, Suspects: same}}}
	assert.Empty(t, l.KnownBad(nil))

	l.Rollouts[0].Health.Suspects = []pool.Source{source("v2", "ami-2")}
	assert.Len(t, l.KnownBad(nil), 1)
}
