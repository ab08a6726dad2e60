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

// placeholders may be without a ready pod.
const placeholders = "headroom"

const (
	ordinaryNodes = 15
	// ordinaryBudget is one node in each zone.
	ordinaryBudget = 3
	// jobRuns is how long into the rollout the Job ends.
	jobRuns = 30 * time.Second
	// ordinaryPodStop is how long a pod takes to stop, unless its workload says otherwise.
	ordinaryPodStop = time.Second
)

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
	seconds float64
	// outages leave out the workloads that no tool could keep up.
	outages    labtest.Outages
	jobWasLost bool
	// estimates are tidegate's only.
	estimates estimates
}

func (u unattended) downtime() (seconds float64) {
	for _, outage := range u.outages {
		seconds += outage.Seconds()
	}
	return seconds
}

func (u unattended) String() string {
	words := fmt.Sprintf("%.1f s, %d workloads down for %.1f s in all, Job lost: %t", u.seconds, len(u.outages), u.downtime(), u.jobWasLost)
	if u.estimates.took > 0 {
		words += ", " + u.estimates.String()
	}
	return words
}

func newOrdinaryCluster(t *trial, workers int, podStop time.Duration) *cluster {
	c := newCluster(t, labtest.Options{
		Nodes: ordinaryNodes, Boot: 2 * time.Second, PodReady: 2 * time.Second, PodStop: podStop, Workers: workers, Patience: 7 * time.Minute,
	})
	c.Deploy(workload.Ordinary()...)
	c.deployPlaceholders()
	c.Drift()
	return c
}

// rollOrdinary times a roll from its start until it has ended.
func (c *cluster) rollOrdinary(start, finish func()) unattended {
	job, outages := c.Pods(workload.NightlyJob)[0], c.WatchOutages()
	c.t.begin()

	began := time.Now()
	start()
	time.Sleep(jobRuns - time.Since(began))
	stillRuns := func(pod corev1.Pod) bool { return pod.UID == job.UID && serving(&pod) }
	if slices.ContainsFunc(c.Pods(workload.NightlyJob), stillRuns) {
		c.Annotate(job, kubelet.Finish, string(corev1.PodSucceeded))
	}
	finish()
	seconds := time.Since(began).Seconds()

	ended, err := c.Kube.BatchV1().Jobs(job.Namespace).Get(c.Context(), workload.NightlyJob, metav1.GetOptions{})
	require.NoError(c.t, err)
	avoidable := outages().Except(workload.LoneStatefulSet, workload.NightlyJob, placeholders)
	return unattended{seconds: seconds, outages: avoidable, jobWasLost: ended.Status.Succeeded == 0}
}

func ordinaryByTidegate(t *trial, podStop time.Duration) unattended {
	const startFirst = "startFirst: Always"
	c := newOrdinaryCluster(t, 1, podStop)
	planned := c.plannedSeconds(c.spec("asg/web", ordinaryBudget, ordinaryBudget, startFirst))
	var halfway func() float64
	result := c.rollOrdinary(func() {
		halfway = c.watchEstimatedEnd()
		c.start("asg/web", ordinaryBudget, ordinaryBudget, startFirst)
	}, c.finish)
	assert.False(t, result.jobWasLost, "the Job's pod did not run to its end")
	assert.Empty(t, result.outages, "workloads that were without a ready pod")
	result.estimates = estimates{planned, halfway(), result.seconds}
	return result
}

func ordinaryByKubectl(t *trial) unattended {
	c := newOrdinaryCluster(t, 0, ordinaryPodStop)
	loop := &drainLoop{c: c}
	return c.rollOrdinary(loop.start, loop.finish)
}

func BenchmarkOrdinary(b *testing.B) {
	b.Setenv("AWS_EC2_METADATA_DISABLED", "true") // The loop calls the AWS SDK from this process.
	ours := &series[unattended]{name: "tidegate", run: func(t *trial) unattended { return ordinaryByTidegate(t, ordinaryPodStop) }}
	theirs := &series[unattended]{name: "a kubectl drain loop", run: ordinaryByKubectl}
	measure(b, 1, ours, theirs)
	took := func(u unattended) float64 { return u.seconds }
	report("Ordinary: tidegate", ours.median(took), "s", atMost(120))
	report("Ordinary: the loop", theirs.median(took), "s", noTarget)
	for _, s := range []*series[unattended]{ours, theirs} {
		report("Ordinary, "+s.name+": avoidable downtime", s.median(unattended.downtime), "s", noTarget)
		report("Ordinary, "+s.name+": workloads that it took down", s.median(func(u unattended) float64 { return float64(len(u.outages)) }), "", noTarget)
	}
	reportEstimates("Ordinary", ours, func(u unattended) estimates { return u.estimates })
}

// BenchmarkInstantStop rolls the ordinary cluster with pods that stop at once. A StatefulSet's member can then be
// back before its PDB's controller has seen it go, which holds the next member up.
// This happens in only some runs, so use RUNS=10 and read each run's time: the median hides it.
func BenchmarkInstantStop(b *testing.B) {
	s := &series[unattended]{name: "tidegate", run: func(t *trial) unattended { return ordinaryByTidegate(t, 0) }}
	measure(b, 2, s)
	report("InstantStop: tidegate", s.median(func(u unattended) float64 { return u.seconds }), "s", noTarget)
}
