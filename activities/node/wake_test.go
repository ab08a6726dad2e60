package node

import (
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
	"github.com/tidegate/tidegate/lab/steptest"
)

func TestASchedulerThatMissesANodesDeletionIsWokenByATaint(t *testing.T) {
	s := steptest.New(t, steptest.Node("new"))
	b := snaptest.New()
	pod := b.Deployment("dns", []string{""}, snaptest.Spread(corev1.LabelHostname))[0]
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse}}}
	kube := s.Kube.(*fake.Clientset)
	require.NoError(t, kube.Tracker().Add(pod))
	require.NoError(t, kube.Tracker().Add(b.Cluster.ReplicaSetOf(pod)))
	store(t, s, replacing(ledger.Committed))
	task := begin(t, s)
	dns, _ := eviction.WorkloadOf(b.Cluster, pod)
	task.Workloads = append(task.Workloads, dns)
	s.AwaitCache(func(c *snapshot.Cluster) bool { return c.ReplicaSetOf(pod) != nil && len(c.Unscheduled()) == 1 })

	wakesAfter := func(d time.Duration) (wakes int) {
		awaitCachedNode(t, s, "new")
		s.Skip(d)
		v, err := task.settleAfterRemoval(t.Context())
		require.NoError(t, err)
		require.False(t, v.IsDone())
		for _, action := range kube.Actions() {
			if patch, ok := action.(k8stesting.PatchAction); ok && strings.Contains(string(patch.GetPatch()), string(corev1.TaintEffectPreferNoSchedule)) {
				wakes++
			}
		}
		return wakes
	}
	assert.Equal(t, []int{0, 1, 1, 2}, []int{wakesAfter(0), wakesAfter(schedulerPatience), wakesAfter(time.Second), wakesAfter(wakeInterval)})
	assert.False(t, mark.HasAnyOfTarget(s.StoredNode("new"), mark.TargetKey(steptest.Key.ID)))
}

// awaitCachedNode waits until the cache has seen every write to a node so far. The node looks the same before a wake
// as after it, and the fake sets no versions, so this makes one more write and waits for that.
func awaitCachedNode(t *testing.T, s *steptest.Scene, name string) {
	t.Helper()
	const label = "test/write"
	node, write := s.StoredNode(name), rand.Text()
	metav1.SetMetaDataLabel(&node.ObjectMeta, label, write)
	_, err := s.Kube.CoreV1().Nodes().Update(t.Context(), node, metav1.UpdateOptions{})
	require.NoError(t, err)
	s.AwaitCache(func(c *snapshot.Cluster) bool { return c.Node(name).Labels[label] == write })
}
