package lab_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/proc"
	"github.com/tidegate/tidegate/lab/workload"
)

func TestMain(m *testing.M) { labtest.Main(m) }

func anyPod(*corev1.Pod) bool          { return true }
func running(pod *corev1.Pod) bool     { return pod.Status.Phase == corev1.PodRunning }
func terminating(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }
func cordoned(node *corev1.Node) bool  { return node.Spec.Unschedulable }

func not[T any](condition func(T) bool) func(T) bool {
	return func(value T) bool { return !condition(value) }
}

func deletePod(t *testing.T, l *labtest.Lab, name string) {
	t.Helper()
	require.NoError(t, l.Kube.CoreV1().Pods("default").Delete(l.Context(), name, metav1.DeleteOptions{}))
}

func TestNodesComeAndGoWithTheirInstances(t *testing.T) {
	t.Parallel()
	const boot = time.Second
	l := labtest.New(t, labtest.Options{Boot: boot, NodeCPU: 2})
	assert.Equal(t, map[string]int{lab.ZoneA: 1, lab.ZoneB: 1, lab.ZoneC: 1}, l.Zones())
	first := l.Nodes()[0]
	assert.Equal(t, "aws:///us-east-1a/"+l.Instance(first.Name).ID, first.Spec.ProviderID)
	assert.Equal(t, "2", first.Status.Allocatable.Cpu().String())
	assert.Empty(t, first.Status.Addresses)
	db := workload.StatefulSet("db", 1)
	l.DeployOn(first.Name, db)
	require.Equal(t, first.Name, l.Pods("db")[0].Spec.NodeName)

	began := time.Now()
	require.NoError(t, l.Cloud.Terminate(l.Instance(first.Name).ID, false))

	l.WaitPods("db", 1, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != first.Name && kubelet.PodReady(pod) })
	assert.Greater(t, time.Since(began), boot)
	assert.NotContains(t, l.NodeNames(), first.Name)
	assert.Equal(t, lab.ZoneA, l.Node(l.Pods("db")[0].Spec.NodeName).Labels[corev1.LabelTopologyZone])
	assert.Equal(t, 1, l.Report().Refills)
}

func TestAnnotationsSteerAPodWhileItRuns(t *testing.T) {
	t.Parallel()
	l := labtest.New(t, labtest.Options{})
	l.Create(workload.Pod("slow", workload.Annotate(kubelet.ReadyAfter, "1h"), workload.Annotate(kubelet.StopAfter, "1h")), workload.Job("batch"))
	l.WaitPods("slow", 1, running)
	pod := l.Pods("slow")[0]
	assert.False(t, kubelet.PodReady(&pod))
	l.Annotate(pod, kubelet.ReadyAfter, "")
	l.WaitPods("slow", 1, kubelet.PodReady)
	l.Annotate(pod, kubelet.Ready, "false")
	l.WaitPods("slow", 0, kubelet.PodReady)
	deletePod(t, l, "slow")

	l.WaitPods("batch", 1, kubelet.PodReady)
	l.Annotate(l.Pods("batch")[0], kubelet.Finish, "Succeeded")
	l.WaitPods("batch", 1, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded && len(pod.Finalizers) == 0 })

	l.WaitPods("slow", 1, terminating)
	l.Annotate(pod, kubelet.StopAfter, "")
	l.WaitPods("slow", 0, anyPod)
}

func TestAVolumeIsUsedElsewhereOnlyOnceItHasDetached(t *testing.T) {
	t.Parallel()
	group := lab.WebGroup(2, 0)
	group.Zones = []string{lab.ZoneB}
	l := labtest.New(t, labtest.Options{Groups: []cloud.Group{group}})
	nodes := l.NodeNames()
	l.DeployOn(nodes[0], workload.StatefulSet("db", 1))
	assert.Len(t, l.Node(nodes[0]).Status.VolumesInUse, 1)
	l.Volumes.SetDetachDelay(time.Hour)

	l.Kubectl("drain", nodes[0]).OK()

	l.WaitPods("db", 1, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == nodes[1] })
	l.Eventually(func(t *assert.CollectT) {
		attachments, err := l.Kube.StorageV1().VolumeAttachments().List(l.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		require.Len(t, attachments.Items, 1)
		assert.Equal(t, nodes[0], attachments.Items[0].Spec.NodeName)
		assert.NotNil(t, attachments.Items[0].DeletionTimestamp)
	})
	assert.Equal(t, corev1.PodPending, l.Pods("db")[0].Status.Phase)
	l.Volumes.SetDetachDelay(0)
	l.WaitPods("db", 1, kubelet.PodReady)
	assert.Equal(t, 1, l.Report().Evictions)
}

func TestSilentNodesTurnNotReadyAndRecover(t *testing.T) {
	t.Parallel()
	l := labtest.New(t, labtest.Options{Nodes: 4})
	nodes := l.NodeNames()
	l.DeployOn(nodes[0], workload.Pod("stuck"))
	l.SetUnreachable(nodes[0], true)
	require.NoError(t, l.Cloud.SetState(l.Instance(nodes[1]).ID, cloud.Stopped))
	l.Cloud.SetOutage(lab.ZoneC, true)

	for _, node := range nodes[:3] {
		l.WaitNode(node, not(kubelet.NodeReady))
	}
	assert.True(t, kubelet.NodeReady(l.Node(nodes[3])))
	deletePod(t, l, "stuck")

	l.Cloud.SetOutage(lab.ZoneC, false)
	l.WaitNode(nodes[2], kubelet.NodeReady)
	assert.Len(t, l.Pods("stuck"), 1)
	l.SetUnreachable(nodes[0], false)
	l.WaitPods("stuck", 0, anyPod)
}

func TestAZonalShiftCordonsAndTaintsItsZone(t *testing.T) {
	t.Parallel()
	l := labtest.New(t, labtest.Options{})
	nodes := l.NodeNames()
	l.Cloud.SetShifts(cloud.Shift{Zone: lab.ZoneB})
	l.WaitNode(nodes[1], cordoned)
	assert.Contains(t, l.Node(nodes[1]).Spec.Taints, corev1.Taint{Key: kubelet.ShiftTaint, Effect: corev1.TaintEffectNoSchedule})
	assert.False(t, cordoned(l.Node(nodes[0])))
	l.Cloud.SetShifts()
	l.WaitNode(nodes[1], func(node *corev1.Node) bool { return !cordoned(node) && len(node.Spec.Taints) == 0 })
}

func TestFaultyImagesSpoilOnlyTheirOwnNodes(t *testing.T) {
	t.Parallel()
	l := labtest.New(t, labtest.Options{Nodes: 1, MaxSize: 3})
	l.Deploy(workload.DaemonSet("agent"))
	for i, image := range []string{lab.ImageNeverJoins, lab.ImageBrokenDaemons} {
		require.NoError(t, l.Cloud.Drift(lab.DefaultGroup, image))
		l.UpdateGroup(lab.DefaultGroup, func(group *cloud.Group) { group.Size++ })
		l.Eventually(func(t *assert.CollectT) { assert.Len(t, l.Cloud.Instances(), i+2) })
	}
	l.WaitPods("agent", 2, running)
	l.WaitPods("agent", 1, kubelet.PodReady)
	assert.NotContains(t, l.NodeNames(), lab.NodeName(l.Cloud.Instances()[1]))
}

func TestServersKeepTheirStateThroughACrash(t *testing.T) {
	t.Parallel()
	l := labtest.New(t, labtest.Options{OwnTemporal: true})
	_, err := l.Temporal.ExecuteWorkflow(l.Context(), client.StartWorkflowOptions{ID: "survivor", TaskQueue: lab.TaskQueue}, "Anything")
	require.NoError(t, err)
	l.Deploy(workload.Deployment("before", 1))

	l.KillAPIServer()
	l.RestartTemporal()
	l.RestartAPIServer()

	assert.Contains(t, l.TemporalCLI("workflow", "describe", "--workflow-id=survivor").OK(), "Anything")
	require.NoError(t, proc.Answers(http.DefaultClient, l.UI())(l.Context()))
	l.Deploy(workload.Deployment("after", 1))
	assert.Len(t, l.Pods("before"), 1)
}

func TestEachLabHasItsOwnWorkflowsAndSearchAttributes(t *testing.T) {
	t.Parallel()
	for range 2 {
		t.Run("lab", func(t *testing.T) {
			l := labtest.New(t, labtest.Options{})
			l.TemporalCLI("operator", "search-attribute", "create", "--name=Phase", "--type=Keyword").OK()
			l.TemporalCLI("workflow", "start", "--workflow-id=same", "--type=Anything", "--task-queue="+lab.TaskQueue,
				"--fail-existing", `--search-attribute=Phase="Paused"`).OK()
		})
	}
}
