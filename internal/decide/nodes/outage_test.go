package nodes

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

// evacuate starts an evacuation of the zone c, and raises its fence.
func (s *scene) evacuate(more string) *ledger.Rollout {
	r := s.open("leave", "kind: EvacuateZone\nzone: c\nbudget: {maxDisrupted: 100%}\n"+more)
	for _, m := range s.facts().Admit(r).Marks {
		s.edit(m.Node, func(n *corev1.Node) { m.Apply(n, r.ID) })
	}
	return r
}

func (s *scene) shiftedFacts() *Facts {
	f := s.facts()
	f.Impaired = map[string]string{"c": "a shift"}
	return f
}

func rejected(pod *corev1.Pod) {
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse}}}
}

// lateOutage has n2 dead, its pod evicted by Kubernetes, and that pod's successor Pending.
func lateOutage(t *testing.T, options ...func(*corev1.Pod)) *scene {
	s := newScene(t, 3)
	pods := s.Deployment("web", []string{"n0", "n1", "n2", ""}, options...)
	s.edit("n2", snaptest.Unreachable)
	snaptest.Edit(s.Builder, pods[2], snaptest.Terminating)
	snaptest.Edit(s.Builder, pods[3], rejected)
	return s
}

func TestAnEvacuationLateInAnOutageAddsRoomForThePodsThatArePendingByThen(t *testing.T) {
	s := lateOutage(t, snaptest.Requests("cpu=3"))
	assert.Equal(t, 1, s.build("kind: EvacuateZone\nzone: c").Launches)

	r := s.evacuate("")
	assert.Empty(t, s.facts().Admit(r).Blockers)
	require.Len(t, r.Holds, 1)
	assert.True(t, r.Holds[0].Surges())
}

func TestRespreadRecreatesAPodThatWasPendingBeforeTheFence(t *testing.T) {
	for more, evicted := range map[string][]string{"": nil, "respread: true": {"web-3"}} {
		s := lateOutage(t, snaptest.Spread(corev1.LabelTopologyZone))
		r := s.evacuate(more)
		assert.Empty(t, s.facts().Admit(r).Blockers, "a pod that is Pending already holds nothing up")
		s.ledger.GrantSlot(r.Holds[0])
		assert.Equal(t, evicted, podNames(s.next(r, r.Holds[0]).Evict), more)
	}
}

func TestRespreadEvictsNothingWhileTheWebhookIsDown(t *testing.T) {
	s := newScene(t, 3)
	s.Deployment("web", []string{"n0", "n1", "n2"}, snaptest.Spread(corev1.LabelTopologyZone))
	r := s.evacuate("respread: true")
	h := s.draining(r, "n2")
	assert.Len(t, s.next(r, h).Evict, 1)

	f := s.facts()
	f.WebhookErr = errors.New("connection refused")
	assert.Empty(t, f.NextEvictions(Drain{Rollout: r, Hold: h, Node: s.Cluster.Node("n2")}).Evict)
}

func TestANodeThatCountsOnAnothersReplacementWaitsUntilThatIsUp(t *testing.T) {
	s := newScene(t, 6)
	s.Deployment("full", []string{"n0", "n1", "n3", "n4"}, snaptest.Requests("cpu=3500m"))
	s.Deployment("web", []string{"n2", "n5"}, snaptest.Requests("cpu=1"))
	r := s.evacuate("")
	for range 3 {
		assert.Empty(t, s.facts().Admit(r).Blockers)
	}
	require.Equal(t, []string{"n2"}, heldNodes(r))

	s.join("spare", r.Holds[0].ReplacementZone, "")
	r.Holds[0].State, r.Holds[0].Replacement.ID = ledger.Launched, "spare"
	s.facts().Admit(r)
	require.Equal(t, []string{"n2", "n5"}, heldNodes(r))
	assert.False(t, r.Holds[1].Surges())
}

func TestADrainOfAZoneThatIsOnlyFencedSaysHowToGoOn(t *testing.T) {
	s := newScene(t, 3)
	s.evacuate("mode: Fence")

	_, err := s.facts().Build(s.job("kind: EvacuateZone\nzone: c"))

	assert.ErrorContains(t, err, "run tidegate abort leave and start again; the fence is down in between")
}

func TestAnEvacuationCanBeAbortedAndStartedAgainDuringAShift(t *testing.T) {
	s := newScene(t, 3)
	r := s.evacuate("")
	job := s.job("kind: EvacuateZone\nzone: c")
	_, err := s.shiftedFacts().Build(job)
	assert.ErrorContains(t, err, "already being evacuated")

	r.Abort()
	assert.Nil(t, s.shiftedFacts().Halt(r))
	_, err = s.shiftedFacts().Build(job)
	assert.NoError(t, err)
}

func TestARestoreIsNotHeldUpByTheCanaryByFailuresOrByKarpentersDriftHandling(t *testing.T) {
	s := newScene(t, 3)
	s.pool.OnDemand, s.pool.Rivals = true, []pool.Rival{{Message: "Karpenter replaces drifted nodes"}}
	r := s.evacuate("canary: {nodes: 1, approval: true}")
	s.join("added", "a", "")
	r.Fence.Added, r.Tally.Done, r.Strikes = []ledger.Machine{{Pool: web, ID: "added"}}, 1, 2
	r.Restore()
	for _, m := range s.facts().Admit(r).Marks {
		s.edit(m.Node, func(n *corev1.Node) { m.Apply(n, r.ID) })
	}

	assert.Empty(t, s.facts().Admit(r).Blockers)
	assert.Equal(t, []string{"added"}, heldNodes(r))
}

func TestReplicasInAShiftedZoneAreNoCover(t *testing.T) {
	for _, tt := range []struct {
		name, pdb string
		nodes     []string
		evicted   int
	}{
		{"the PDB's one slot is theirs", "1", []string{"n0", "n1", "n2"}, 0},
		{"they use one slot of two", "2", []string{"n0", "n0", "n1", "n2"}, 1},
		{"there is no PDB and no other replica", "", []string{"n0", "n2"}, 0},
		{"there is no PDB but another replica", "", []string{"n0", "n1", "n2"}, 1},
	} {
		s := newScene(t, 3)
		s.setPolicy("zones: {onImpaired: PauseAffected}")
		s.Deployment("web", tt.nodes)
		if tt.pdb != "" {
			s.PDB("web", "app=web", snaptest.MaxUnavailable(tt.pdb))
		}
		r := s.open("r", replaceSpec("nodes: [n0]"))
		if admission := s.shiftedFacts().Admit(r); tt.evicted == 0 {
			assert.Equal(t, []string{"zone/c", "pod/default/web-0"}, requireOne(t, admission.Blockers, status.ZoneImpaired).Objects, tt.name)
			assert.Empty(t, r.Holds, tt.name)
		}
		r.Holds = nil
		h := s.draining(r, "n0")
		assert.Len(t, s.shiftedFacts().NextEvictions(Drain{Rollout: r, Hold: h, Node: s.Cluster.Node("n0")}).Evict, tt.evicted, tt.name)
	}
}

func TestNoNodeIsTerminatedFirstIfItsRefillMayLandInAClosedZone(t *testing.T) {
	for name, tt := range map[string]struct {
		nodes      int
		unbalanced bool
		holds      int
	}{
		"its own zone would be the emptiest": {6, false, 1},
		"the closed zone would tie with it":  {5, false, 0},
		"the pool chooses any zone":          {6, true, 0},
	} {
		s := newScene(t, tt.nodes)
		s.pool.Unbalanced = tt.unbalanced
		s.setPolicy("zones: {onImpaired: PauseAffected}")
		r := s.open("r", replaceSpec("strategy: TerminateOnly\nnodes: [n0]"))
		s.shiftedFacts().Admit(r)
		assert.Len(t, r.Holds, tt.holds, name)
	}
}

func TestASkippedNodeDoesNotOpenItsZoneUnderMaxZones(t *testing.T) {
	s := newScene(t, 6)
	r := s.open("r", replaceSpec("budget: {maxDisrupted: 4, maxZones: 1}"))
	s.draining(r, "n0")
	s.edit("n3", func(n *corev1.Node) { mark.Untarget(n, r.ID) })
	skipped := s.facts().NewHold(r, s.Cluster.Node("n1"))
	r.Add(skipped)
	skipped.Revoke(ledger.Skipped)

	s.facts().Admit(r)

	assert.Equal(t, []string{"n0", "n1"}, heldNodes(r))
}

// The other node may be settling, and so waiting for the very pod that has no room.
func TestAnEvacuationsDrainThatLacksRoomWaitsOnlyForANodeThatIsStarting(t *testing.T) {
	replacing := func(s *scene) {
		h := s.facts().NewHold(s.open("roll", replaceSpec("")), s.Cluster.Node("n0"))
		h.PlanReplacement(web, "a")
		h.State, h.Replacement.ID = ledger.Launched, "spare"
		s.ledger.Rollout("roll").Add(h)
	}
	for name, tc := range map[string]struct {
		other func(*scene, *ledger.Rollout)
		waits bool
	}{
		"another rollout's replacement is starting": {func(s *scene, _ *ledger.Rollout) { replacing(s) }, true},
		"another rollout's replacement has started, and is full": {func(s *scene, _ *ledger.Rollout) {
			s.join("spare", "a", "")
			s.Deployment("moved", []string{"spare"}, snaptest.Requests("cpu=3500m"))
			replacing(s)
		}, false},
		"another rollout's node is settling":   {func(s *scene, _ *ledger.Rollout) { s.draining(s.open("roll", replaceSpec("")), "n0") }, false},
		"another of its own nodes is settling": {func(s *scene, own *ledger.Rollout) { s.draining(own, "n5") }, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 6)
			s.Deployment("full", []string{"n0", "n1", "n3", "n4"}, snaptest.Requests("cpu=3500m"))
			s.Deployment("web", []string{"n2"}, snaptest.Requests("cpu=1"))
			s.edit("n2", snaptest.Unreachable)
			r := s.evacuate("")
			h := s.draining(r, "n2")
			tc.other(s, r)

			batch := s.next(r, h)

			assert.Equal(t, tc.waits, requireOne(t, batch.Blockers, status.PodsUnschedulable).Wait)
			assert.Equal(t, !tc.waits, batch.Stranded, "only a stranded drain is begun again with a launch")
		})
	}
}

func TestAHoldThatLosesItsRoomBeforeItsDrainIsRequeuedWithoutAPause(t *testing.T) {
	s := newScene(t, 3)
	s.Deployment("web", []string{"n2"}, snaptest.Requests("cpu=1"))
	r := s.evacuate("")
	s.admit(r)
	h := r.Holds[0]
	s.Deployment("full", []string{"n0", "n1"}, snaptest.Requests("cpu=3500m"))

	assert.True(t, requireOne(t, s.facts().Gate(r, h).Blockers, status.PodsUnschedulable).Wait)
	s.admit(r)
	assert.Equal(t, ledger.Requeued, h.Revoked)
}
