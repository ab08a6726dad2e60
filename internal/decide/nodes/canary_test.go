package nodes

import (
	"slices"
	"testing"
	"time"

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

// work does what the nodes' steps would, with admission in between, until nothing moves. It holds them to the budget.
func (s rolling) work() Admission {
	for {
		admission := s.facts().Admit(s.r)
		own := budget.NewBoard(s.facts().Facts).Accounts(s.r)[0]
		surge, _ := own.SurgeLimit()
		require.LessOrEqual(s.t, own.Surge, surge)
		i := slices.IndexFunc(s.r.Holds, func(h *ledger.Hold) bool { return !h.IsKept() })
		if i < 0 {
			return admission
		}
		h := s.r.Holds[i]
		if !h.HasSlot() {
			s.drainOntoReplacement(h)
			h.Keep()
		}
		if !h.IsKept() {
			s.leave(h.Node)
			s.r.Release(h, s.now)
		}
	}
}

func (s rolling) drainOntoReplacement(h *ledger.Hold) {
	replacement := "new-" + h.Node
	s.launch(replacement, h.Zone)
	s.edit(replacement, func(n *corev1.Node) { mark.AsReplacement(n, mark.Replacement{Rollout: s.r.ID, Node: h.Node}) })
	ledger.Attempt{Ledger: s.ledger, Rollout: s.r, Hold: h}.Claim(replacement, h.Zone, s.now)
	require.Empty(s.t, s.facts().Gate(s.r, h).Blockers)
	s.facts().Grant(s.r, h)
	s.edit(h.Node, func(n *corev1.Node) { mark.Cordon(n, mark.Owner{Rollout: s.r.ID, Hold: h.ID}, s.now) })
	for _, pod := range s.Cluster.PodsOn(h.Node) {
		s.restart(pod.Name, replacement)
	}
}

// busyScene has a pod of web on each node.
func busyScene(t *testing.T, nodes int) *scene {
	s := newScene(t, nodes)
	var names []string
	for _, node := range s.Cluster.Nodes() {
		names = append(names, node.Name)
	}
	s.Deployment("web", names)
	return s
}

func (s rolling) approve(admission Admission, t *testing.T, reason status.Reason) status.Blocker {
	t.Helper()
	b := requireOne(t, admission.Blockers, reason)
	s.r.Consents = append(s.r.Consents, b.Consent)
	return b
}

func TestEachStageSoaksAndAsksWithItsOldNodesKept(t *testing.T) {
	s := busyScene(t, 8).roll("budget: {maxDisrupted: 1, maxSurge: 4}\ncanary: [{nodes: 1, soak: 1m, approval: true}, {nodes: 50%, approval: true}]")

	assert.Contains(t, s.work().Note, "soaks until")
	assert.Equal(t, []string{"n0"}, heldNodes(s.r))
	assert.Empty(t, s.pass(59*time.Second).Blockers)
	first := s.approve(s.pass(time.Second), t, status.ApprovalRequired)
	assert.Equal(t, "the canary's stage 1 of 2 (1 node) is done, and 7 more wait for approval; the way back is 1 old node, kept until the approval", first.Message)

	admission := s.work()
	assert.Equal(t, [2]int{1, 3}, [2]int{s.r.Tally.Done, len(s.r.Holds)}, "done and kept")
	assert.Zero(t, budget.NewBoard(s.facts().Facts).Accounts(s.r)[0].Disrupted, "a kept node counts as surge alone")
	s.approve(admission, t, status.ApprovalRequired)

	assert.False(t, s.work().Undecided)
	assert.Equal(t, 8, s.r.Tally.Done)
}

func TestAStageKeepsAsManyNodesAsItsLimitsAllowAndThePlanSaysSo(t *testing.T) {
	for limits, kept := range map[string]int{
		"budget: {maxDisrupted: 1, maxSurge: 100%}":              6,
		"budget: {maxDisrupted: 2, maxSurge: 100%, maxZones: 1}": 6,
		"budget: {maxDisrupted: 1, maxSurge: 4}":                 4,
		"budget: {maxDisrupted: 3, maxSurge: 2}":                 2,
		"budget: {maxDisrupted: 1}":                              1,
	} {
		t.Run(limits, func(t *testing.T) {
			scene, text := busyScene(t, 6), limits+"\ncanary: {nodes: 100%, soak: 1m}"
			scene.pool.Ceiling.Room = 100
			p := scene.build(replaceSpec(text))
			s := scene.roll(text)

			assert.Contains(t, s.work().Note, "soaks until")

			assert.Len(t, s.r.Holds, kept)
			assert.Len(t, filter(p.Nodes, func(n Node) bool { return n.Kept }), kept)
			assert.Equal(t, kept, p.PeakSurge)
			assert.Equal(t, kept < 6, slices.ContainsFunc(p.Warnings, func(r Remark) bool { return r.Object == "canary" }), p.Warnings)
			s.pass(time.Minute)
			assert.False(t, s.work().Undecided)
			assert.Equal(t, 6, s.r.Tally.Done)
		})
	}
}

func TestUnderTerminateOnlyThePlanSaysThatNothingIsKeptAndTheLastStageStillSoaks(t *testing.T) {
	scene, text := busyScene(t, 2), "strategy: TerminateOnly\ncanary: {nodes: 100%, soak: 1m}"
	assert.Contains(t, scene.build(replaceSpec(text)).Warnings,
		Remark{"canary", "no old node is kept under TerminateOnly, so an abort cannot return the pods to them"})
	s := scene.roll(text)

	assert.True(t, s.work().Undecided)
	assert.Empty(t, s.r.Holds)
	s.r.Paused = &ledger.Note{}
	assert.True(t, s.pass(time.Second).Undecided, "a pause does not end the soak")
	s.r.Resume()
	assert.False(t, s.pass(time.Minute).Undecided)
}

func TestStagesThatShrinkForTheseTargetsAreRefused(t *testing.T) {
	s := newScene(t, 8)
	_, err := s.facts().Build(s.job(replaceSpec("canary: [{nodes: 3}, {nodes: 25%}]")))
	require.ErrorContains(t, err, "canary[1].nodes: 25% comes to 2 of the 8 targets, and the stage before it to 3")
	assert.NotNil(t, s.build(replaceSpec("canary: [{nodes: 2}, {nodes: 25%}]")))
}

func TestTheCanaryIsANodeThatRunsAWorkload(t *testing.T) {
	scene, text := newScene(t, 4), "budget: {maxDisrupted: 2}\ncanary: {approval: true}"
	scene.edit("n1", snaptest.Cordoned)
	scene.Deployment("web", []string{"n2"})
	assert.Equal(t, "n2", scene.build(replaceSpec(text)).Nodes[0].Name)
	s := scene.roll(text)

	requireOne(t, s.work().Blockers, status.ApprovalRequired)
	assert.Equal(t, []string{"n2"}, heldNodes(s.r))
}

func TestACanaryWhoseNewNodeStaysEmptyTakesAnother(t *testing.T) {
	scene := newScene(t, 4)
	scene.Deployment("web", []string{"n2"})
	scene.edit("n0", snaptest.Cordoned) // It uses the only slot, so it has to go first.
	s := scene.roll("budget: {maxDisrupted: 1}\ncanary: {approval: true}")

	requireOne(t, s.work().Blockers, status.ApprovalRequired)
	assert.Equal(t, 1, s.r.Tally.Done)
	assert.Equal(t, []string{"n2"}, heldNodes(s.r))
}

func TestANodeThatSomethingElseEndedIsNoCanary(t *testing.T) {
	s := busyScene(t, 3).roll("canary: {approval: true}")
	s.pass(0)
	lost := s.r.Holds[0]
	s.leave(lost.Node)
	ledger.Attempt{Ledger: s.ledger, Rollout: s.r, Hold: lost}.LoseMachine(true)
	s.r.Release(lost, s.now)

	assert.Empty(t, s.pass(0).Blockers)
	assert.Len(t, s.r.Holds, 1)
}

func TestAStuckNodeIsShownWhileTheRestOfItsStageIsKept(t *testing.T) {
	scene := busyScene(t, 2)
	scene.change("web-1", snaptest.Annotations("karpenter.sh/do-not-disrupt=true"))
	s := scene.roll("budget: {maxSurge: 2}\ncanary: {nodes: 2, soak: 1m}")

	requireOne(t, s.work().Blockers, status.DoNotDisrupt)
	assert.True(t, s.r.Holds[0].IsKept())
}

func TestACheckThatFailsDuringASoakWaitsForAPerson(t *testing.T) {
	failed := func(t *testing.T) (rolling, Admission) {
		scene := busyScene(t, 2)
		scene.setPolicy("checks: [{name: errors, prometheus: {url: http://127.0.0.1:1, query: up}}]")
		s := scene.roll("checks: [errors]\ncanary: {soak: 1m}")
		s.work()
		s.pass(30 * time.Second)
		failing := s.facts()
		failing.Failing = map[string]string{"errors": "the query returned no sample"}
		failing.Admit(s.r)

		admission := s.pass(2 * time.Minute)
		b := requireOne(t, admission.Blockers, status.CheckFailed)
		require.True(t, b.Manual)
		require.Contains(t, b.Message, "a check failed during the canary's soak")
		return s, admission
	}
	t.Run("resume soaks again", func(t *testing.T) {
		s, _ := failed(t)
		s.r.Rejudge(s.now)
		assert.Contains(t, s.pass(59*time.Second).Note, "soaks until")
		s.pass(time.Second)
		assert.Equal(t, 1, s.r.Canary.Passed)
	})
	t.Run("approve counts it as passed", func(t *testing.T) {
		s, admission := failed(t)
		s.approve(admission, t, status.CheckFailed)
		s.pass(0)
		assert.Equal(t, 1, s.r.Canary.Passed)
	})
}

func TestASoakCountsOnlyTimeThatWasWatchedAndHealthy(t *testing.T) {
	s := busyScene(t, 2).roll("canary: {soak: 1m}")
	s.work()

	s.now = s.now.Add(time.Hour)
	assert.Contains(t, s.pass(30*time.Second).Note, "soaks until", "no worker ran for an hour")

	s.change("web-0", s.down)
	requireOne(t, s.pass(6*time.Minute).Blockers, status.NewNodesUnhealthy)
	s.change("web-0", s.up)
	s.r.Rejudge(s.now)
	s.pass(59 * time.Second)
	assert.True(t, s.r.Holds[0].IsKept(), "the soak has begun again")
	s.pass(time.Second)
	assert.Equal(t, 1, s.r.Canary.Passed)
}

func TestASoakThatAnEarlierReleaseBeganGoesOn(t *testing.T) {
	s := busyScene(t, 3).roll("canary: {soak: 10m}")
	s.leave("n0")
	s.r.Tally.Done, s.r.SoakBegan = 1, s.now.Add(-9*time.Minute)

	assert.Contains(t, s.pass(59*time.Second).Note, "soaks until")
	s.pass(time.Second)
	assert.Len(t, s.r.Holds, 1)
}

func TestAFailedCheckOutlastsARestartOfItsSoak(t *testing.T) {
	interruptions := map[string]func(rolling){
		"a pod is slow to start": func(s rolling) {
			s.restart("web-0", "new-n0", s.down)
			s.pass(6 * time.Minute)
			s.change("web-0", s.up)
		},
		"a kept node's replacement is lost": func(s rolling) {
			h := s.r.Holds[0]
			h.Revoke(ledger.Requeued)
			s.restart("web-0", "n0")
			s.leave("new-n0")
			s.edit("n0", func(n *corev1.Node) { n.Spec.Unschedulable = false })
			s.r.Release(h, s.now)
		},
	}
	for name, interrupt := range interruptions {
		interrupted := func(t *testing.T) (rolling, Admission) {
			scene := busyScene(t, 2)
			scene.pool.Sources = []pool.Source{source("v2", "ami-2")}
			scene.setPolicy("checks: [{name: errors, prometheus: {url: http://127.0.0.1:1, query: up}}]")
			s := scene.roll("checks: [errors]\ncanary: {soak: 1m}")
			s.work()
			failing := s.facts()
			failing.Failing = map[string]string{"errors": "the query returned no sample"}
			before := requireOne(t, failing.Admit(s.r).Blockers, status.CheckFailed)

			interrupt(s)

			admission := s.pass(2 * time.Minute)
			require.Equal(t, before.Consent, requireOne(t, admission.Blockers, status.CheckFailed).Consent)
			require.True(t, s.r.StoppedByNewNodes(), "the suspect taints stay")
			require.Zero(t, s.r.HoldsAtWork(), "nothing starts")
			return s, admission
		}
		t.Run(name+", then abort", func(t *testing.T) {
			s, _ := interrupted(t)
			s.abort()
			assert.Len(t, s.ledger.BadImages, 1)
		})
		t.Run(name+", then resume", func(t *testing.T) {
			s, _ := interrupted(t)
			s.r.Rejudge(s.now)
			assert.Empty(t, s.pass(0).Blockers)
		})
		t.Run(name+", then approve", func(t *testing.T) {
			s, admission := interrupted(t)
			s.approve(admission, t, status.CheckFailed)
			assert.Empty(t, s.pass(0).Blockers)
			assert.False(t, s.r.StoppedByNewNodes())
			assert.Zero(t, s.r.Canary.Passed, "the stage still has to soak")
		})
	}
}

func TestAStageDoesNotPassWhileAPodFromItsSoakIsNotReadyYet(t *testing.T) {
	soaked := func(t *testing.T) rolling {
		s := busyScene(t, 3).roll("canary: {nodes: 1, soak: 1m}")
		s.work()
		s.pass(30 * time.Second)
		s.restart("web-1", "new-n0", s.down)
		assert.Contains(t, s.pass(time.Minute).Note, "whether default/web-1 gets ready on new-n0")
		require.Zero(t, s.r.Canary.Passed)
		return s
	}
	t.Run("it gets ready, while a later pod starts", func(t *testing.T) {
		s := soaked(t)
		s.change("web-1", s.up)
		s.restart("web-2", "new-n0", s.down)
		s.pass(time.Second)
		assert.Equal(t, 1, s.r.Canary.Passed)
	})
	t.Run("it never does, nor after a resume", func(t *testing.T) {
		s := soaked(t)
		requireOne(t, s.pass(5*time.Minute).Blockers, status.NewNodesUnhealthy)
		s.r.Rejudge(s.now)
		requireOne(t, s.pass(5*time.Minute).Blockers, status.NewNodesUnhealthy)
		assert.Zero(t, s.r.Canary.Passed)
	})
}
