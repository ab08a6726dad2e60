package nodes

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
)

// newZone returns a rollout whose zone c has only the new nodes c1 and c2. The new node a1 comes to zone a after a1Delay.
func newZone(t *testing.T, a1Delay time.Duration) rolling {
	scene := newScene(t, 3)
	s := scene.roll("")
	s.pool.Sources = []pool.Source{source("v2", "ami-2")}
	s.now = s.now.Add(time.Minute)
	s.launch("c1", "c")
	s.launch("c2", "c")
	s.leave("n2")
	s.pass(a1Delay)
	s.launch("a1", "a")
	s.pass(time.Minute)
	return s
}

func (s rolling) losesNewZone() {
	s.edit("c1", s.notReady)
	s.pass(15 * time.Second)
	s.edit("c2", s.notReady)
}

func TestAnOutageOfAZoneWithOnlyNewNodesPausesOnlyUntilItEnds(t *testing.T) {
	s := newZone(t, 0)
	s.losesNewZone()

	b := requireOne(t, s.pass(time.Minute).Blockers, status.NewNodesUnhealthy)
	assert.False(t, b.Manual)
	assert.Contains(t, b.Message, "the new node c1 is down, as is the rest of zone c")
	assert.NotNil(t, HealthWait(s.r, s.r.Holds[0]), "no drain starts meanwhile")
	assert.Empty(t, s.r.Health.Suspects, "an abort would not record a bad image")

	// Each kubelet, once it is back, first reports that it is not ready yet.
	starting := func(n *corev1.Node) { s.setNodeReady(n, corev1.ConditionFalse) }
	s.edit("c2", starting)
	s.pass(25 * time.Second)
	s.edit("c2", s.readyAgain)
	s.pass(5 * time.Second)
	s.edit("c1", starting)
	s.pass(10 * time.Second)
	s.edit("c1", s.readyAgain)
	s.pass(time.Minute)
	assert.Nil(t, s.r.Health.Alarm)
	assert.Empty(t, s.r.Health.Doubt)
}

func TestASecondOutageOfAZoneWithOnlyNewNodesNeedsNoPersonEither(t *testing.T) {
	s := newZone(t, 0)
	for range 2 {
		s.losesNewZone()
		s.pass(time.Minute)
		s.edit("c2", s.readyAgain)
		s.pass(5 * time.Second)
		s.edit("c1", s.readyAgain)
		s.pass(time.Minute)
	}
	assert.Nil(t, s.r.Health.Alarm)
}

func TestWhatAnOutageOfAZoneWithOnlyNewNodesDoesNotExplain(t *testing.T) {
	for name, tt := range map[string]struct {
		a1Delay time.Duration
		happen  func(rolling)
		blamed  string
	}{
		"one node goes down, and its neighbour stays up": {blamed: "c1", happen: func(s rolling) { s.edit("c1", s.notReady) }},
		"the zone's only node goes down": {blamed: "c1", happen: func(s rolling) {
			s.leave("c2")
			s.edit("c1", s.notReady)
		}},
		"a new node in another zone follows": {blamed: "a1", happen: func(s rolling) {
			s.losesNewZone()
			s.pass(time.Minute)
			s.edit("a1", s.notReady)
		}},
		"the other zones have no new node": {blamed: "c1", happen: func(s rolling) {
			s.leave("a1")
			s.losesNewZone()
		}},
		"the other zones' new nodes have another image": {blamed: "c1", happen: func(s rolling) {
			s.pool.Machines[len(s.pool.Machines)-1].Source = source("v2", "ami-3") // a1 is the last.
			s.losesNewZone()
		}},
		"a node of the zone that was up to date before the rollout stays up": {blamed: "c1", happen: func(s rolling) {
			s.join("c0", "c", "")
			s.losesNewZone()
		}},
		"the other zones' new nodes are younger, so their turn may yet come": {
			a1Delay: 5 * time.Minute, blamed: "c1", happen: rolling.losesNewZone,
		},
		"one node stays down after its neighbour is back": {blamed: "c1", happen: func(s rolling) {
			s.losesNewZone()
			s.pass(time.Minute)
			s.edit("c2", s.readyAgain)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newZone(t, tt.a1Delay)
			tt.happen(s)

			b := requireOne(t, s.pass(30*time.Second).Blockers, status.NewNodesUnhealthy)
			require.True(t, b.Manual)
			assert.Contains(t, b.Message, "the new node "+tt.blamed+" was Ready, and no longer is")
			assert.Equal(t, s.pool.Sources, s.r.Health.Suspects)
		})
	}
}
