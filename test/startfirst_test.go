package test_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

// The referee fails these tests if a workload that can run two pods is left with none.

func TestLoneReplicasMoveWithoutDowntimeAndOneSignalMeetsTheirPDBs(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	old := c.NodeNames()
	c.DeployOn(old[0], workload.Deployment("solo", 1), workload.Deployment("tolerant", 1, workload.TolerateAll()),
		workload.Deployment("asked", 1, workload.Annotate(mark.StartFirst, "true")), workload.MaxUnavailable("asked", "0"))
	c.DeployOn(old[1], workload.Deployment("guarded", 1), workload.MinAvailable("guarded", "1"),
		workload.Deployment("pair", 2), workload.MinAvailable("pair", "2"))
	c.Drift()

	r := c.replace("budget: {maxDisrupted: 3}")
	s := r.until("only the node with the PDBs left", func(s status.Status) bool { return s.Phase == status.Paused && s.Progress.Done == 2 })
	remedy := pauseOf(s, status.PDBBlocked).Remedies[0]
	assert.Equal(t, status.SignalResume, remedy.Signal)
	assert.Equal(t, &status.Payload{StartFirst: "Always"}, remedy.Input)
	assert.Contains(t, c.Tidegate("status", r.id).Stdout, "tidegate resume "+r.id+" --start-first Always")

	c.Tidegate("resume", r.id, "--start-first", "always").OK()
	assert.Contains(t, string(r.ends(status.Completed).Spec), `"startFirst":"Always"`)
	c.requireReplaced(old)
	deployments, err := c.Kube.AppsV1().Deployments("default").List(c.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	for _, deployment := range deployments.Items {
		assert.EqualValues(t, 1, deployment.Generation, deployment.Name)
	}
}

// requirePutBack waits until the pod is its Deployment's only one again, as it was before.
func (c *cluster) requirePutBack(before corev1.Pod) {
	c.Eventually(func(t *assert.CollectT) {
		pods := c.Pods(before.Labels[workload.AppLabel])
		require.Len(t, pods, 1)
		assert.Equal(t, before.UID, pods[0].UID)
		assert.Equal(t, before.Labels, pods[0].Labels)
		assert.Equal(t, before.Annotations, pods[0].Annotations)
		assert.Equal(t, before.OwnerReferences, pods[0].OwnerReferences)
	})
}

// stickWithOutgoingPod starts a rollout that waits for ever for a successor of solo, and returns that pod as it was.
func (c *cluster) stickWithOutgoingPod() (*rollout, corev1.Pod) {
	// Only the first pod is ever made ready.
	solo := workload.Deployment("solo", 1, workload.Annotate("lab.tidegate.dev/ready", "false"))
	c.Create(solo)
	c.WaitPods("solo", 1, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
	c.Annotate(c.Pods("solo")[0], "lab.tidegate.dev/ready", "true")
	c.WaitReady(solo)
	pod := c.Pods("solo")[0]
	c.Drift()

	r := c.replace("pauseAfter: 1s\nnodes: [%s]", pod.Spec.NodeName)
	assert.Contains(c.t, r.paused(status.PodsNotReady).Message, pod.Name+" serves until Deployment default/solo has a successor")
	c.WaitPods("solo", 2, func(*corev1.Pod) bool { return true })
	return r, pod
}

func TestAnOwnerCanStopAnOutgoingPodDuringAFreeze(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	r, _ := c.stickWithOutgoingPod()
	c.Tidegate("freeze").OK()
	r.paused(status.Frozen)

	c.Kubectl("scale", "deployment", "solo", "--replicas=0").OK()

	c.WaitPods("solo", 0, func(*corev1.Pod) bool { return true })
	assert.Zero(t, c.Report().Evictions)
}

func TestEveryWayOutPutsAnOutgoingPodBack(t *testing.T) {
	for name, end := range map[string]func(*cluster, *rollout, corev1.Pod){
		"abort": func(_ *cluster, r *rollout, _ corev1.Pod) {
			r.send(status.SignalAbort, "")
			r.ends(status.Aborted)
		},
		"skip": func(_ *cluster, r *rollout, pod corev1.Pod) {
			r.send(status.SignalSkip, `{"node": %q}`, pod.Spec.NodeName)
			r.ends(status.Partial)
		},
		"Terminate, while the worker is dead": func(c *cluster, r *rollout, _ corev1.Pod) {
			c.Workers[0].Kill()
			require.NoError(c.t, c.Temporal.TerminateWorkflow(c.Context(), r.id, "", "test"))
			c.Tidegate("cleanup", r.id).OK()
		},
		"Terminate": func(c *cluster, r *rollout, _ corev1.Pod) {
			require.NoError(c.t, c.Temporal.TerminateWorkflow(c.Context(), r.id, "", "test"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, labtest.Options{Nodes: 2})
			old := c.NodeNames()
			r, pod := c.stickWithOutgoingPod()
			end(c, r, pod)
			c.requirePutBack(pod)
			c.awaitUndone(old)
		})
	}
}

func TestARefusedSuccessorIsQuotedAndALatePatchIsUndone(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	c.Deploy(workload.Deployment("solo", 1))
	pod := c.Pods("solo")[0]
	c.Kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted").OK()
	defer func() { c.Kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce-").OK() }()
	c.Drift()

	r := c.replace("pauseAfter: 1s\nnodes: [%s]", pod.Spec.NodeName)
	r.until("the refusal", func(s status.Status) bool {
		return strings.Contains(pauseOf(s, status.PodsNotReady).Message, "violates PodSecurity")
	})
	r.send(status.SignalAbort, "")
	r.ends(status.Aborted)
	c.requirePutBack(pod)

	// An attempt that Temporal has given up on may send its patch at any time.
	deployment, err := c.Kube.AppsV1().Deployments("default").Get(c.Context(), "solo", metav1.GetOptions{})
	require.NoError(t, err)
	late := mark.TakeOutPatch(&c.Pods("solo")[0], "solo", deployment.UID, r.id)
	_, err = c.Kube.CoreV1().Pods("default").Patch(c.Context(), pod.Name, types.StrategicMergePatchType, late, metav1.PatchOptions{})
	require.NoError(t, err)
	c.requirePutBack(pod)
}
