//go:build bench

package bench_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

// The ordinary cluster's workloads that may be without a ready pod.
const (
	loneStatefulSet = "timeseries"
	nightlyJob      = "export"
	placeholders    = "headroom"
)

const (
	ordinaryNodes = 15
	// jobRuns is how long into the rollout the Job ends.
	jobRuns = 30 * time.Second
)

// ordinaryWorkloads is what a small company's cluster runs: agents on every node, many add-ons of one pod, some
// services and databases, and a Job that has no retry.
func ordinaryWorkloads() []metav1.Object {
	var objects []metav1.Object
	add := func(more ...metav1.Object) { objects = append(objects, more...) }
	slowStart, slowStop := workload.Annotate(kubelet.ReadyAfter, "8s"), workload.Annotate(kubelet.StopAfter, "10s")

	for i := range 3 {
		add(workload.DaemonSet(fmt.Sprint("agent-", i), workload.CPU("50m"), workload.TolerateAll()))
	}
	for i := range 11 {
		add(workload.Deployment(fmt.Sprint("add-on-", i), 1))
	}
	for i := range 5 {
		name := fmt.Sprint("guarded-", i)
		add(workload.Deployment(name, 1), workload.MinAvailable(name, "1"))
	}
	add(workload.Deployment("reports", 1), workload.MaxUnavailable("reports", "1"))
	add(workload.Deployment("charts", 1, workload.Edit(func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	})))

	add(workload.Deployment("dns", 2), workload.MaxUnavailable("dns", "1"))
	add(workload.Deployment("gateway", 3, workload.CPU("300m"), onePerNode(), slowStop), workload.MinAvailable("gateway", "2"))
	add(workload.Deployment("cache", 6, workload.CPU("200m"), onePerNode()), workload.MaxUnavailable("cache", "1"))
	for i := range 3 {
		name := fmt.Sprint("service-", i)
		add(workload.Deployment(name, 6, workload.CPU("400m"), workload.SpreadZones()), workload.MaxUnavailable(name, "25%"))
	}
	add(workload.Deployment("indexer", 3, workload.CPU("300m"), slowStart))
	add(workload.Deployment("consumer", 3, workload.CPU("200m"), slowStop))

	add(workload.StatefulSet("broker", 3, onePerNode(), workload.SpreadZones()), workload.MaxUnavailable("broker", "1"))
	add(workload.StatefulSet("database", 2, workload.Parallel()), workload.MaxUnavailable("database", "1"))
	add(workload.StatefulSet(loneStatefulSet, 1))
	job := workload.Job(nightlyJob)
	job.Spec.BackoffLimit = new(int32(0))
	add(job)
	return objects
}

func onePerNode() workload.Option {
	return workload.Edit(func(pod *corev1.PodTemplateSpec) {
		siblings := &metav1.LabelSelector{MatchLabels: map[string]string{workload.AppLabel: pod.Labels[workload.AppLabel]}}
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: siblings}},
		}}
	})
}

// deployPlaceholders keeps room free with pods that any other may preempt.
func (c *cluster) deployPlaceholders() {
	class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: placeholders}, Value: -10}
	_, err := c.Kube.SchedulingV1().PriorityClasses().Create(c.Context(), class, metav1.CreateOptions{})
	require.NoError(c.t, err)
	c.Deploy(workload.Deployment(placeholders, 4, workload.CPU("2"), workload.Edit(func(pod *corev1.PodTemplateSpec) {
		pod.Spec.PriorityClassName = placeholders
	})))
}

// unattended is the result of a rollout that nobody helps.
type unattended struct {
	seconds   float64
	estimates estimates
}

func (u unattended) String() string { return fmt.Sprintf("%.1f s, %s", u.seconds, u.estimates) }

// rollOrdinary times a rollout from the order to start until it has completed.
func rollOrdinary(t *trial) unattended {
	c := newCluster(t, labtest.Options{Nodes: ordinaryNodes, Boot: 2 * time.Second, PodReady: 2 * time.Second, Workers: 1, Patience: 7 * time.Minute})
	c.Deploy(ordinaryWorkloads()...)
	c.deployPlaceholders()
	c.Drift()
	job, outages := c.Pods(nightlyJob)[0], c.WatchOutages()
	const atOnce, startFirst = ordinaryNodes / 5, "startFirst: Always"
	planned := c.plannedSeconds(c.spec("asg/web", atOnce, atOnce, startFirst))
	t.begin()

	began, halfway := time.Now(), c.watchEstimatedEnd()
	c.start("asg/web", atOnce, atOnce, startFirst)
	time.Sleep(jobRuns - time.Since(began))
	c.Annotate(job, kubelet.Finish, string(corev1.PodSucceeded))
	c.finish()
	seconds := time.Since(began).Seconds()

	ended, err := c.Kube.BatchV1().Jobs(job.Namespace).Get(c.Context(), nightlyJob, metav1.GetOptions{})
	require.NoError(t, err)
	assert.EqualValues(t, 1, ended.Status.Succeeded, "the Job's pods that ran to their end")
	down := slices.DeleteFunc(outages(), func(app string) bool { return app == loneStatefulSet || app == nightlyJob || app == placeholders })
	assert.Empty(t, down, "workloads that were without a ready pod")
	return unattended{seconds, estimates{planned, halfway(), seconds}}
}

func BenchmarkOrdinary(b *testing.B) {
	s := &series[unattended]{name: "an ordinary cluster", run: rollOrdinary}
	measure(b, 1, s)
	report("Ordinary: 15 nodes, with no downtime and no person", s.median(func(u unattended) float64 { return u.seconds }), "s", atMost(120))
	reportEstimates("Ordinary", s, func(u unattended) estimates { return u.estimates })
}
