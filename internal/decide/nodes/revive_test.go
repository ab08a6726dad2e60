package nodes

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

// brokenOnBadNodes has every pod of dns down, under a PDB that lets one go, on drifted nodes that run a known bad image.
func brokenOnBadNodes(t *testing.T, nodes ...string) *scene {
	s := newScene(t, 4)
	s.App("dns", nodes, snaptest.Unready)
	s.PDB("dns", "app=dns", snaptest.MaxUnavailable("1"))
	s.ledger.BadImages = []ledger.BadImage{{Source: source("v2", "ami-2")}}
	for i := range 3 {
		s.pool.Machines[i+1].Source = source("v2", "ami-2")
	}
	return s
}

func TestAnUndoStartsSuccessorsForBrokenPodsAndEvictsThemOnceThePDBIsMet(t *testing.T) {
	scene := newScene(t, 1)
	scene.App("dns", []string{"n0", "n0"})
	s := scene.roll("canary: {soak: 1h}")
	s.work()
	s.change("dns-0", s.down)
	s.change("dns-1", s.down)
	s.PDB("dns", "app=dns", snaptest.MaxUnavailable("1"))
	s.r.Abort()
	h := s.r.Holds[0]
	s.edit("n0", func(n *corev1.Node) { mark.Clear(n, s.r.ID) })
	next := func() Batch {
		return s.facts().NextEvictions(Drain{Rollout: s.r, Hold: h, Node: s.Cluster.Node("new-n0")})
	}

	batch := next()
	require.Equal(t, []string{"dns-0", "dns-1"}, takenOut(batch))
	for _, out := range batch.TakeOut {
		s.letGo(s.Patch(out.Pod, mark.TakeOutPatch(out.Pod, out.Deployment.Name, out.Deployment.UID, s.r.ID)))
	}
	batch = next()
	assert.Empty(t, batch.Evict)
	assert.Contains(t, batch.Blockers[0].Message, "default/dns-0 is down, and stays until")

	s.successorOf("dns", "n0")
	s.PDB("dns", "app=dns", snaptest.MinAvailable("1"))
	assert.Equal(t, []string{"dns-0", "dns-1"}, podNames(next().Evict))
}

func TestARolloutOffABadImageRevivesThePeersThatItsPDBNeeds(t *testing.T) {
	s := brokenOnBadNodes(t, "n1", "n2", "n3").roll("")
	assert.Empty(t, s.pass(0).Blockers)
	require.Equal(t, []string{"n1"}, heldNodes(s.r))
	s.r.Holds = nil

	batch := s.next(s.r, s.draining(s.r, "n1"))

	assert.Equal(t, []string{"dns-0", "dns-1", "dns-2"}, takenOut(batch))
	assert.Equal(t, []string{"n2", "n3"}, batch.PeerNodes("n1"))
}

func TestBrokenPodsGetNoSuccessorUnlessTheirNodeIsToBlameAndTwoMayRun(t *testing.T) {
	for name, change := range map[string]func(*scene){
		"the image is not known to be bad": func(s *scene) { s.ledger.BadImages = nil },
		"the strategy is Recreate":         func(s *scene) { s.editApp("dns", recreate) },
	} {
		t.Run(name, func(t *testing.T) {
			s := brokenOnBadNodes(t, "n1", "n2")
			change(s)
			r := s.roll("").r
			batch := s.next(r, s.draining(r, "n1"))
			assert.Empty(t, batch.TakeOut)
			requireOne(t, batch.Blockers, status.PDBBlocked)
		})
	}
}

func TestNewNodesAreShunnedForAsLongAsTheAlarmLasts(t *testing.T) {
	s := alarmed(t, source("v1", "ami-1"), source("v2", "ami-2"))
	require.Equal(t, []Marking{{Node: "new", Suspect: true}}, s.pass(0).Marks)
	s.edit("new", func(n *corev1.Node) { Marking{Suspect: true}.Apply(n, s.r.ID) })
	assert.Equal(t, []string{s.r.ID}, mark.Rollouts(s.Cluster.Node("new")))
	assert.Empty(t, s.pass(time.Second).Marks)

	s.r.Rejudge(s.now)
	assert.Equal(t, []Marking{{Node: "new"}}, s.pass(0).Marks)
}

func TestARevertMakesTheNodesOfACompletedRolloutSuspect(t *testing.T) {
	for name, tt := range map[string]struct {
		next    pool.Source
		suspect bool
	}{
		"the old template":             {source("v1", "ami-1"), true},
		"the old image in a new one":   {source("v3", "ami-1"), true},
		"a newer image":                {source("v3", "ami-3"), false},
		"a newer template, same image": {source("v3", "ami-2"), false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 1)
			s.pool.Machines[0].Source, s.pool.Sources = source("v1", "ami-1"), []pool.Source{source("v2", "ami-2")}
			assert.Empty(t, s.roll("").r.Health.BadNodes)
			s.ledger.Rollouts = nil

			s.pool.Machines[0].Source, s.pool.Sources = source("v2", "ami-2"), []pool.Source{tt.next}

			assert.Equal(t, tt.suspect, s.roll("").r.Health.BadNodes != "")
		})
	}
}

func TestAPlanListsNoPauseForBrokenPodsThatGetSuccessors(t *testing.T) {
	s := brokenOnBadNodes(t, "n0", "n1", "n2", "n3")
	s.change("dns-0", s.up)
	s.PDB("dns", "app=dns", snaptest.MaxUnavailable("1"))

	assert.Empty(t, s.build(replaceSpec("")).Blockers)
}

func TestMembersThatAreTrappedOnBadNodesPauseAtOnce(t *testing.T) {
	s := brokenOnBadNodes(t)
	s.StatefulSet("db", []string{"n1", "n2"}, s.down)
	s.PDB("db", "app=db", snaptest.MaxUnavailable("1"))
	r := s.roll("").r
	h := s.draining(r, "n1")
	assert.True(t, requireOne(t, s.next(r, h).Blockers, status.PDBBlocked).Wait, "they may only be restarting")

	s.now = s.now.Add(5 * time.Second)

	assert.False(t, requireOne(t, s.next(r, h).Blockers, status.PDBBlocked).Wait)
}
