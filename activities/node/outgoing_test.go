package node

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/cluster/drain"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/nodes"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
	"github.com/tidegate/tidegate/lab/steptest"
)

func TestDangerALateAttemptMovesAPodAfterAnUndo(t *testing.T) {
	s := steptest.New(t, steptest.Node("old"), steptest.Node("new"))
	b := snaptest.New()
	pod := b.App("solo", []string{"old"})[0]
	objects := s.Kube.(*fake.Clientset).Tracker()
	require.NoError(t, objects.Add(pod))
	require.NoError(t, objects.Add(b.Cluster.ReplicaSetOf(pod)))
	stored := func() *corev1.Pod {
		current, err := s.Kube.CoreV1().Pods(pod.Namespace).Get(t.Context(), pod.Name, metav1.GetOptions{})
		require.NoError(t, err)
		return current
	}
	deployment, _ := eviction.WorkloadOf(b.Cluster, pod)
	batch := nodes.Batch{TakeOut: []nodes.TakeOut{{Pod: pod, Deployment: deployment}}}
	store(t, s, replacing(ledger.Cordoned))
	late := begin(t, s)

	require.NoError(t, begin(t, s).startSuccessors(t.Context(), "old", batch))
	outgoing := stored()
	require.True(t, mark.IsOutgoing(outgoing))
	assert.Equal(t, "old", s.Stored().Hold(1).OutgoingOn)

	s.Change(func(_ *ledger.Ledger, r *ledger.Rollout) { r.Abort() })
	begin(t, s)
	assert.Equal(t, pod.Labels, stored().Labels)
	assert.Empty(t, s.Stored().Hold(1).OutgoingOn, "so that a patch which is still on its way leaves a stray")

	require.ErrorIs(t, late.startSuccessors(t.Context(), "old", batch), wait.ErrChanged)
	assert.False(t, mark.IsOutgoing(stored()))
	require.NoError(t, late.evictor.Evict(t.Context(), []*corev1.Pod{outgoing}))
	assert.Empty(t, late.evictor.Evicted())
}

func TestALastPodIsNotEvictedOnADecisionFromBeforeSuccessorsWereStarted(t *testing.T) {
	s := steptest.New(t, steptest.Node("old"), steptest.Node("new"))
	b := snaptest.New()
	solo, member := b.App("solo", []string{"old"})[0], b.StatefulSet("db", []string{"old"})[0]
	kube := s.Kube.(*fake.Clientset)
	for _, object := range []runtime.Object{b.Cluster.Deployment(solo.Namespace, "solo"), b.Cluster.ReplicaSetOf(solo), b.Cluster.StatefulSetOf(member), solo, member} {
		require.NoError(t, kube.Tracker().Add(object))
	}
	// The fake cannot evict. An eviction begins with a read, and counts as done if the pod is gone.
	kube.PrependReactor("get", "pods", func(read k8stesting.Action) (bool, runtime.Object, error) {
		return read.(k8stesting.GetAction).GetName() == member.Name, &corev1.Pod{}, nil
	})
	store(t, s, replacing(ledger.Cordoned))
	s.AwaitCache(func(c *snapshot.Cluster) bool {
		return len(c.PodsOn("old")) == 2 && c.Deployment(solo.Namespace, "solo") != nil && c.ReplicaSetOf(solo) != nil && c.StatefulSetOf(member) != nil
	})
	// The pod that is to be taken out stays as it is, as if a webhook put it back.
	kube.PrependReactor("patch", "pods", func(k8stesting.Action) (bool, runtime.Object, error) { return true, solo, nil })
	try := onTarget((*task).drain)
	var attempt *task
	require.Eventually(t, func() bool {
		attempt = begin(t, s)
		attempt.mustTry(t, try)
		return attempt.h.OutgoingOn != ""
	}, time.Minute, time.Millisecond)
	assert.Empty(t, attempt.evictor.Evicted())

	attempt.evictor = drain.New(s.Kube) // It forgets that the pod is not to be taken out again yet.
	attempt.mustTry(t, try)
	assert.True(t, attempt.evictor.Evicted()[member.UID], "the next try evicts, whatever else it does")
}
