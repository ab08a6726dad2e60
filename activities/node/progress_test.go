package node

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
	"github.com/tidegate/tidegate/lab/steptest"
)

func TestAPodThatLeavesBetweenTwoCallsOfADrainEndsItsPause(t *testing.T) {
	s := steptest.New(t, steptest.Node("old"), steptest.Node("new"))
	store(t, s, replacing(ledger.Cordoned))
	pods := snaptest.New().App("web", []string{"old", "old"})
	for _, pod := range pods {
		pod.DeletionTimestamp = &metav1.Time{Time: s.Now().Add(time.Hour)}
		require.NoError(t, s.Kube.(*fake.Clientset).Tracker().Add(pod))
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	drainWith := func(podsLeft []*corev1.Pod, memo call.Memo) call.NodeResult {
		s.AwaitCache(func(c *snapshot.Cluster) bool { return len(c.PodsOn("old")) == len(podsLeft) })
		result, err := (&Steps{Loop: s.Loop}).Drain(ctx, call.NodeRequest{Rollout: steptest.Key, Hold: 1, Memo: memo})
		require.NoError(t, err)
		return result
	}

	first := drainWith(pods, call.Memo{PauseAfter: time.Minute, Stalled: s.Now().Add(-time.Hour)})
	require.NotEmpty(t, first.Blockers)

	require.NoError(t, s.Kube.CoreV1().Pods(pods[0].Namespace).Delete(ctx, pods[0].Name, metav1.DeleteOptions{}))
	memo := first.Memo
	memo.Shown = "another cause" // So the second call returns after one try, whatever it finds.
	assert.Empty(t, drainWith(pods[1:], memo).Blockers, "the wait for the other pod is no pause yet")
}

func TestStartingASuccessorEndsADrainsPause(t *testing.T) {
	s := steptest.New(t, steptest.Node("old"), steptest.Node("new"))
	b := snaptest.New()
	pod := b.App("solo", []string{"old"})[0]
	for _, object := range []runtime.Object{b.Cluster.Deployment(pod.Namespace, "solo"), b.Cluster.ReplicaSetOf(pod), pod} {
		require.NoError(t, s.Kube.(*fake.Clientset).Tracker().Add(object))
	}
	store(t, s, replacing(ledger.Cordoned))
	s.AwaitCache(func(c *snapshot.Cluster) bool {
		return len(c.PodsOn("old")) == 1 && c.Deployment(pod.Namespace, "solo") != nil && c.ReplicaSetOf(pod) != nil
	})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	drainAfterAnHour := func(memo call.Memo) call.NodeResult {
		memo.PauseAfter, memo.Stalled = time.Minute, s.Now().Add(-time.Hour)
		memo.Shown = "another cause" // So the call returns after one try, whatever it finds.
		result, err := (&Steps{Loop: s.Loop}).Drain(ctx, call.NodeRequest{Rollout: steptest.Key, Hold: 1, Memo: memo})
		require.NoError(t, err)
		return result
	}

	first := drainAfterAnHour(call.Memo{Left: 1})
	assert.Empty(t, first.Blockers, "the wait for the successor is no pause yet")

	s.AwaitCache(func(c *snapshot.Cluster) bool { return slices.ContainsFunc(c.PodsOn("old"), mark.IsOutgoing) })
	assert.NotEmpty(t, drainAfterAnHour(first.Memo).Blockers, "the same successor is no progress a second time")
	assert.Empty(t, drainAfterAnHour(call.Memo{Left: 1}).Blockers, "a retried call finds the progress that its first attempt made")
}

func TestAPodThatIsTakenOutAgainIsNoProgress(t *testing.T) {
	attempt := &task{}
	progresses := func(left, outgoing int) bool {
		v, _ := attempt.tryNotingProgress(t.Context(), func(attempt *task, _ context.Context) (wait.Verdict, error) {
			attempt.Memo.Left, attempt.Memo.MostOutgoing = left, outgoing
			return wait.Blocked(), nil
		})
		return v.Progressed
	}
	assert.False(t, progresses(2, 0))
	assert.True(t, progresses(2, 1))
	assert.False(t, progresses(2, 0), "it is put back")
	assert.False(t, progresses(2, 1), "it is taken out again")
	assert.True(t, progresses(1, 0), "it has gone")
	assert.True(t, progresses(1, 1), "the other pod is taken out")
}

func TestATryThatFailsBeforeItHasCountedIsNoProgress(t *testing.T) {
	attempt := &task{}
	progresses := func(left int, failure error) bool {
		v, _ := attempt.tryNotingProgress(t.Context(), func(attempt *task, _ context.Context) (wait.Verdict, error) {
			attempt.Memo.Left = left
			return wait.Blocked(), failure
		})
		return v.Progressed
	}
	assert.False(t, progresses(2, nil))
	assert.False(t, progresses(0, wait.ErrChanged))
	assert.False(t, progresses(2, nil))
	assert.True(t, progresses(1, nil))
}
