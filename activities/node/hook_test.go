package node

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/cluster/hook"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
	"github.com/tidegate/tidegate/lab/steptest"
)

// hookScene is a hold with a slot, whose node has the hook "h" at one point.
type hookScene struct {
	*steptest.Scene
	t     *testing.T
	point policy.HookPoint
	// status is what the receiver answers.
	status atomic.Int32
	mu     sync.Mutex
	calls  []hook.Call
}

func newHookScene(t *testing.T, point policy.HookPoint, asJob bool) *hookScene {
	s := &hookScene{Scene: steptest.New(t, steptest.Node("old"), steptest.Node("new")), t: t, point: point}
	s.status.Store(http.StatusAccepted)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var call hook.Call
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&call))
		s.mu.Lock()
		defer s.mu.Unlock()
		s.calls = append(s.calls, call)
		w.WriteHeader(int(s.status.Load()))
	}))
	t.Cleanup(server.Close)
	how := fmt.Sprintf("http: {url: %q}", server.URL)
	if asJob {
		how = "job: {fromCronJob: work}"
		cron := &batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Name: "work"}, Spec: batchv1.CronJobSpec{Suspend: new(true)}}
		_, err := s.Kube.BatchV1().CronJobs("tidegate").Create(t.Context(), cron, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	_, err := s.Kube.CoreV1().ConfigMaps("tidegate").Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: policy.ConfigMapName}, Data: map[string]string{policy.ConfigMapKey: "hooks: [{name: h, timeout: 1h, " + how + "}]"},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	require.Eventually(t, func() bool { return s.Cache.ConfigMap(policy.ConfigMapName) != nil }, 10*time.Second, time.Millisecond)
	h := replacing(ledger.Cordoned)
	h.Hooks = []ledger.HookRun{{Name: "h", Point: point}}
	store(t, s.Scene, h)
	return s
}

func (s *hookScene) tryHook(t *task, ctx context.Context) (wait.Verdict, error) {
	return t.runHooks(ctx, s.point)
}

// settle tries until there is nothing to do at once. Each try is a new attempt, as if every worker died after one.
func (s *hookScene) settle(try tryFunc) wait.Verdict {
	for {
		if v := begin(s.t, s.Scene).mustTry(s.t, try); !v.HasActed() {
			return v
		}
	}
}

func (s *hookScene) heard() []hook.Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

func (s *hookScene) jobs() []batchv1.Job {
	list, err := s.Kube.BatchV1().Jobs("tidegate").List(s.t.Context(), metav1.ListOptions{})
	require.NoError(s.t, err)
	return list.Items
}

func (s *hookScene) endJob(i int, how batchv1.JobConditionType) {
	job := s.jobs()[i]
	job.Status.Conditions = []batchv1.JobCondition{{Type: how, Status: corev1.ConditionTrue}}
	_, err := s.Kube.BatchV1().Jobs("tidegate").UpdateStatus(s.t.Context(), &job, metav1.UpdateOptions{})
	require.NoError(s.t, err)
}

func (s *hookScene) signal(apply func(*ledger.Rollout)) {
	s.Change(func(_ *ledger.Ledger, r *ledger.Rollout) { apply(r) })
}

func (s *hookScene) requireFailed(v wait.Verdict, words string) status.Blocker {
	require.Len(s.t, v.Blockers, 1)
	b := v.Blockers[0]
	require.True(s.t, b.Reason == status.HookFailed && b.Manual, "%+v", b)
	require.Contains(s.t, b.Message, words)
	return b
}

func TestAFailedCallIsRepeatedOnlyAfterAResumeAndKeepsItsKey(t *testing.T) {
	s := newHookScene(t, policy.BeforeDrain, false)
	s.status.Store(http.StatusInternalServerError)
	s.requireFailed(s.settle(s.tryHook), "500")
	s.status.Store(http.StatusOK)
	s.requireFailed(s.settle(s.tryHook), "500")

	s.signal((*ledger.Rollout).Resume)
	require.True(t, s.settle(s.tryHook).IsDone())
	require.True(t, s.settle(s.tryHook).IsDone())
	calls := s.heard()
	require.Len(t, calls, 2)
	assert.Equal(t, calls[0].Key, calls[1].Key)
	assert.Equal(t, []int{1, 2}, []int{calls[0].Attempt, calls[1].Attempt})
}

func TestAResumeGivesAJobThatTimedOutMoreTimeAndOneThatFailedASuccessor(t *testing.T) {
	s := newHookScene(t, policy.AfterDrain, true)
	assert.Contains(t, s.settle(s.tryHook).Awaits, "the hook h (AfterDrain)")
	s.Skip(time.Hour)
	s.requireFailed(s.settle(s.tryHook), "within 1h")
	s.signal((*ledger.Rollout).Resume)
	assert.Empty(t, s.settle(s.tryHook).Blockers)
	require.Len(t, s.jobs(), 1)

	s.endJob(0, batchv1.JobFailed)
	s.requireFailed(s.settle(s.tryHook), "failed")
	s.signal((*ledger.Rollout).Resume)
	s.settle(s.tryHook)
	require.Len(t, s.jobs(), 2)

	s.endJob(1, batchv1.JobComplete)
	s.Skip(2 * time.Hour)
	assert.True(t, s.settle(s.tryHook).IsDone(), "it ended while no worker was looking")
}

func TestAJobThatSomethingDeletesIsNotMadeAgain(t *testing.T) {
	s := newHookScene(t, policy.BeforeDrain, true)
	s.settle(s.tryHook)
	require.NoError(t, s.Kube.BatchV1().Jobs("tidegate").Delete(t.Context(), s.jobs()[0].Name, metav1.DeleteOptions{}))
	s.requireFailed(s.settle(s.tryHook), "was deleted")
	assert.Empty(t, s.jobs())
}

func TestDangerTwoAttemptsMakeOneJob(t *testing.T) {
	s := newHookScene(t, policy.BeforeDrain, true)
	beforeItBegan := begin(t, s.Scene)
	begin(t, s.Scene).mustTry(t, s.tryHook)
	require.Empty(t, s.jobs(), "the hold is written first")
	beforeTheJob := begin(t, s.Scene)
	s.settle(s.tryHook)

	_, err := s.tryHook(beforeItBegan, t.Context())
	require.ErrorIs(t, err, wait.ErrChanged)
	beforeTheJob.mustTry(t, s.tryHook)
	assert.Len(t, s.jobs(), 1)
}

func TestDangerALateAttemptCallsNoHookAfterAnUndo(t *testing.T) {
	for _, asJob := range []bool{false, true} {
		s := newHookScene(t, policy.BeforeDrain, asJob)
		begin(t, s.Scene).mustTry(t, s.tryHook)
		late := begin(t, s.Scene)
		s.signal((*ledger.Rollout).Abort)

		_, err := s.tryHook(late, t.Context())
		require.ErrorIs(t, err, wait.ErrChanged)
		undo := begin(t, s.Scene)
		assert.False(t, undo.mustTry(t, (*task).undoHooks).HasActed(), "a call that was sent just before the abort may still land")
		assert.Empty(t, s.jobs())
		assert.Empty(t, s.heard())

		s.Skip(ledger.CallLease)
		s.status.Store(http.StatusOK)
		require.True(t, undo.mustTry(t, (*task).undoHooks).HasActed())
		require.True(t, s.settle((*task).undoHooks).IsDone())
		assert.Empty(t, s.jobs(), "a Job is told only if it asks for that")
		if !asJob {
			require.Len(t, s.heard(), 1)
			assert.Equal(t, policy.Undo, s.heard()[0].Point)
		}
	}
}

func TestAfterDrainWaitsForAPodThatCameAfterTheDrain(t *testing.T) {
	s := newHookScene(t, policy.AfterDrain, false)
	pod := snaptest.New().Pod("late", "old")
	_, err := s.Kube.CoreV1().Pods(pod.Namespace).Create(t.Context(), pod, metav1.CreateOptions{})
	require.NoError(t, err)
	s.AwaitCache(func(c *snapshot.Cluster) bool { return len(c.PodsOn("old")) == 1 })

	var v wait.Verdict
	for deadline := time.Now().Add(10 * time.Second); !v.IsBlocked() || len(v.Blockers)+len(v.Awaits) == 0; {
		require.True(t, time.Now().Before(deadline), "the cache has not shown the cordon")
		v = s.settle(hooksOnCordonedNode(policy.AfterDrain))
	}
	require.Empty(t, s.heard())
	assert.Contains(t, v.Blockers[0].Objects, "pod/"+pod.Namespace+"/late")
}

func TestAnUndoStopsAJobThatStillRuns(t *testing.T) {
	s := newHookScene(t, policy.BeforeDrain, true)
	s.settle(s.tryHook)
	s.signal((*ledger.Rollout).Abort)
	require.True(t, s.settle((*task).undoHooks).IsDone())
	assert.Empty(t, s.jobs())
}

func TestNoHookBeginsDuringAPauseAndNoneThatHasNotBegunIsUndone(t *testing.T) {
	s := newHookScene(t, policy.BeforeDrain, false)
	s.signal(func(r *ledger.Rollout) { r.Paused = &ledger.Note{} })
	require.False(t, s.settle(s.tryHook).IsDone())
	s.signal((*ledger.Rollout).Abort)
	require.True(t, s.settle((*task).undoHooks).IsDone())
	assert.Empty(t, s.heard())
}

func TestAnAbortAfterTheTerminationStillTellsOfTheReplacement(t *testing.T) {
	s := newHookScene(t, policy.AfterReplace, false)
	s.status.Store(http.StatusOK)
	s.signal((*ledger.Rollout).Abort)
	require.True(t, s.settle((*task).finishHooks).IsDone())
	require.Len(t, s.heard(), 1)
	assert.Equal(t, "new", s.heard()[0].Replacement)
}

func TestAnAbortedMaintenanceIsWaitedForUntilItEndsOrAPersonSaysSo(t *testing.T) {
	for _, asJob := range []bool{false, true} {
		for _, ends := range []bool{false, true} {
			s := newHookScene(t, policy.Maintain, asJob)
			s.settle(s.tryHook)
			s.signal((*ledger.Rollout).Abort)
			require.NotEmpty(t, s.settle((*task).awaitHookEnd).Awaits)
			s.Skip(time.Hour)
			b := s.requireFailed(s.settle((*task).awaitHookEnd), "within 1h")

			switch {
			case !ends:
				s.signal(func(r *ledger.Rollout) { r.Consents = []string{b.Consent} })
			case asJob:
				s.endJob(0, batchv1.JobComplete)
			default:
				s.status.Store(http.StatusOK)
			}
			require.True(t, s.settle((*task).awaitHookEnd).IsDone())
			assert.Equal(t, ends, s.Stored().Hold(1).MaintenanceHook().Succeeded())
			if calls := s.heard(); !asJob {
				assert.True(t, calls[len(calls)-1].Aborting)
			}
		}
	}
}
