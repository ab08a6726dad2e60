package engines

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

func newStandIn(t *testing.T) *StandIn {
	s, err := NewStandIn("", time.Hour)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	return s
}

func TestStandInLosesWhatAStoppedMemberHeld(t *testing.T) {
	s, ctx := newStandIn(t), t.Context()
	count := func() int {
		n, err := s.Count(ctx, "logs")
		require.NoError(t, err)
		return n
	}
	require.NoError(t, s.Start(ctx, "a"))
	require.NoError(t, s.Start(ctx, "b"))
	require.EqualError(t, s.Load(ctx, Index{Name: "logs", Shards: 2, Copies: 3, Documents: 8}), "load logs: fewer than 3 members can hold data")
	require.NoError(t, s.Load(ctx, Index{Name: "logs", Shards: 2, Copies: 1, Documents: 11}))
	assert.Equal(t, 11, count())

	s.Stop("b")
	assert.Equal(t, 1, s.Lost())
	assert.Equal(t, 5, count())
	require.NoError(t, s.Start(ctx, "b"))
	assert.Equal(t, 11, count())
}

func TestMembersFollowTheirPods(t *testing.T) {
	pod := func(name, app string, phase corev1.PodPhase) *corev1.Pod {
		meta := metav1.ObjectMeta{Namespace: "search", Name: name, Labels: map[string]string{"app": app}}
		return &corev1.Pod{ObjectMeta: meta, Status: corev1.PodStatus{Phase: phase}}
	}
	client := fake.NewClientset(pod("a", "logs", corev1.PodRunning), pod("b", "logs", corev1.PodPending), pod("c", "web", corev1.PodRunning))
	s := newStandIn(t)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- Follow(ctx, s, client, "search", "app=logs") }()
	await := func(want ...string) {
		require.Eventually(t, func() bool {
			defer s.lock()()
			// The fake client loses what happens before the watch starts.
			watching := slices.ContainsFunc(client.Actions(), func(a clienttesting.Action) bool { return a.GetVerb() == "watch" })
			return watching && slices.Equal(s.nodes, want)
		}, time.Minute, 5*time.Millisecond)
	}

	await("a")
	pods := client.CoreV1().Pods("search")
	_, err := pods.UpdateStatus(ctx, pod("b", "logs", corev1.PodRunning), metav1.UpdateOptions{})
	require.NoError(t, err)
	await("a", "b")
	require.NoError(t, pods.Delete(ctx, "a", metav1.DeleteOptions{}))
	await("b")
	cancel()
	assert.NoError(t, <-done)
}
