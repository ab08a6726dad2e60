package node

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/nodes"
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
