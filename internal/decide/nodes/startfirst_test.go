package nodes

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

func takenOut(b Batch) []string {
	var names []string
	for _, out := range b.TakeOut {
		names = append(names, out.Pod.Name)
	}
	return names
}

// takeOut carries out a batch's one TakeOut, and returns the pod before its ReplicaSet has let go of it.
func (s *scene) takeOut(r *ledger.Rollout, h *ledger.Hold) *corev1.Pod {
	batch := s.next(r, h)
	require.Len(s.t, batch.TakeOut, 1)
	require.Empty(s.t, batch.Evict)
	out := batch.TakeOut[0]
	return s.Patch(out.Pod, mark.TakeOutPatch(out.Pod, out.Deployment.Name, out.Deployment.UID, r.ID))
}

// letGo does what a ReplicaSet does about a pod that has lost its label.
func (s *scene) letGo(pod *corev1.Pod) *corev1.Pod {
	return snaptest.Edit(s.Builder, pod, func(pod *corev1.Pod) {
		marks, _ := mark.Outgoing(pod)
		pod.OwnerReferences = []metav1.OwnerReference{*marks.Deployment}
	})
}

func (s *scene) successorOf(app, node string, options ...func(*corev1.Pod)) *corev1.Pod {
	return s.Pod(app+"-next", node, append(options, snaptest.MadeFor(s.Cluster.ReplicaSet("default", app+"-abc")))...)
}

func (s *scene) editApp(app string, edit func(*appsv1.DeploymentSpec)) {
	snaptest.Edit(s.Builder, s.Cluster.Deployment("default", app), func(d *appsv1.Deployment) { edit(&d.Spec) })
}

func recreate(d *appsv1.DeploymentSpec) { d.Strategy.Type = appsv1.RecreateDeploymentStrategyType }

func TestALoneReplicaIsEvictedOnlyOnceItsSuccessorIsAvailable(t *testing.T) {
	s := newScene(t, 3)
	s.App("solo", []string{"n0"})
	assert.Empty(t, s.build(replaceSpec("")).Downtime)
	r := s.open("r", replaceSpec(""))
	h := s.draining(r, "n0")
	waits := func(words string) {
		t.Helper()
		batch := s.next(r, h)
		assert.Empty(t, batch.Evict)
		assert.Empty(t, batch.TakeOut)
		assert.Contains(t, requireOne(t, batch.Blockers, status.PodsNotReady).Message, words)
	}

	pod := s.takeOut(r, h)
	s.successorOf("solo", "n1")
	waits("default/solo-0 serves until Deployment default/solo has a successor available")

	s.letGo(pod)
	s.successorOf("solo", "n1", snaptest.Unready)
	waits("default/solo-next is not ready")

	s.successorOf("solo", "n1", snaptest.Since(s.now))
	set := s.Cluster.ReplicaSet("default", "solo-abc")
	snaptest.Edit(s.Builder, set, func(set *appsv1.ReplicaSet) { set.Spec.MinReadySeconds = 30 })
	waits("minReadySeconds")

	s.Cluster.Put(set)
	assert.Equal(t, []string{"solo-0"}, podNames(s.next(r, h).Evict))
}

func TestTheLastReadyPodOfALargerDeploymentStartsFirstToo(t *testing.T) {
	s := newScene(t, 3)
	pods := s.App("web", []string{"n0", "n1", "n2"})
	r := s.open("healthy", replaceSpec(""))
	assert.Equal(t, []string{"web-0"}, podNames(s.next(r, s.draining(r, "n0")).Evict), "it has others")

	s = newScene(t, 3)
	s.App("web", []string{"n0", "n1", "n2"})
	snaptest.Edit(s.Builder, pods[1], snaptest.Unready)
	snaptest.Edit(s.Builder, pods[2], snaptest.Unready)
	r = s.open("short", replaceSpec(""))
	assert.Equal(t, []string{"web-0"}, takenOut(s.next(r, s.draining(r, "n0"))))
}

func TestTwoNeverRunWhereTheOwnerHasNotAllowedIt(t *testing.T) {
	claim := func(readOnly bool, modes ...corev1.PersistentVolumeAccessMode) func(*scene, *corev1.Pod) {
		return func(s *scene, pod *corev1.Pod) {
			snaptest.Edit(s.Builder, s.Claim("files", corev1.LabelTopologyZone, zones...), func(c *corev1.PersistentVolumeClaim) { c.Spec.AccessModes = modes })
			snaptest.Edit(s.Builder, pod, snaptest.Mounts("files"), func(pod *corev1.Pod) { pod.Spec.Volumes[0].PersistentVolumeClaim.ReadOnly = readOnly })
		}
	}
	annotated := func(value string) func(*scene, *corev1.Pod) {
		return func(s *scene, pod *corev1.Pod) {
			snaptest.Edit(s.Builder, pod, snaptest.Annotations(mark.StartFirst+"="+value))
		}
	}
	maxSurge := func(value string) func(*scene, *corev1.Pod) {
		return func(s *scene, _ *corev1.Pod) {
			s.editApp("solo", func(d *appsv1.DeploymentSpec) {
				d.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.Parse(value))}
			})
		}
	}
	for name, c := range map[string]struct {
		arrange   func(*scene, *corev1.Pod)
		spec, why string
	}{
		"Recreate":          {arrange: func(s *scene, _ *corev1.Pod) { s.editApp("solo", recreate) }, why: "its strategy is Recreate"},
		"no surge":          {arrange: maxSurge("0"), why: "its maxSurge is 0"},
		"no surge, in %":    {arrange: maxSurge("0%"), why: "its maxSurge is 0"},
		"a little surge":    {arrange: maxSurge("1%")},
		"ReadWriteOnce":     {arrange: claim(false, corev1.ReadWriteOnce), why: "its claim files is ReadWriteOnce"},
		"ReadWriteOncePod":  {arrange: claim(true, corev1.ReadWriteOncePod), why: "its claim files is ReadWriteOncePod"},
		"ReadWriteMany":     {arrange: claim(false, corev1.ReadWriteOnce, corev1.ReadWriteMany)},
		"many may read":     {arrange: claim(true, corev1.ReadWriteOnce, corev1.ReadOnlyMany)},
		"but it writes":     {arrange: claim(false, corev1.ReadWriteOnce, corev1.ReadOnlyMany), why: "its claim files is ReadWriteOnce"},
		"annotated false":   {arrange: annotated("False"), why: `it is annotated tidegate.dev/start-first="False"`},
		"annotated unclear": {arrange: annotated("nope"), why: `it is annotated tidegate.dev/start-first="nope"`},
		"annotated true":    {arrange: annotated("TRUE")},
		"Never":             {arrange: func(*scene, *corev1.Pod) {}, spec: "startFirst: Never", why: "the rollout has startFirst: Never"},
		"a Service on the hash": {why: "the Service blue selects it by pod-template-hash", arrange: func(s *scene, _ *corev1.Pod) {
			s.Service("blue", "app=solo,pod-template-hash=abc", corev1.ServiceTypeClusterIP, "")
		}},
		"a PDB on the hash": {why: "the PDB blue selects it by pod-template-hash", arrange: func(s *scene, _ *corev1.Pod) {
			s.PDB("blue", "pod-template-hash=abc", snaptest.MaxUnavailable("1"))
		}},
		"no place beside it": {why: "its anti-affinity or spread leaves a successor no place while it runs", arrange: func(s *scene, pod *corev1.Pod) {
			s.join("fresh", "a", "")
			snaptest.Edit(s.Builder, pod, snaptest.Apart(corev1.LabelTopologyZone, "app=solo"), snaptest.NodeSelector(corev1.LabelTopologyZone+"=a"))
		}},
		"a place in another zone": {arrange: func(s *scene, pod *corev1.Pod) {
			snaptest.Edit(s.Builder, pod, snaptest.Apart(corev1.LabelTopologyZone, "app=solo"))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 3)
			c.arrange(s, s.App("solo", []string{"n0"})[0])
			text := replaceSpec("nodes: [n0]\n" + c.spec)
			plan, r := s.build(text), s.open("r", text)
			batch := s.next(r, s.draining(r, "n0"))
			if c.why == "" {
				assert.Empty(t, plan.Downtime)
				assert.Equal(t, []string{"solo-0"}, takenOut(batch))
				assert.Empty(t, batch.Evict)
				return
			}
			assert.Equal(t, []Remark{{"deployment/default/solo", "its only ready pod, solo-0, has to stop first, because " + c.why}}, plan.Downtime)
			assert.Empty(t, batch.TakeOut)
			assert.Equal(t, []string{"solo-0"}, podNames(batch.Evict))
		})
	}
}

func TestThePlanListsDowntimeOnABlockedNodeToo(t *testing.T) {
	s := newScene(t, 3)
	s.StatefulSet("db", []string{"n0"})
	s.App("solo", []string{"n0"})
	s.PDB("solo", "app=solo", snaptest.MinAvailable("1"))
	plan := s.build(replaceSpec(""))
	require.Len(t, plan.Blockers, 1)
	assert.Equal(t, []Remark{{
		"statefulset/default/db", "its only ready pod, db-0, has to stop first, because a StatefulSet starts a member only once the old one has gone",
	}}, plan.Downtime)
}

func TestAPDBThatNeverHasRoomIsMetByASuccessorOnlyWithLeave(t *testing.T) {
	allowed := snaptest.Annotations(mark.StartFirst + "=true")
	for name, c := range map[string]struct {
		limit      func(*policyv1.PodDisruptionBudget)
		startFirst spec.StartFirst
		options    []func(*corev1.Pod)
		// remedy is the first, or "" if the pod starts first.
		remedy string
	}{
		"by default":         {limit: snaptest.MinAvailable("1"), startFirst: spec.StartFirstAuto, remedy: "start a successor first"},
		"Always":             {limit: snaptest.MinAvailable("1"), startFirst: spec.StartFirstAlways},
		"annotated":          {limit: snaptest.MinAvailable("1"), startFirst: spec.StartFirstAuto, options: []func(*corev1.Pod){allowed}},
		"ask me, by count":   {limit: snaptest.MaxUnavailable("0"), startFirst: spec.StartFirstAlways, remedy: "have its owner annotate"},
		"ask me, by share":   {limit: snaptest.MaxUnavailable("0%"), startFirst: spec.StartFirstAlways, remedy: "have its owner annotate"},
		"ask me, by minimum": {limit: snaptest.MinAvailable("100%"), startFirst: spec.StartFirstAlways, remedy: "have its owner annotate"},
		"asked":              {limit: snaptest.MinAvailable("100%"), startFirst: spec.StartFirstAuto, options: []func(*corev1.Pod){allowed}},
		"one is too few":     {limit: snaptest.MinAvailable("2"), startFirst: spec.StartFirstAlways, remedy: "relax the PDB"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 3)
			s.App("solo", []string{"n0"}, c.options...)
			s.PDB("solo", "app=solo", c.limit)
			text := replaceSpec("startFirst: " + string(c.startFirst))
			plan, r := s.build(text), s.open("r", text)
			batch := s.next(r, s.draining(r, "n0"))
			assert.Empty(t, batch.Evict)
			assert.Empty(t, plan.Downtime)
			if c.remedy == "" {
				assert.Empty(t, plan.Blockers)
				assert.Equal(t, []string{"solo-0"}, takenOut(batch))
				return
			}
			assert.Len(t, plan.Blockers, 1)
			assert.Empty(t, batch.TakeOut)
			assert.Contains(t, requireOne(t, batch.Blockers, status.PDBBlocked).Remedies[0].Text, c.remedy)
		})
	}
}

func TestAWorkloadGetsOneExtraPodAtATime(t *testing.T) {
	s := newScene(t, 4)
	s.App("web", []string{"n0", "n0", "n1"})
	s.PDB("web", "app=web", snaptest.MinAvailable("3"))
	r := s.open("r", replaceSpec("startFirst: Always"))
	first, second := s.draining(r, "n0"), s.draining(r, "n1")
	assert.Empty(t, s.next(r, second).TakeOut)

	s.letGo(s.takeOut(r, first))
	s.successorOf("web", "n2", snaptest.Unready)
	for _, h := range []*ledger.Hold{first, second} {
		assert.Empty(t, s.next(r, h).movedNow())
	}

	s.successorOf("web", "n2")
	s.PDB("web", "app=web", snaptest.MinAvailable("3"))
	assert.Empty(t, s.next(r, second).movedNow(), "the room in the PDB is the outgoing pod's")
	assert.Equal(t, []string{"web-0"}, podNames(s.next(r, first).Evict))
}

func TestASuccessorIsNotEvictedFromUnderThePodThatAwaitsIt(t *testing.T) {
	s := newScene(t, 3)
	s.App("solo", []string{"n0"})
	r := s.open("r", replaceSpec(""))
	s.letGo(s.takeOut(r, s.draining(r, "n0")))
	s.successorOf("solo", "n1", snaptest.Unready)
	assert.Empty(t, s.next(r, s.draining(r, "n1")).movedNow())
}

func TestARefusedSuccessorLeavesThePodServingUntilAPersonApproves(t *testing.T) {
	s := newScene(t, 3)
	s.App("solo", []string{"n0"})
	r := s.open("r", replaceSpec(""))
	h := s.draining(r, "n0")
	d := Drain{Rollout: r, Hold: h, Node: s.Cluster.Node("n0"), Refused: map[types.UID]string{s.Cluster.Pod("default", "solo-0").UID: "no patches today"}}
	assert.Contains(t, requireOne(t, s.facts().NextEvictions(d).Blockers, status.EvictionDenied).Message, "no patches today")

	s.letGo(s.takeOut(r, h))
	snaptest.Edit(s.Builder, s.Cluster.ReplicaSet("default", "solo-abc"), func(set *appsv1.ReplicaSet) {
		set.Status.Conditions = []appsv1.ReplicaSetCondition{{Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue, Message: "exceeded quota"}}
	})
	wait := requireOne(t, s.next(r, h).Blockers, status.PodsNotReady)
	assert.Contains(t, wait.Message, "none can be created: exceeded quota")

	r.Consents = append(r.Consents, wait.Consent)
	assert.Equal(t, []string{"solo-0"}, podNames(s.next(r, h).Evict))
}

func TestAnOutgoingPodIsPutBackWhenItMayNoLongerHaveASuccessor(t *testing.T) {
	for name, change := range map[string]func(*scene, *ledger.Rollout){
		"Never":    func(_ *scene, r *ledger.Rollout) { r.Spec.StartFirst = spec.StartFirstNever },
		"Recreate": func(s *scene, _ *ledger.Rollout) { s.editApp("solo", recreate) },
		"scaled to 0": func(s *scene, _ *ledger.Rollout) {
			s.editApp("solo", func(d *appsv1.DeploymentSpec) { d.Replicas = new(int32(0)) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 3)
			before := s.App("solo", []string{"n0"})[0]
			r := s.open("r", replaceSpec(""))
			h := s.draining(r, "n0")
			pod := s.letGo(s.takeOut(r, h))
			change(s, r)
			assert.Equal(t, []string{"solo-0"}, podNames(s.next(r, h).PutBack))

			marks, _ := mark.Outgoing(pod)
			after := s.Patch(pod, mark.PutBackPatch(pod, marks))
			assert.Equal(t, before.Labels, after.Labels)
			assert.Empty(t, after.Annotations)
			assert.Empty(t, after.OwnerReferences)
			assert.True(t, requireOne(t, s.next(r, h).Blockers, status.PodsNotReady).Wait, "no person is asked about a pod that is about to be adopted")
		})
	}
}

func TestALoneFailClosedWebhookThatCannotStartFirstNeedsApproval(t *testing.T) {
	guarded := func(policy admissionv1.FailurePolicyType, options ...func(*corev1.Pod)) *scene {
		s := newScene(t, 3)
		s.App("guard", []string{"n0"}, options...)
		s.Service("guard", "app=guard", corev1.ServiceTypeClusterIP, "")
		s.Cluster.Put(&admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "policies"}, Webhooks: []admissionv1.MutatingWebhook{{
			FailurePolicy: &policy, ClientConfig: admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: "default", Name: "guard"}},
		}}})
		return s
	}
	never := replaceSpec("startFirst: Never")
	assert.Empty(t, guarded(admissionv1.Fail).build(replaceSpec("")).Blockers)
	assert.Empty(t, guarded(admissionv1.Ignore).build(never).Blockers)

	s := guarded(admissionv1.Fail, snaptest.NodeSelector(corev1.LabelTopologyZone+"=a"))
	pauses := s.build(replaceSpec("strategy: TerminateOnly")).Blockers
	require.Len(t, pauses, 1)
	assert.Contains(t, pauses[0].Message, "because there is no room for one")

	s = guarded(admissionv1.Fail)
	r := s.open("r", never)
	h := s.draining(r, "n0")
	ask := requireOne(t, s.next(r, h).Blockers, status.ApprovalRequired)
	assert.Contains(t, ask.Message, "the only pod behind MutatingWebhookConfiguration policies")
	r.Consents = append(r.Consents, ask.Consent)
	assert.Equal(t, []string{"guard-0"}, podNames(s.next(r, h).Evict))
}

func TestARefillCannotMeetAPDBThatNeedsASuccessorFirst(t *testing.T) {
	s := newScene(t, 3)
	s.App("solo", []string{"n0"}, snaptest.NodeSelector(corev1.LabelTopologyZone+"=a"))
	s.PDB("solo", "app=solo", snaptest.MinAvailable("1"))
	pauses := s.build(replaceSpec("strategy: TerminateOnly\nstartFirst: Always")).Blockers
	require.Len(t, pauses, 1)
	assert.Contains(t, pauses[0].Message, "this drain can never finish")
}

func TestAnOutgoingPodIsDisownedOnlyIfItsDeploymentWouldHaveEndedIt(t *testing.T) {
	emptyItsSet := func(s *scene) {
		snaptest.Edit(s.Builder, s.Cluster.ReplicaSet("default", "solo-abc"), func(set *appsv1.ReplicaSet) { set.Spec.Replicas = new(int32(0)) })
	}
	for name, tt := range map[string]struct {
		happen   func(*scene)
		disowned bool
	}{
		"nothing":  {func(*scene) {}, false},
		"Recreate": {func(s *scene) { s.editApp("solo", recreate) }, true},
		"a scale to zero": {func(s *scene) {
			s.editApp("solo", func(d *appsv1.DeploymentSpec) { d.Replicas = new(int32(0)) })
			emptyItsSet(s)
		}, true},
		"a deploy that has no ready pod yet": {emptyItsSet, false},
		"a deploy that has finished": {func(s *scene) {
			s.successorOf("solo", "n1")
			emptyItsSet(s)
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 2)
			s.App("solo", []string{"n0"})
			r := s.open("r", replaceSpec(""))
			s.letGo(s.takeOut(r, s.draining(r, "n0")))

			tt.happen(s)

			assert.Equal(t, tt.disowned, len(s.facts().Disowned(r, "n0")) == 1)
		})
	}
}
