package nodes

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

// waitBehindN1 drains n1 and then n0, and returns the wait of the pod on n0.
func waitBehindN1(t *testing.T, s *scene) status.Blocker {
	t.Helper()
	r := s.open("r", replaceSpec(""))
	s.draining(r, "n1")
	return requireOne(t, s.next(r, s.draining(r, "n0")).Blockers, status.PodsNotReady)
}

func TestAWaitBehindAnotherDrainIgnoresAnUnschedulableSurgePod(t *testing.T) {
	s := newScene(t, 3)
	s.App("web", []string{"n0", "n1"})
	surge := s.Deployment("web-new", []string{""})[0]
	s.Over("web", appsv1.DeploymentSpec{Replicas: new(int32(2))}, "web-abc", "web-new")
	snaptest.Edit(s.Builder, surge, func(pod *corev1.Pod) {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
	})

	wait := waitBehindN1(t, s)

	assert.Contains(t, wait.Message, "has to leave n1 first")
	assert.Equal(t, []string{"deployment/default/web"}, wait.Objects)
}

func TestAPausedDeploymentWithAnExtraPodWaitsBehindTheOtherDrain(t *testing.T) {
	s := newScene(t, 3)
	s.App("web", []string{"n0", "n1"})
	s.Deployment("web-new", []string{"n1"})
	s.Over("web", appsv1.DeploymentSpec{Replicas: new(int32(2)), Paused: true}, "web-abc", "web-new")

	assert.Contains(t, waitBehindN1(t, s).Message, "has to leave n1 first")
}

func TestAPodThatWaitsForAnUpdateBlamesNoOtherDrain(t *testing.T) {
	s := newScene(t, 3)
	s.StatefulSet("db", []string{"n0", "n1", "n2"})
	snaptest.Edit(s.Builder, s.Cluster.StatefulSet("default", "db"), func(set *appsv1.StatefulSet) {
		set.Spec.UpdateStrategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
		set.Status = appsv1.StatefulSetStatus{CurrentRevision: "1", UpdateRevision: "2"}
	})

	assert.Contains(t, waitBehindN1(t, s).Message, "is updating or scaling down, so default/db-0 waits for its turn")
}
