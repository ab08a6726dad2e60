//go:build long

package test_test

import (
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/cluster/hook"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

func agree(hook.Call) int { return http.StatusOK }

func TestAHookIsToldOfEveryKindOfUndo(t *testing.T) {
	t.Parallel()
	for name, undo := range map[string]func(r *rollout, node string){
		"abort": func(r *rollout, _ string) { r.send(status.SignalAbort, "") },
		"skip":  func(r *rollout, node string) { r.send(status.SignalSkip, `{"node": %q}`, node) },
		"Terminate": func(r *rollout, _ string) {
			require.NoError(r.c.t, r.c.Temporal.TerminateWorkflow(r.c.Context(), r.id, "", "test"))
		},
		"cleanup": func(r *rollout, _ string) {
			r.c.Workers[0].Kill()
			assert.Contains(r.c.t, r.c.Tidegate("cleanup", r.id).OK(), "tell the hooks")
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, labtest.Options{Nodes: 2})
			old := c.NodeNames()
			c.stickInMidDrain(old[0])
			receiver := c.receiveHooks(agree)
			c.Drift()
			r := c.replace("nodes: [%s]\npauseAfter: 1s", old[0])
			r.paused(status.PodsTerminating)

			undo(r, old[0])
			c.awaitUndone(old)
			assert.Equal(t, []policy.HookPoint{policy.BeforeDrain, policy.Undo}, receiver.points(old[0]))
		})
	}
}

func TestAnUndoGetsPastAHookThatIsDeadForGood(t *testing.T) {
	t.Parallel()
	for name, getPast := range map[string]func(*rollout, status.Pause){
		"approve":    (*rollout).approve,
		"the policy": func(r *rollout, _ status.Pause) { r.c.setPolicy("") },
		"cleanup": func(r *rollout, _ status.Pause) {
			assert.Contains(r.c.t, r.c.Tidegate("cleanup", r.id).OK(), "the hook cmdb has not been told Undo")
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, labtest.Options{Nodes: 2})
			old := c.NodeNames()
			receiver := c.receiveHooks(func(hook.Call) int { return http.StatusInternalServerError })
			c.Drift()
			r := c.replace("nodes: [%s]\npauseAfter: 1s", old[0])
			assert.Empty(t, r.paused(status.HookFailed).Allows(), "a rollout cannot loosen the policy")
			receiver.Close()

			r.send(status.SignalAbort, "")
			p := r.says(status.HookFailed, "(Undo) has not finished: its receiver cannot be reached")
			assert.False(t, cordoned(c.Node(old[0])), "the node does not wait for the hook")
			getPast(r, p)
			r.ends(status.Aborted)
			c.awaitUndone(old)
		})
	}
}

func TestAnEvacuationTellsItsHooksWhenTheZoneIsBack(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	node := c.NodeNames()[2]
	c.DeployOn(node, workload.Deployment("web", 1))
	receiver := c.receiveHooks(agree)
	r := c.evacuate(lab.ZoneC, "")
	r.fenced()
	assert.Equal(t, []policy.HookPoint{policy.BeforeDrain, policy.AfterDrain}, receiver.points(node))

	r.restore()
	assert.Equal(t, []policy.HookPoint{policy.BeforeDrain, policy.AfterDrain, policy.Undo}, receiver.points(node))
	c.RequireClean()
}

func TestOneApprovalTakesAnEvacuationPastADeadHook(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 6})
	c.DeployOn(c.NodeNames()[2], workload.Deployment("web", 1))
	c.DeployOn(c.NodeNames()[5], workload.Deployment("api", 1))
	c.receiveHooks(agree).Close()
	r := c.evacuate(lab.ZoneC, "budget: {maxDisrupted: 1}")

	r.approve(r.pause(status.HookFailed))
	r.fenced()
	assert.NotContains(t, c.servingZones("web"), lab.ZoneC)
	assert.NotContains(t, c.servingZones("api"), lab.ZoneC)
}

func TestAWorkerKilledInMidCallRepeatsItWithTheSameKey(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	old := c.NodeNames()[0]
	var calls atomic.Int32
	arrived, killed := make(chan struct{}), make(chan struct{})
	hang := sync.OnceFunc(func() {
		close(arrived)
		<-killed
	})
	receiver := c.receiveHooks(func(hook.Call) int {
		calls.Add(1)
		hang()
		return http.StatusOK
	})
	c.Drift()
	r := c.replace("nodes: [%s]\nstrategy: TerminateOnly", old)

	select {
	case <-arrived:
	case <-c.Context().Done():
	}
	c.Workers[0].Kill()
	close(killed)
	c.StartWorker()
	r.ends(status.Completed)
	assert.Equal(t, everyHookPoint, receiver.points(old))
	assert.EqualValues(t, len(everyHookPoint)+1, calls.Load())
	c.RequireClean()
}

// grantHookJobs applies what the chart makes of hooks.jobNamespace.
func (c *cluster) grantHookJobs(namespace string) {
	c.t.Helper()
	chart, err := filepath.Abs("../deploy/helm/tidegate")
	require.NoError(c.t, err)
	role := c.Pipe("", "helm", "template", "tidegate", chart, "--namespace=tidegate", "--show-only=templates/hooks.yaml",
		"--set=image.repository=tidegate,image.tag=v1,temporal.address=temporal:7233,hooks.jobNamespace="+namespace).OK()
	c.Pipe(role, "kubectl", "apply", "--filename=-").OK()
}

func (c *cluster) createCronJob(name string, suspended bool, retries int32, options ...workload.Option) {
	c.t.Helper()
	job := workload.Job(name, options...).Spec
	job.BackoffLimit = &retries
	_, err := c.Kube.BatchV1().CronJobs("default").Create(c.Context(), &batchv1.CronJob{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       batchv1.CronJobSpec{Schedule: "0 0 29 2 *", Suspend: &suspended, JobTemplate: batchv1.JobTemplateSpec{Spec: job}},
	}, metav1.CreateOptions{})
	require.NoError(c.t, err)
}

// hookPod waits for the one hook's pod that has not ended.
func (c *cluster) hookPod() (pod corev1.Pod) {
	c.t.Helper()
	c.Eventually(func(t *assert.CollectT) {
		list, err := c.Kube.CoreV1().Pods("").List(c.Context(), metav1.ListOptions{LabelSelector: mark.HookLabel, FieldSelector: "status.phase=Running"})
		require.NoError(t, err)
		require.Len(t, list.Items, 1)
		pod = list.Items[0]
		require.Empty(t, pod.Annotations[kubelet.Finish])
	})
	return pod
}

func TestAJobRunsOnceForEachNodeThoughItsWorkerIsKilled(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	old := c.NodeNames()
	c.Deploy(workload.Deployment("web", 2))
	c.setPolicy("hooks: [{name: flush, when: [BeforeDrain], job: {fromCronJob: flush, namespace: default, onNode: true}}]")
	c.awaitPolling()
	diagnose(t, typeLine(c.Lab, doctor),
		"Failed rbac: .* may not get cronjobs.batch in default, create jobs.batch in default .*hooks.jobNamespace",
		"Failed policy: the hook flush cannot run: there is no CronJob default/flush")
	c.Drift()
	r := c.replace("budget: {maxDisrupted: 1}")
	r.says(status.Misconfigured, "may not read its CronJob default/flush")
	c.requireCounts(0, 0)

	c.createCronJob("flush", false, 0)
	c.grantHookJobs("default")
	r.says(status.Misconfigured, "is not suspended")
	c.Kubectl("-n", "default", "patch", "cronjob", "flush", "-p", `{"spec":{"suspend":true}}`).OK()

	first := c.hookPod()
	assert.True(t, cordoned(c.Node(first.Spec.NodeName)))
	assert.Contains(t, first.Spec.Containers[0].Env, corev1.EnvVar{Name: "TIDEGATE_NODE", Value: first.Spec.NodeName})
	c.Workers[0].Kill()
	c.Annotate(first, kubelet.Finish, "Succeeded")
	c.StartWorker()

	second := c.hookPod()
	assert.ElementsMatch(t, old, []string{first.Spec.NodeName, second.Spec.NodeName})
	c.Annotate(second, kubelet.Finish, "Failed")
	r.says(status.HookFailed, "exited with 1")
	r.send(status.SignalResume, "")
	c.Annotate(c.hookPod(), kubelet.Finish, "Succeeded")

	r.ends(status.Completed)
	jobs, err := c.Kube.BatchV1().Jobs("default").List(c.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assert.Len(t, jobs.Items, 3, "one for each node, and one for the resume")
	c.requireReplaced(old)
	diagnose(t, typeLine(c.Lab, doctor))
}

func TestJobsThatLandOnOtherTargetsAreNotEvictedAndCauseNoPause(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 4})
	old := c.NodeNames()
	c.Deploy(workload.Deployment("web", 4))
	c.createCronJob("tell", true, 6, workload.Annotate(kubelet.ReadyAfter, "3s"))
	c.grantHookJobs("default")
	c.setPolicy("hooks: [{name: tell, when: [BeforeDrain, AfterDrain], job: {fromCronJob: tell, namespace: default}}]")
	c.Drift()
	r := c.replace("strategy: TerminateOnly\nbudget: {maxDisrupted: 2}")

	// Each pod ends once it is ready, which takes it three seconds.
	ranOn := map[string]string{}
	for done := 1; done <= len(old); done++ {
		r.until("another node", func(s status.Status) bool {
			assert.Empty(t, s.Pauses)
			for _, pod := range c.Pods("tell") {
				if kubelet.PodReady(&pod) && ranOn[pod.Name] == "" {
					ranOn[pod.Name] = pod.Spec.NodeName
					c.Annotate(pod, kubelet.Finish, "Succeeded")
				}
			}
			return s.Progress.Done >= done
		})
	}
	r.ends(status.Completed)
	jobs, err := c.Kube.BatchV1().Jobs("default").List(c.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	require.Len(t, jobs.Items, 2*len(old))
	for _, job := range jobs.Items {
		assert.Zero(t, job.Status.Failed, job.Name)
	}
	assert.True(t, slices.ContainsFunc(slices.Collect(maps.Values(ranOn)), func(node string) bool { return slices.Contains(old, node) }))
	c.requireReplaced(old)
}
