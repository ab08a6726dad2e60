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
	"github.com/tidegate/tidegate/internal/decide/budget"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

var errThrottled = errors.New("describe the group: Rate exceeded")

// cloudless returns the facts of a worker that has never been able to list the pools.
func (s *scene) cloudless() *Facts {
	f := s.facts()
	f.Pools, f.Unreadable = nil, map[pool.Ref]error{budget.AnyPool: errThrottled}
	return f
}

func TestAFenceIsRepairedWithoutPoolsEvenWhilePaused(t *testing.T) {
	for name, damage := range map[string]func(*corev1.Node){
		"taint":      func(n *corev1.Node) { n.Spec.Taints = nil },
		"effect":     func(n *corev1.Node) { n.Spec.Taints[0].Effect = corev1.TaintEffectPreferNoSchedule },
		"annotation": func(n *corev1.Node) { n.Annotations = nil },
		"both":       func(n *corev1.Node) { n.Spec.Taints, n.Annotations = nil, nil },
	} {
		s := newScene(t, 3)
		r := s.evacuate("mode: Fence")
		r.Paused = &ledger.Note{}
		s.edit("n2", damage)

		assert.Equal(t, []Marking{{Node: "n2", Fenced: true}}, s.cloudless().KeepFence(r), name)
		assert.Equal(t, []string{"n2"}, s.admit(r).FenceFaults, name)
		assert.Empty(t, s.admit(r).FenceFaults, name)
		assert.Equal(t, []corev1.Taint{mark.FenceTaint()}, s.Cluster.Node("n2").Spec.Taints, name)
	}
}

func TestARestoreLiftsAFenceThatHasLostItsAnnotation(t *testing.T) {
	s := newScene(t, 3)
	r := s.evacuate("mode: Fence")
	s.edit("n2", func(n *corev1.Node) { n.Annotations = nil })
	r.Restore()

	s.admit(r)

	assert.Empty(t, s.Cluster.Node("n2").Spec.Taints)
}

func TestARestoreKeepsAnAddedMachineOnItsListWhileThatRunsWithoutANode(t *testing.T) {
	s := newScene(t, 3)
	r := s.evacuate("")
	s.boot("added", "a")
	r.Fence.Added = []ledger.Machine{{Pool: web, ID: "added"}}
	r.Restore()

	assert.Equal(t, 1, s.admit(r).Pending)
	s.leave("added")
	assert.Zero(t, s.admit(r).Pending)
}

func TestAPoolThatCannotBeReadHoldsUpOnlyThePodsThatNeedANewNode(t *testing.T) {
	s := newScene(t, 6)
	s.Deployment("full", []string{"n0", "n1", "n3", "n4", "n5"}, snaptest.Requests("cpu=3"))
	s.Deployment("small", []string{"n2"}, snaptest.Requests("cpu=500m"))
	r := s.evacuate("")

	for _, f := range []*Facts{s.cloudless(), s.facts()} {
		if f.Unreadable == nil {
			f.Unreadable = map[pool.Ref]error{web: errThrottled} // It was read once.
		}
		b := requireOne(t, f.Admit(r).Blockers, status.Unavailable)
		assert.Contains(t, b.Message, "Rate exceeded")
		assert.Equal(t, []string{"n2"}, heldNodes(r))
	}

	assert.Empty(t, s.admit(r).Blockers)
	assert.Equal(t, []string{"n2", "n5"}, heldNodes(r))
}

func TestAnEvacuationLaunchesInAnotherPoolWhenItsOwnCannotBeRead(t *testing.T) {
	s := newScene(t, 3)
	s.Deployment("full", []string{"n0", "n1", "n2"}, snaptest.Requests("cpu=3"))
	r := s.evacuate("")
	s.pool.Machines = s.pool.Machines[:2]
	r.Pools = append(r.Pools, "asg/mute")
	f := s.facts()
	f.Unreadable = map[pool.Ref]error{"asg/mute": errThrottled}

	assert.Empty(t, f.Admit(r).Blockers)
	require.Len(t, r.Holds, 1)
	assert.Equal(t, web, r.Holds[0].Replacement.Pool)
}

func TestStayingListsEveryPodThatTheEvacuationWillNotMove(t *testing.T) {
	reasons := func(s *scene, r *ledger.Rollout) map[string]string {
		found := map[string]string{}
		for _, pod := range s.facts().Staying(r) {
			found[pod.Pod] = pod.Reason
		}
		return found
	}
	s := newScene(t, 9)
	s.Deployment("web", []string{"n0", "n2", "n5", "n8"})
	assert.Equal(t, "the zone is only fenced, so no pod is moved", reasons(s, s.evacuate("mode: Fence"))["default/web-1"])

	s.ledger.Rollouts = nil
	r := s.evacuate("")
	s.admit(r)
	assert.Empty(t, reasons(s, r), "all are about to move")

	r.HoldOn("n2").Revoke(ledger.Skipped)
	r.Release(r.HoldOn("n2"), s.now)
	r.Release(r.HoldOn("n5"), s.now)
	s.Deployment("agent", []string{"n5"}, func(pod *corev1.Pod) {
		pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	})
	s.Deployment("old", []string{"n5"}, snaptest.Terminating)
	s.Deployment("static", []string{"n5"}, snaptest.Annotations(corev1.MirrorPodAnnotationKey+"=x"))
	assert.Equal(t, map[string]string{
		"default/web-1":   "its node was skipped",
		"default/web-2":   "it came to its node after that was emptied",
		"default/agent-0": "it tolerates the fence",
		"default/old-0":   "it is being deleted, and its node has not confirmed that it has stopped",
	}, reasons(s, r))
}

func TestOtherRolloutsNeverKeepAnEvacuationFromADeadZone(t *testing.T) {
	for _, policy := range []string{"", "budgets: [{name: all, maxDisrupted: 3, maxSurge: 3}]"} {
		s := newScene(t, 3)
		s.Deployment("web", []string{"n0", "n1", "n2"}, snaptest.Requests("cpu=3"))
		s.pool.Ceiling.Room = 9
		s.setPolicy(policy)
		// It has every slot and all the surge. Its replacement in zone c has a pod by now.
		other := s.open("other", replaceSpec("budget: {maxDisrupted: 3}"))
		for i, node := range []string{"n0", "n1", "n2"} {
			h := s.draining(other, node)
			h.Replacement, h.ReplacementZone = ledger.Machine{Pool: web, ID: "for-" + node}, zones[i]
			s.join(h.Replacement.ID, h.ReplacementZone, "")
		}
		s.Deployment("moved", []string{"for-n0", "for-n1", "for-n2"}, snaptest.Requests("cpu=3"))
		s.edit("n2", snaptest.Unreachable)
		s.edit("for-n2", snaptest.Unreachable)
		other.Paused = &ledger.Note{}
		s.crowd()
		r := s.open("leave", "kind: EvacuateZone\nzone: c")
		s.admit(r)

		for _, node := range []string{"for-n2", "n2"} {
			assert.Empty(t, s.admit(r).Blockers, policy)
			require.Equal(t, []string{node}, heldNodes(r), "one at a time, as its own budget says")
			h := r.Holds[0]
			require.True(t, h.Surges())
			assert.False(t, s.facts().Overdrawn(r, h))
			h.Replacement.ID = "added-" + node
			s.join(h.Replacement.ID, h.ReplacementZone, "")
			assert.Empty(t, s.facts().Gate(r, h).Blockers, policy)
			s.ledger.GrantSlot(h)
			batch := s.next(r, h)
			require.Len(t, batch.Evict, 1, "%v", batch.Blockers)
			snaptest.Edit(s.Builder, batch.Evict[0], func(pod *corev1.Pod) { pod.Spec.NodeName = h.Replacement.ID })
			r.Release(h, s.now)
		}
		assert.Zero(t, s.admit(r).Pending)
		assert.Equal(t, 3, budget.NewBoard(s.facts().Facts).Accounts(other)[0].Surge, "the other rollout's surge still counts for it")
	}
}

func TestAnEvacuationOfAHealthyZoneStillCountsOtherRolloutsSlots(t *testing.T) {
	s := newScene(t, 6)
	s.draining(s.open("other", replaceSpec("")), "n0")
	r := s.open("leave", "kind: EvacuateZone\nzone: c")
	s.admit(r)
	s.admit(r)

	requireOne(t, s.facts().Gate(r, r.Holds[0]).Blockers, status.BudgetExhausted)
	assert.Empty(t, s.shiftedFacts().Gate(r, r.Holds[0]).Blockers, "until the zone is impaired")
}

func TestAnEvacuationsPlanCountsTheZonesNodesAgainstItsBudget(t *testing.T) {
	s := newScene(t, 6)

	p := s.build("kind: EvacuateZone\nzone: c\nbudget: {maxDisrupted: 50%}")

	assert.Equal(t, 3, p.MaxDisrupted)
	assert.Equal(t, []Remark{{"zone/c", FenceCaveat}}, p.Warnings)
}

func TestAnEvacuationThatAnEarlierReleaseOpenedGoesOnFromItsMarks(t *testing.T) {
	s := newScene(t, 6)
	r := s.evacuate("")
	r.Work = ledger.Work{}
	s.edit("n2", func(n *corev1.Node) { mark.Untarget(n, r.ID) }) // It had emptied this one.

	s.admit(r)

	assert.Equal(t, []string{"n5"}, heldNodes(r))
}

func TestAnEvacuationsTotalDoesNotShrinkWhenItEndsEarly(t *testing.T) {
	for name, end := range map[string]func(*ledger.Rollout){"restore": (*ledger.Rollout).Restore, "abort": (*ledger.Rollout).Abort} {
		s := newScene(t, 9)
		r := s.evacuate("")
		s.admit(r)
		require.Equal(t, 3, r.Tally.Total, name)

		end(r)
		s.admit(r)
		assert.Equal(t, 3, r.Tally.Total, name)
		r.Holds = nil
		s.admit(r)
		assert.Equal(t, ledger.Tally{Total: 3}, r.Tally, "%s: the nodes that were left are not done", name)
	}
}
