package nodes

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/status"
	st "github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

func TestADeniedPodTakesItsTurnAfterItsSiblings(t *testing.T) {
	s := newScene(t, 3)
	pods := s.Deployment("web", []string{"n0", "n1"})
	r := s.open("r", replaceSpec(""))
	first, second := s.draining(r, "n0"), s.draining(r, "n1")
	assert.Empty(t, s.next(r, second).Evict)

	d := Drain{Rollout: r, Hold: first, Node: s.Cluster.Node("n0"), Refused: map[types.UID]string{pods[0].UID: "busy"}}
	first.NoteDenied(s.facts().NextEvictions(d).Denied)

	assert.Equal(t, []string{"web-1"}, podNames(s.next(r, second).Evict))
	assert.Empty(t, s.next(r, first).Evict, "the denial may have ended, and both would go")
	st.Edit(s.Builder, pods[1], runsOn("n2"))
	assert.Equal(t, []string{"web-0"}, podNames(s.next(r, first).Evict))
}

func TestAPodThatItsOperatorIsMovingStillGoesFirst(t *testing.T) {
	s := newScene(t, 3)
	s.setPolicy(`drain: {handover: ["app=db"]}`)
	pods := s.Deployment("db", []string{"n0", "n1"})
	r := s.open("r", replaceSpec(""))
	d := Drain{Rollout: r, Hold: s.draining(r, "n0"), Node: s.Cluster.Node("n0"), Refused: map[types.UID]string{pods[0].UID: "moving it"}}
	assert.Empty(t, s.facts().NextEvictions(d).Denied)
}

func TestANodeThatAPDBIsKnownToHoldGetsNoHold(t *testing.T) {
	one := st.MaxUnavailable("1")
	for name, tt := range map[string]struct {
		set          func(*scene)
		says, remedy string
	}{
		"every pod fails": {func(s *scene) {
			s.Deployment("app", []string{"n0", "n1"}, st.Unready)
			s.PDB("app", "app=app", one)
		}, "has no healthy pod", "unhealthyPodEvictionPolicy"},
		"the only pod fails": {func(s *scene) {
			s.Deployment("app", []string{"n0"}, st.Unready)
			s.PDB("app", "app=app", one)
		}, "has no healthy pod", "unhealthyPodEvictionPolicy"},
		"the only pod fails, and is needed": {func(s *scene) {
			s.Deployment("app", []string{"n0"}, st.Unready)
			s.PDB("app", "app=app", st.MinAvailable("1"))
		}, "has no healthy pod", "unhealthyPodEvictionPolicy"},
		"a pod elsewhere fails": {func(s *scene) {
			st.Edit(s.Builder, s.Deployment("app", []string{"n0", "n1"})[1], st.Unready)
			s.PDB("app", "app=app", one)
		}, "default/app-1 is not ready", "make the other pods ready"},
		"a pod elsewhere cannot pull its image": {func(s *scene) {
			st.Edit(s.Builder, s.Deployment("app", []string{"n0", "n1"})[1], st.Unready, func(pod *corev1.Pod) {
				pod.Status.Phase = corev1.PodPending
				pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}}}
			})
			s.PDB("app", "app=app", one)
		}, "default/app-1 is not ready (ImagePullBackOff)", "make the other pods ready"},
		"it cannot sync": {func(s *scene) {
			s.Deployment("app", []string{"n0", "n1"})
			st.Edit(s.Builder, s.PDB("app", "app=app", one), func(pdb *policyv1.PodDisruptionBudget) {
				pdb.Status = policyv1.PodDisruptionBudgetStatus{Conditions: []metav1.Condition{
					{Type: policyv1.DisruptionAllowedCondition, Reason: policyv1.SyncFailedReason, Message: "no scale subresource"},
				}}
			})
		}, "cannot count its pods, so it allows no eviction of default/app-0: no scale subresource", "minAvailable"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 3)
			tt.set(s)
			r := s.open("r", replaceSpec("nodes: [n0]"))
			b := requireOne(t, s.facts().Admit(r).Blockers, status.PDBBlocked)
			assert.Empty(t, r.Holds)
			assert.False(t, b.Wait)
			assert.Contains(t, b.Message, tt.says)
			assert.Contains(t, b.Remedies[0].Text, tt.remedy)
		})
	}
}

func TestFailingPodsThatTheirPDBLetsGoDoNotBlockTheirNode(t *testing.T) {
	for name, set := range map[string]func(*scene){
		"it always allows that": func(s *scene) {
			s.Deployment("app", []string{"n0", "n1"}, st.Unready)
			s.PDB("app", "app=app", st.MaxUnavailable("1"), func(pdb *policyv1.PodDisruptionBudget) {
				pdb.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
			})
		},
		"it is met": func(s *scene) {
			st.Edit(s.Builder, s.Deployment("app", []string{"n0", "n0", "n1"})[0], st.Unready)
			s.PDB("app", "app=app", st.MaxUnavailable("1"))
		},
	} {
		s := newScene(t, 3)
		set(s)
		r := s.open("r", replaceSpec("nodes: [n0]"))
		s.facts().Admit(r)
		assert.Len(t, r.Holds, 1, name)
	}
}

func TestAPodThatIsStartingIsOnlyWaitedFor(t *testing.T) {
	s := newScene(t, 3)
	pods := s.Deployment("app", []string{"n0", "n1"})
	s.PDB("app", "app=app", st.MaxUnavailable("1"))
	starting := func() {
		st.Edit(s.Builder, pods[1], st.Unready, st.Since(s.now))
		s.PDB("app", "app=app", st.MaxUnavailable("1"))
	}
	r := s.open("r", replaceSpec("nodes: [n0]"))
	starting()
	require.Nil(t, s.facts().Rules(r).Obstacle("n0", pods[0]), "a drain may have moved it")

	late := s.open("late", replaceSpec("nodes: [n0]"))
	assert.True(t, requireOne(t, s.facts().Admit(late).Blockers, status.PDBBlocked).Wait)

	st.Edit(s.Builder, s.Cluster.Pod("default", "app-1"), func(pod *corev1.Pod) {
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}}}
	})
	assert.False(t, requireOne(t, s.facts().Admit(r).Blockers, status.PDBBlocked).Wait)
}
