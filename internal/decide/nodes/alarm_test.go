package nodes

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

// moved returns a rollout that has moved web-0, one of three pods, to the node "new" six seconds ago.
func moved(t *testing.T, before ...func(*scene)) rolling {
	s := newScene(t, 3)
	s.Deployment("web", []string{"n0", "n1", "n2"})
	for _, prepare := range before {
		prepare(s)
	}
	roll := s.roll("budget: {maxDisrupted: 2}")
	s.now = s.now.Add(time.Minute)
	s.launch("new", "a")
	s.restart("web-0", "new")
	roll.pass(6 * time.Second)
	return roll
}

func TestAPodThatStaysDownOnANewNodeHaltsTheRolloutUntilAPersonAnswers(t *testing.T) {
	s := moved(t)
	s.change("web-0", s.down)

	doubt := s.pass(4 * time.Second)
	assert.Empty(t, doubt.Blockers)
	assert.Contains(t, doubt.Note, "default/web has just failed")
	assert.NotEmpty(t, s.facts().Gate(s.r, s.r.Holds[0]).Blockers, "no drain starts meanwhile")

	alarm := s.pass(time.Second)
	b := requireOne(t, alarm.Blockers, status.NewNodesUnhealthy)
	assert.True(t, alarm.Halted && b.Manual)
	assert.Contains(t, b.Message, "default/web: web-0 on new is not ready, while on old nodes it has 2 of 2 pods ready")
	assert.Equal(t, []string{"replicaset/default/web", "pod/default/web-0", "node/new"}, b.Objects)
	assert.Equal(t, []status.Signal{status.SignalAbort, status.SignalApprove, status.SignalResume},
		[]status.Signal{b.Remedies[0].Signal, b.Remedies[1].Signal, b.Remedies[2].Signal})
	assert.False(t, ledger.Attempt{Ledger: s.ledger, Rollout: s.r, Hold: s.r.Holds[0]}.MayAct())

	s.change("web-0", s.up)
	assert.Equal(t, alarm.Blockers, s.pass(time.Minute).Blockers, "a recovery does not end the pause")
	s.r.Abort()
	assert.Nil(t, s.facts().Halt(s.r), "an abort is not held up by it")
}

func TestResumeJudgesAfreshAndApproveExcusesOnlyWhatThePauseNames(t *testing.T) {
	s := moved(t, func(s *scene) { s.Deployment("api", []string{"n0"}) })
	s.restart("api-0", "new")
	s.change("web-0", s.down)
	s.pass(5 * time.Second)

	s.r.Rejudge(s.now)
	assert.Empty(t, s.pass(4*time.Second).Blockers)
	again := requireOne(t, s.pass(time.Second).Blockers, status.NewNodesUnhealthy)

	s.r.Consents = append(s.r.Consents, again.Consent)
	assert.Empty(t, s.pass(time.Minute).Blockers)
	assert.Empty(t, s.r.Health.Doubt)

	s.change("api-0", s.down)
	other := requireOne(t, s.pass(5*time.Second).Blockers, status.NewNodesUnhealthy)
	assert.Contains(t, other.Message, "api-0 on new is not ready, while it has no pod left on old nodes")
	assert.NotContains(t, other.Message, "web")
}

func TestWhatRaisesTheAlarm(t *testing.T) {
	daemons := func(s *scene) { s.DaemonSet("cni", []string{"n0", "n1", "n2"}) }
	for name, tt := range map[string]struct {
		before   []func(*scene)
		happen   func(rolling)
		evidence string
	}{
		"restarts of a pod that is ready": {
			happen:   func(s rolling) { s.change("web-0", s.restarted(2)) },
			evidence: "web-0 on new is ready again after 2 crashes",
		},
		"one crash each of two pods": {
			happen: func(s rolling) {
				s.restart("web-1", "new")
				s.pass(20 * time.Second)
				s.change("web-0", s.restarted(1))
				s.change("web-1", s.restarted(1))
			},
			evidence: "web-1 on new is ready again after a crash",
		},
		"flapping": {
			happen: func(s rolling) {
				for range 2 {
					s.change("web-0", s.down)
					s.pass(2 * time.Second)
					s.change("web-0", s.up)
					s.pass(2 * time.Second)
				}
			},
			evidence: "web-0 on new is not ready after going down 2 times",
		},
		"a crash loop from the start": {
			happen: func(s rolling) {
				s.restart("web-0", "new", s.down, s.restarted(1), func(pod *corev1.Pod) {
					pod.Status.ContainerStatuses[0].State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
				})
			},
			evidence: "is not ready (CrashLoopBackOff) after 2 crashes",
		},
		"pods that the kubelet gives up": {
			happen: func(s rolling) {
				s.restart("web-1", "new")
				s.pass(3 * time.Second)
				for _, pod := range []string{"web-0", "web-1"} {
					s.change(pod, s.down, func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed })
				}
			},
			evidence: "web-0 on new has failed and web-1 on new has failed",
		},
		"a DaemonSet's pod, once the node is in service": {
			before: []func(*scene){daemons},
			happen: func(s rolling) {
				s.restart("cni-0", "new")
				s.pass(3 * time.Second)
				s.change("cni-0", s.down)
			},
			evidence: "DaemonSet default/cni: cni-0 on new is not ready",
		},
		"a failure beside one flaky pod of many on old nodes": {
			before: []func(*scene){func(s *scene) { s.Deployment("big", []string{"n0", "n0", "n1", "n1", "n1", "n2", "n2", "n2"}) }},
			happen: func(s rolling) {
				s.restart("big-0", "new", s.restarted(2))
				s.restart("big-1", "new", s.restarted(2))
				s.change("big-7", s.down)
			},
			evidence: "on old nodes it has 5 of 6 pods ready",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := moved(t, tt.before...)
			tt.happen(s)
			b := requireOne(t, s.pass(5*time.Second).Blockers, status.NewNodesUnhealthy)
			assert.Contains(t, b.Message, tt.evidence)
			assert.True(t, b.Manual)
		})
	}
}

func TestANewNodeThatGoesDownAloneRaisesTheAlarmOnceItsZoneWouldHaveFollowed(t *testing.T) {
	s := moved(t)
	s.edit("new", s.notReady)

	assert.Empty(t, s.pass(19*time.Second).Blockers)
	s.Node("of-another-pool", "a")
	s.edit("of-another-pool", s.readyAgain)
	assert.NotEmpty(t, s.r.Health.Doubt, "no drain starts meanwhile")
	b := requireOne(t, s.pass(time.Second).Blockers, status.NewNodesUnhealthy)
	assert.Contains(t, b.Message, "the new node new was Ready, and no longer is")
	assert.True(t, b.Manual)
}

// suffersOutage takes the new node's zone down and brings it back, with each node and pod showing that at another time.
func (s rolling) suffersOutage() {
	s.edit("new", s.notReady)
	s.change("web-0", s.down)
	s.pass(15 * time.Second)
	s.edit("n0", s.notReady)
	s.pass(time.Minute)
	s.edit("n0", s.readyAgain)
	s.edit("new", s.notReady) // Its kubelet is back, and reports that it is not ready yet.
	s.pass(10 * time.Second)
	s.edit("new", s.readyAgain)
	s.pass(10 * time.Second)
}

func TestAPodThatStaysDownAfterItsZonesOutageRaisesTheAlarm(t *testing.T) {
	s := moved(t)
	s.suffersOutage()
	require.Nil(t, s.r.Health.Alarm)

	assert.Contains(t, requireOne(t, s.pass(10*time.Second).Blockers, status.NewNodesUnhealthy).Message, "web-0 on new is not ready")
}

func TestFalseAlarms(t *testing.T) {
	crash := func(pod string) func(rolling) { return func(s rolling) { s.change(pod, s.down, s.restarted(3)) } }
	for name, tt := range map[string]struct {
		before []func(*scene)
		happen func(rolling)
	}{
		"a workload that was broken before": {
			before: []func(*scene){func(s *scene) { s.change("web-0", snaptest.Unready) }},
			happen: crash("web-0"),
		},
		"a workload that was restarting before, and ready at the start": {
			before: []func(*scene){func(s *scene) { s.change("web-0", s.restarted(7)) }},
			happen: crash("web-0"),
		},
		"a workload that fails on old nodes too, even once those pods have moved": {happen: func(s rolling) {
			s.change("web-0", s.down)
			s.pass(2 * time.Second)
			s.change("web-1", s.down)
			s.pass(10 * time.Second)
			s.restart("web-1", "new", s.restarted(2))
		}},
		"a workload that flaps on old nodes too, out of step": {happen: func(s rolling) {
			s.change("web-1", s.up)
			crash("web-0")(s)
		}},
		"a Deployment's own bad deploy": {happen: func(s rolling) {
			s.Deployment("web-next", []string{"new"}, snaptest.Since(s.now))
			s.Over("web", appsv1.DeploymentSpec{Replicas: new(int32(3))}, "web", "web-next")
			s.facts().Grant(s.r, s.r.Holds[0])
			crash("web-next-0")(s)
		}},
		"a StatefulSet's own bad revision": {
			before: []func(*scene){func(s *scene) { s.StatefulSet("db", []string{"n0"}, snaptest.Labels("controller-revision-hash=1")) }},
			happen: func(s rolling) {
				s.restart("db-0", "new", snaptest.Labels("controller-revision-hash=2"))
				crash("db-0")(s)
			},
		},
		"a workload that is new, and was never healthy": {happen: func(s rolling) {
			s.Deployment("novice", []string{"new"}, snaptest.Since(s.now))
			crash("novice-0")(s)
		}},
		"pods that each crash once as they start": {happen: func(s rolling) {
			s.restart("web-0", "new", s.restarted(1))
			s.restart("web-1", "new", s.restarted(1))
		}},
		"one short lapse": {happen: func(s rolling) {
			s.change("web-0", s.down)
			s.pass(3 * time.Second)
			s.change("web-0", s.up)
		}},
		"one restart":                 {happen: func(s rolling) { s.change("web-0", s.restarted(1)) }},
		"a slow start":                {happen: func(s rolling) { s.restart("web-0", "new", s.down) }},
		"a pod that is being deleted": {happen: func(s rolling) { s.change("web-0", s.down, snaptest.Terminating) }},
		"one pod among many that have long run on new nodes": {
			before: []func(*scene){func(s *scene) { s.Deployment("big", []string{"n0", "n0", "n0", "n0", "n0"}) }},
			happen: func(s rolling) {
				for i := range 5 {
					s.restart(fmt.Sprintf("big-%d", i), "new")
				}
				s.now = s.now.Add(6 * time.Minute)
				crash("big-0")(s)
			},
		},
		"a DaemonSet's restarts while its node boots": {
			before: []func(*scene){func(s *scene) { s.DaemonSet("cni", []string{"n0", "n1", "n2"}) }},
			happen: func(s rolling) {
				s.restart("cni-0", "new", s.down, s.restarted(3))
				s.pass(20 * time.Second)
				s.change("cni-0", s.up)
			},
		},
		"a new node that is still starting": {happen: func(s rolling) {
			s.launch("booting", "b")
			s.edit("booting", s.notReady)
		}},
		"a new node that the cloud is terminating": {happen: func(s rolling) {
			s.edit("new", s.notReady)
			s.pool.Machines[3].Phase = pool.Terminating
		}},
		"an outage of the zone": {happen: func(s rolling) {
			s.edit("new", s.notReady)
			s.edit("n0", s.notReady)
		}},
		"an outage that the zone's nodes show one after another": {happen: func(s rolling) {
			s.suffersOutage()
			s.change("web-0", s.up)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := moved(t, tt.before...)
			tt.happen(s)
			s.pass(time.Minute)
			assert.Nil(t, s.r.Health.Alarm)
			assert.Empty(t, s.r.Health.Doubt)
		})
	}
}

func TestAPodThatNeverGetsReadyPausesOnlyUntilItIs(t *testing.T) {
	s := moved(t)
	s.restart("web-0", "new", s.down)

	b := requireOne(t, s.pass(5*time.Minute).Blockers, status.NewNodesUnhealthy)
	assert.Contains(t, b.Message, "web-0 on new is not ready, and never was")
	assert.False(t, b.Manual)

	s.change("web-0", s.up)
	assert.Empty(t, s.pass(time.Second).Blockers)
}

func TestAPodThatGoesDownJustAfterItsStartCountsAsNeverReady(t *testing.T) {
	s := moved(t)
	s.restart("web-0", "new")
	s.pass(time.Second)
	s.change("web-0", s.down)

	assert.Empty(t, s.pass(3*time.Minute).Blockers)
	b := requireOne(t, s.pass(2*time.Minute).Blockers, status.NewNodesUnhealthy)
	assert.Contains(t, b.Message, "web-0 on new is not ready, and never was")
}

func TestARolloutWithNoNodeLeftDoesNotEndWhileItsNewNodesAreInDoubt(t *testing.T) {
	s := moved(t)
	s.restart("web-1", "new")
	s.restart("web-2", "new")
	s.r.Holds = nil
	for _, node := range []string{"n0", "n1", "n2"} {
		s.leave(node)
	}
	require.False(t, s.pass(0).Undecided)

	s.change("web-0", s.down)

	assert.True(t, s.pass(time.Second).Undecided)
	assert.True(t, s.pass(time.Minute).Undecided)
}

// movedOneOfMany returns a rollout that has moved big-0, one of 20 pods, to the node "new".
func movedOneOfMany(t *testing.T) rolling {
	s := moved(t, func(s *scene) { s.Deployment("big", slices.Repeat([]string{"n0", "n1", "n2", "n2"}, 5)) })
	s.restart("big-0", "new")
	s.pass(6 * time.Second)
	return s
}

func TestOneRestartAmongManyOldPodsDoesNotHideACrashLoop(t *testing.T) {
	for name, crashing := range map[string][]string{"of one pod": {"big-0"}, "of siblings": {"big-0", "big-4"}} {
		t.Run(name, func(t *testing.T) {
			s := movedOneOfMany(t)
			s.restart("big-4", "new")
			s.change("big-1", s.restarted(1))
			s.change("big-0", s.restarted(1))
			require.Empty(t, s.pass(3*time.Second).Blockers)

			for _, pod := range crashing {
				s.change(pod, s.restarted(2))
			}

			assert.Contains(t, requireOne(t, s.pass(time.Second).Blockers, status.NewNodesUnhealthy).Message, "big-0 on new")
		})
	}
}

func TestAsManyOldPodsThatFailAsBadlyExplainAFailureOnlyWhileTheyDo(t *testing.T) {
	s := movedOneOfMany(t)
	s.change("big-1", s.down)
	s.change("big-0", s.down)
	assert.Empty(t, s.pass(time.Minute).Blockers)
	assert.Empty(t, s.r.Health.Doubt)

	s.change("big-1", s.up)
	requireOne(t, s.pass(time.Second).Blockers, status.NewNodesUnhealthy)
}

func TestAnOldPodThatFlapsExplainsANewOneThatDoes(t *testing.T) {
	s := movedOneOfMany(t)
	s.change("big-1", s.up)
	for range 3 {
		s.change("big-0", s.down)
		s.pass(2 * time.Second)
		s.change("big-0", s.up)
		s.pass(2 * time.Second)
	}
	assert.Nil(t, s.r.Health.Alarm)
}

func TestOnlyWhatIsFailingJoinsAManualAlarm(t *testing.T) {
	for name, happen := range map[string]func(rolling){
		"one restart":  func(s rolling) { s.change("api-0", s.restarted(1)) },
		"a slow start": func(s rolling) { s.restart("api-0", "other", s.down) },
	} {
		t.Run(name, func(t *testing.T) {
			bad := source("v2", "ami-2")
			s := moved(t, func(s *scene) {
				s.Deployment("api", []string{"n0"})
				s.pool.Sources = []pool.Source{bad}
			})
			s.pool.Sources = []pool.Source{source("v3", "ami-3")}
			s.launch("other", "b")
			s.restart("api-0", "other")
			s.change("web-0", s.down)
			first := requireOne(t, s.pass(5*time.Second).Blockers, status.NewNodesUnhealthy)

			happen(s)
			assert.Equal(t, first, requireOne(t, s.pass(6*time.Minute).Blockers, status.NewNodesUnhealthy))

			s.change("web-0", s.up)
			s.restart("api-0", "other", s.restarted(1))
			s.pass(time.Second)
			assert.Equal(t, []pool.Source{bad}, s.r.Health.Suspects, "a doubt does not shift the blame")

			s.change("api-0", s.restarted(2))
			assert.Contains(t, requireOne(t, s.pass(time.Second).Blockers, status.NewNodesUnhealthy).Message, "api-0 on other")
			assert.Len(t, s.r.Health.Suspects, 2)
		})
	}
}

func TestWhatHasFlappedOnceStaysInDoubtForTenSeconds(t *testing.T) {
	for name, flap := range map[string]func(rolling){
		"a pod": func(s rolling) {
			s.change("web-0", s.down)
			s.pass(2 * time.Second)
			s.change("web-0", s.up)
		},
		"a node": func(s rolling) {
			ready := s.Cluster.Node("new").Status.Conditions
			s.edit("new", s.notReady)
			s.pass(2 * time.Second)
			s.edit("new", func(n *corev1.Node) { n.Status.Conditions = ready })
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := moved(t)
			flap(s)

			assert.Empty(t, s.pass(7*time.Second).Blockers)
			assert.NotEmpty(t, s.r.Health.Doubt)
			assert.Empty(t, s.pass(time.Second).Blockers)
			assert.Empty(t, s.r.Health.Doubt)
		})
	}
}

func TestASoakWatchesNewRevisionsOnceDeploysHaveReplacedAllThatItWatched(t *testing.T) {
	for name, tt := range map[string]struct {
		otherPods []string
		nextPod   func(*corev1.Pod)
		alarm     bool
	}{
		"nothing else is watched":          {nil, func(*corev1.Pod) {}, true},
		"another workload shows they work": {[]string{"n0"}, func(*corev1.Pod) {}, false},
		"the new revision was never ready": {nil, snaptest.Unready, false},
	} {
		t.Run(name, func(t *testing.T) {
			scene := newScene(t, 1)
			scene.StatefulSet("db", []string{"n0"}, snaptest.Labels("controller-revision-hash=1"))
			scene.Deployment("web", tt.otherPods)
			s := scene.roll("canary: {soak: 1h}")
			s.now = s.now.Add(time.Minute)
			s.launch("new", "a")
			if len(tt.otherPods) > 0 {
				s.restart("web-0", "new")
			}
			s.restart("db-0", "new", snaptest.Labels("controller-revision-hash=2"), tt.nextPod)
			s.pass(15 * time.Second)

			s.change("db-0", s.restarted(2))
			s.pass(10 * time.Second)

			assert.Equal(t, tt.alarm, s.r.Alarmed())
		})
	}
}

func TestTheEvidenceCountsAnOutgoingPodAmongThoseOnOldNodes(t *testing.T) {
	scene := newScene(t, 1)
	scene.App("solo", []string{"n0"})
	s := scene.roll("")
	s.launch("new", "a")
	s.letGo(s.takeOut(s.r, s.draining(s.r, "n0")))
	s.successorOf("solo", "new", snaptest.Since(s.now), s.down, s.restarted(2))

	b := requireOne(t, s.pass(time.Second).Blockers, status.NewNodesUnhealthy)

	assert.Contains(t, b.Message, "on old nodes it has 1 of 1 pod ready")
}
