package eviction_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
	st "github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

func TestOnlyAMembersOnlyStorageNeedsApproval(t *testing.T) {
	hostPath := func(kind corev1.HostPathType, readOnly bool) func(*corev1.Pod) {
		return func(pod *corev1.Pod) {
			st.Stores(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data", Type: &kind}})(pod)
			pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", ReadOnly: readOnly}}
		}
	}
	custom := st.OwnedBy("example.com/v1", "Cache", "main")
	ephemeral := st.Stores(corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}})
	on := []string{"n"}
	b := st.New()
	for name, tt := range map[string]struct {
		pod  *corev1.Pod
		want status.Reason
	}{
		"a set's emptyDir":         {b.StatefulSet("a", on, st.EmptyDir)[0], status.ApprovalRequired},
		"a set's hostPath":         {b.StatefulSet("b", on, hostPath(corev1.HostPathDirectory, false))[0], status.ApprovalRequired},
		"a set's ephemeral volume": {b.StatefulSet("c", on, ephemeral)[0], status.ApprovalRequired},
		"an unready member":        {b.StatefulSet("d", on, st.EmptyDir, st.Unready)[0], status.ApprovalRequired},
		"a custom resource's":      {b.Pod("e", "n", custom, st.EmptyDir), status.ApprovalRequired},
		"a read-only hostPath":     {b.StatefulSet("f", on, hostPath(corev1.HostPathDirectory, true))[0], ""},
		"a socket":                 {b.StatefulSet("g", on, hostPath(corev1.HostPathSocket, false))[0], ""},
		"scratch beside a claim":   {b.StatefulSet("h", on, st.EmptyDir, st.Mounts("claim"))[0], ""},
		"a Deployment's scratch":   {b.Deployment("i", on, st.EmptyDir)[0], ""},
		"a Job's scratch":          {b.Job("j", on, batchv1.JobSpec{}, st.EmptyDir)[0], ""},
		"no storage":               {b.StatefulSet("k", on)[0], ""},
	} {
		assert.Equal(t, tt.want, reason(rules(b).Obstacle("n", snapshot.Trim(tt.pod).(*corev1.Pod))), name)
	}
}

func TestOneApprovalCoversTheDataOfOneWorkload(t *testing.T) {
	b := st.New()
	solr, other := b.StatefulSet("solr", []string{"n", "m"}, st.EmptyDir), b.StatefulSet("other", []string{"n"}, st.EmptyDir)
	r := rules(b)
	r.Rollout.Forced = append(r.Rollout.Forced, solr[0].UID)
	asks := r.Obstacle("n", solr[0])
	require.NotNil(t, asks, "force gives up no data")
	assert.Equal(t, "StatefulSet default/solr has no claim and stores only in the emptyDir data, so each member that goes loses its data", asks.Message)

	r.Rollout.Consents = []string{asks.Consent}
	assert.Nil(t, r.Obstacle("m", solr[1]))
	assert.NotNil(t, r.Obstacle("n", other[0]))
}

func TestAPodThatNothingWouldRunAgainIsWaitedForUntilItIsApproved(t *testing.T) {
	b := st.New()
	onFailure := func(pod *corev1.Pod) { pod.Spec.RestartPolicy = corev1.RestartPolicyOnFailure }
	for _, pod := range []*corev1.Pod{
		b.Job("export", []string{"n"}, batchv1.JobSpec{BackoffLimit: new(int32(0))})[0],
		b.Pod("runner", "n", st.RunsOnce, st.OwnedBy("actions.github.com/v1alpha1", "EphemeralRunner", "ci")),
		b.Pod("step", "n", onFailure, st.OwnedBy("argoproj.io/v1alpha1", "Workflow", "build")),
		b.Pod("task", "n", st.RunsOnce),
	} {
		r := rules(b)
		wait := r.Obstacle("n", pod)
		require.Equal(t, status.WorkInProgress, reason(wait), pod.Name)
		assert.False(t, wait.Manual, "it ends when the pod does")
		r.Rollout.Consents = []string{wait.Consent}
		assert.Nil(t, r.Obstacle("n", pod), pod.Name)
	}
	machine := b.Pod("vm", "n", st.RunsOnce, st.EmptyDir, st.Labels("kubevirt.io=virt-launcher"), st.OwnedBy("kubevirt.io/v1", "VirtualMachineInstance", "vm"))
	assert.Nil(t, rules(b).Obstacle("n", machine), "its eviction starts a migration")
}

func TestAJobsRetriesAreCountedAsItsControllerWould(t *testing.T) {
	limit := func(n int32, rules ...batchv1.PodFailurePolicyRule) batchv1.JobSpec {
		return batchv1.JobSpec{BackoffLimit: &n, PodFailurePolicy: &batchv1.PodFailurePolicy{Rules: rules}}
	}
	onDisruption := func(action batchv1.PodFailurePolicyAction) batchv1.PodFailurePolicyRule {
		return batchv1.PodFailurePolicyRule{Action: action, OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{
			{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue},
		}}
	}
	failOn := func(operator batchv1.PodFailurePolicyOnExitCodesOperator, code int32) batchv1.PodFailurePolicyRule {
		return batchv1.PodFailurePolicyRule{
			Action: batchv1.PodFailurePolicyActionFailJob, OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: operator, Values: []int32{code}},
		}
	}
	ignore := onDisruption(batchv1.PodFailurePolicyActionIgnore)
	perIndex := batchv1.JobSpec{BackoffLimit: new(int32(100)), BackoffLimitPerIndex: new(int32(1))}
	for name, tt := range map[string]struct {
		spec          batchv1.JobSpec
		failed        int32
		indexFailures string
		want          int
	}{
		"the default":                     {want: 6},
		"some are used":                   {spec: limit(3), failed: 2, want: 1},
		"all are used":                    {spec: limit(3), failed: 3},
		"disruptions are ignored":         {spec: limit(0, ignore), want: math.MaxInt},
		"a disruption fails it":           {spec: limit(6, onDisruption(batchv1.PodFailurePolicyActionFailJob))},
		"one exit code fails it":          {spec: limit(6, failOn(batchv1.PodFailurePolicyOnExitCodesOpIn, 42)), want: 6},
		"other exit codes fail it, first": {spec: limit(6, failOn(batchv1.PodFailurePolicyOnExitCodesOpNotIn, 42), ignore)},
		"the index has a retry":           {spec: perIndex, indexFailures: "0", want: 100},
		"the index has none":              {spec: perIndex, indexFailures: "1"},
	} {
		b := st.New()
		pod := b.Job("job", []string{"n"}, tt.spec, st.Annotations(batchv1.JobIndexFailureCountAnnotation+"="+tt.indexFailures))[0]
		b.Cluster.Put(snapshot.Trim(st.Edit(b, b.Cluster.JobOf(pod), func(job *batchv1.Job) { job.Status.Failed = tt.failed })))
		assert.Equal(t, tt.want, eviction.RetriesLeft(b.Cluster, snapshot.Trim(pod).(*corev1.Pod)), name)
	}

	b := st.New()
	pods := b.Job("job", []string{"n", "m"}, limit(1))
	st.Edit(b, pods[1], st.Terminating)
	assert.Zero(t, eviction.RetriesLeft(b.Cluster, pods[0]), "an evicted pod that the Job has not counted yet")
}
