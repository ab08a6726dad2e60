package nodes

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/workload"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

// database adds a StatefulSet db whose members start in parallel, and have their volumes in their nodes' zones.
func (s *scene) database(nodes ...string) []*corev1.Pod {
	members := s.StatefulSet("db", nodes, s.Volumes(corev1.LabelTopologyZone))
	s.setOrder(appsv1.ParallelPodManagement)
	return members
}

func (s *scene) setOrder(order appsv1.PodManagementPolicyType) {
	snaptest.Edit(s.Builder, s.Cluster.StatefulSet("default", "db"), func(set *appsv1.StatefulSet) { set.Spec.PodManagementPolicy = order })
}

// restartWithoutAPlace makes a member Pending.
func (s *scene) restartWithoutAPlace(member *corev1.Pod) {
	snaptest.Edit(s.Builder, member, rejected, func(pod *corev1.Pod) { pod.Spec.NodeName = "" })
}

// evacuateWithin opens an evacuation of zone c, and admits its first nodes.
func (s *scene) evacuateWithin(budget string) *ledger.Rollout {
	r := s.open("leave", "kind: EvacuateZone\nzone: c\nbudget: "+budget)
	s.admit(r) // This raises the fence.
	s.admit(r)
	return r
}

func TestNoNodeStartsThatCouldNotFinishBeforeTheRestore(t *testing.T) {
	for name, c := range map[string]struct {
		nodes   []string
		pdb     string
		ordered bool
		starts  bool
	}{
		"the PDB is used up":                   {nodes: []string{"n2", "n0", "n1"}, pdb: "1"},
		"the PDB has room for one more":        {nodes: []string{"n2", "n0", "n1"}, pdb: "2", starts: true},
		"the PDB lets the last ready one go":   {nodes: []string{"n2", "n0"}, pdb: "100%"},
		"the PDB lets all go, and one stays":   {nodes: []string{"n2", "n0", "n1"}, pdb: "100%", starts: true},
		"no PDB, and the last ready member":    {nodes: []string{"n2", "n0"}},
		"no PDB, and another ready member":     {nodes: []string{"n2", "n0", "n1"}, starts: true},
		"an ordered set would not recreate it": {nodes: []string{"n2", "n0", "n1"}, pdb: "2", ordered: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 6)
			members := s.database(c.nodes...)
			if c.ordered {
				s.setOrder(appsv1.OrderedReadyPodManagement)
			}
			r := s.open("r", replaceSpec("nodes: [n0]"))
			s.restartWithoutAPlace(members[0])
			if c.pdb != "" {
				s.PDB("db", "app=db", snaptest.MaxUnavailable(c.pdb))
			}
			evacuation := s.evacuate("mode: Fence")

			blockers := s.admit(r).Blockers
			if !c.starts {
				require.Len(t, blockers, 1)
				assert.Contains(t, blockers[0].Message, "default/db-0 is unschedulable")
				assert.Contains(t, blockers[0].Message, "c is fenced by the evacuation leave")
				assert.Contains(t, blockers[0].Remedies[0].Text, "tidegate restore leave")
				assert.Empty(t, r.Holds)
				evacuation.Restore()
				s.admit(r)
			}
			assert.Equal(t, []string{"n0"}, heldNodes(r))
		})
	}
}

func TestTheLastReadyMemberAwaitsTheRestoreEvenIfItsPDBSelectsNoOther(t *testing.T) {
	s := newScene(t, 6)
	members := s.database("n2", "n0")
	r := s.open("r", replaceSpec("nodes: [n0]"))
	s.restartWithoutAPlace(members[0])
	snaptest.Edit(s.Builder, members[1], func(pod *corev1.Pod) { pod.Labels["role"] = "primary" })
	s.PDB("db", "role=primary", snaptest.MaxUnavailable("100%"))
	s.evacuate("mode: Fence")

	blockers := s.admit(r).Blockers

	require.Len(t, blockers, 1)
	assert.Contains(t, blockers[0].Message, "c is fenced by the evacuation leave")
	assert.Empty(t, r.Holds)
}

func TestAPodBeyondTheReplicasThatIsFencedOutHoldsUpNoNode(t *testing.T) {
	s := newScene(t, 6)
	members := s.database("n0", "n1", "n2")
	snaptest.Edit(s.Builder, s.Cluster.StatefulSet("default", "db"), func(set *appsv1.StatefulSet) { set.Spec.Replicas = new(int32(2)) })
	r := s.open("r", replaceSpec("nodes: [n0]"))
	s.restartWithoutAPlace(members[2])
	s.evacuate("mode: Fence")

	s.admit(r)

	assert.Equal(t, []string{"n0"}, heldNodes(r))
}

// stuckDrain has a rollout drain n0, whose member may not go while the member in zone c is Pending.
func stuckDrain(t *testing.T) (*scene, *ledger.Rollout, *ledger.Hold) {
	s := newScene(t, 6)
	members := s.database("n0", "n1", "n2")
	s.Deployment("web", []string{"n5"})
	r := s.open("r", replaceSpec("nodes: [n0]"))
	h := s.draining(r, "n0")
	s.restartWithoutAPlace(members[2])
	s.PDB("db", "app=db", snaptest.MaxUnavailable("1"))
	return s, r, h
}

func TestADrainThatWaitsForTheRestoreNamesTheFence(t *testing.T) {
	for reason, pdb := range map[status.Reason]string{status.PDBBlocked: "1", status.PodsUnschedulable: "100%"} {
		s := newScene(t, 6)
		members := s.database("n0", "n2")
		r := s.open("r", replaceSpec("nodes: [n0]"))
		h := s.draining(r, "n0")
		s.evacuate("mode: Fence")
		s.restartWithoutAPlace(members[1])
		s.PDB("db", "app=db", snaptest.MaxUnavailable(pdb))

		batch := s.next(r, h)

		assert.Empty(t, batch.Evict)
		b := requireOne(t, batch.Blockers, reason)
		assert.Contains(t, b.Message, "c is fenced by the evacuation leave")
		assert.Contains(t, b.Remedies[0].Text, "tidegate restore leave")
	}
}

func TestATargetThatAnEvacuationHoldsNamesTheFence(t *testing.T) {
	s := newScene(t, 3)
	s.Deployment("web", []string{"n2"})
	r := s.open("r", replaceSpec("nodes: [n2]"))
	require.Equal(t, []string{"n2"}, heldNodes(s.evacuateWithin("{maxDisrupted: 1}")))

	b := requireOne(t, s.admit(r).Blockers, status.ZoneImpaired)

	assert.Contains(t, b.Remedies[0].Text, "tidegate restore leave")
}

func TestATargetThatAnotherRolloutHoldsNamesThatRollout(t *testing.T) {
	s := newScene(t, 3)
	first, second := s.open("first", replaceSpec("nodes: [n2]")), s.open("second", replaceSpec("nodes: [n2]"))
	s.admit(first)

	b := requireOne(t, s.admit(second).Blockers, status.CompetingController)

	assert.Equal(t, "the rollout first holds the node", b.Message)
}

func TestAnEvacuationReclaimsTheSlotOfADrainThatWaitsForItsRestore(t *testing.T) {
	s, _, h := stuckDrain(t)
	evacuation := s.evacuateWithin("{maxDisrupted: 1}")
	require.NotEmpty(t, evacuation.Holds)
	waiting := evacuation.Holds[0]
	require.True(t, s.facts().Gate(evacuation, waiting).Queued)
	waiting.JoinQueue(s.now)

	s.admit(evacuation)

	assert.Equal(t, ledger.Requeued, h.Revoked)
}

func TestAnEvacuationReclaimsTheSurgeOfAHoldThatWaitsForItsRestore(t *testing.T) {
	for name, limit := range map[string]struct {
		budget  string
		ceiling int
	}{
		"maxSurge":           {"{maxDisrupted: 1, maxSurge: 1}", 3},
		"the pool's maximum": {"{maxDisrupted: 3, maxSurge: 3}", 1},
	} {
		s := newScene(t, 3)
		s.pool.Ceiling.Room = limit.ceiling
		members := s.database("n0", "n1", "n2")
		s.Deployment("full", []string{"n0", "n1", "n2"}, snaptest.Requests("cpu=3"))
		r := s.open("r", replaceSpec("nodes: [n0]"))
		s.admit(r)
		require.True(t, r.Holds[0].Surges(), name)
		s.restartWithoutAPlace(members[2])
		s.PDB("db", "app=db", snaptest.MaxUnavailable("1"))

		s.evacuateWithin(limit.budget)

		assert.Equal(t, ledger.Requeued, r.Holds[0].Revoked, name)
	}
}

func TestAnEvacuationLeavesOtherHoldsAloneUnlessItMustAndMay(t *testing.T) {
	for name, c := range map[string]struct {
		budget string
		change func(*scene, *ledger.Rollout)
	}{
		"it has slots enough":  {"{maxDisrupted: 3}", func(*scene, *ledger.Rollout) {}},
		"the drain can finish": {"{maxDisrupted: 1}", func(s *scene, _ *ledger.Rollout) { s.PDB("db", "app=db", snaptest.MaxUnavailable("2")) }},
		"a person has paused":  {"{maxDisrupted: 1}", func(_ *scene, r *ledger.Rollout) { r.Paused = &ledger.Note{} }},
	} {
		s, r, h := stuckDrain(t)
		c.change(s, r)
		evacuation := s.evacuateWithin(c.budget)
		for _, own := range evacuation.Holds {
			if s.facts().Gate(evacuation, own).Queued {
				own.JoinQueue(s.now)
			}
		}

		s.admit(evacuation)

		assert.Empty(t, h.Revoked, name)
	}
}

func TestANodeSettlesWithoutAMemberThatIsFencedOut(t *testing.T) {
	const moved, inB, inC = 0, 1, 2
	for name, c := range map[string]struct {
		node                                string
		downAtTheStart                      []int
		movedPodIsDown, nodeIsGone, settles bool
	}{
		"its own pod is back":                       {node: "n3", settles: true},
		"its own pod is not":                        {node: "n3", movedPodIsDown: true},
		"the member was down at the start":          {node: "n3", downAtTheStart: []int{inC}, settles: true},
		"that does not excuse its own pod as well":  {node: "n3", downAtTheStart: []int{inC}, movedPodIsDown: true},
		"another member was down at the start":      {node: "n3", downAtTheStart: []int{inB}, settles: true},
		"nor does that excuse its own pod":          {node: "n3", downAtTheStart: []int{inB}, movedPodIsDown: true},
		"the member may have come from this node":   {node: "n5"},
		"this node has been terminated in any case": {node: "n5", nodeIsGone: true, settles: true},
	} {
		s := newScene(t, 6)
		members := s.database("n0", "n1", "n2")
		for _, i := range c.downAtTheStart {
			snaptest.Edit(s.Builder, members[i], snaptest.Unready)
		}
		r := s.open("r", replaceSpec(""))
		h := s.draining(r, c.node)
		s.restartWithoutAPlace(members[inC])
		if c.movedPodIsDown {
			snaptest.Edit(s.Builder, members[moved], snaptest.Unready, func(pod *corev1.Pod) { pod.CreationTimestamp.Time = s.now })
		}
		if c.nodeIsGone {
			s.leave(c.node)
		}
		s.evacuate("mode: Fence")
		db, _ := eviction.WorkloadOf(s.Cluster, members[moved])

		f, workloads := s.facts(), []workload.Owner{db}
		blockers := eviction.NewSettling(workloads).Check(f.Rules(r), c.node, false, f.WithFencedOut(nil, r, h, workloads))

		assert.Equal(t, c.settles, len(blockers) == 0, name)
	}
}

func TestAnEvacuationDoesNotWaitForAHoldWhoseRefillIsInItsZone(t *testing.T) {
	s := newScene(t, 6)
	s.Deployment("web", []string{"n5"})
	r := s.open("r", replaceSpec("nodes: [n2]\nstrategy: TerminateOnly"))
	h := s.draining(r, "n2")
	h.State, h.Replacement, h.ReplacementZone = ledger.Committed, ledger.Machine{Pool: web, ID: "refill"}, "c"
	s.leave("n2")
	evacuation := s.evacuateWithin("{maxDisrupted: 1}")
	own := evacuation.Holds[0]
	requireOne(t, s.facts().Gate(evacuation, own).Blockers, status.BudgetExhausted) // The pool is a node short.

	s.join("refill", "c", "")

	assert.Empty(t, s.facts().Gate(evacuation, own).Blockers)
}
