package test_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/statefulsets"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

// scale starts ScaleStatefulSets in the namespace default, with the rest of its spec as YAML.
func (c *cluster) scale(id, more string, args ...any) *rollout {
	c.t.Helper()
	return c.start(id, "ScaleStatefulSets", "namespace: default\n"+fmt.Sprintf(more, args...))
}

// planSets runs tidegate plan on the same spec, and expects this exit code.
func (c *cluster) planSets(code int, more string) (p statefulsets.Plan) {
	c.t.Helper()
	out := c.Pipe("kind: ScaleStatefulSets\nnamespace: default\n"+more, "tidegate", "plan", "-f", "-", "-o", "json").Exits(code)
	require.NoError(c.t, json.Unmarshal([]byte(out.Stdout), &p))
	return p
}

func (c *cluster) statefulSet(name string) *appsv1.StatefulSet {
	c.t.Helper()
	set, err := c.Kube.AppsV1().StatefulSets("default").Get(c.Context(), name, metav1.GetOptions{})
	require.NoError(c.t, err)
	return set
}

func (c *cluster) size(set string) int {
	c.t.Helper()
	return int(*c.statefulSet(set).Spec.Replicas)
}

// podLog is what became of the pods of the namespace default.
type podLog struct {
	// changes has +NAME for each creation and -NAME for each start of a deletion.
	changes           []string
	peak, fewestReady int
}

// logPods starts to watch pods. The function that it returns reports all that has happened since.
func (c *cluster) logPods() func() podLog {
	c.t.Helper()
	api := c.Kube.CoreV1().Pods("default")
	list, err := api.List(c.Context(), metav1.ListOptions{})
	require.NoError(c.t, err)
	watcher, err := api.Watch(c.t.Context(), metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	require.NoError(c.t, err)
	pods := map[string]*corev1.Pod{}
	for _, pod := range list.Items {
		pods[pod.Name] = &pod
	}
	log, ended := podLog{peak: len(pods), fewestReady: len(pods)}, make(chan bool, 1)
	go func() {
		defer close(ended)
		defer watcher.Stop()
		for event := range watcher.ResultChan() {
			pod, ok := event.Object.(*corev1.Pod)
			if !ok || pod.Name == "end-of-log" {
				ended <- ok
				return
			}
			if before := pods[pod.Name]; before == nil {
				log.changes = append(log.changes, "+"+pod.Name)
			} else if before.DeletionTimestamp == nil && pod.DeletionTimestamp != nil {
				log.changes = append(log.changes, "-"+pod.Name)
			}
			if pods[pod.Name] = pod; event.Type == watch.Deleted {
				delete(pods, pod.Name)
			}
			ready := 0
			for _, pod := range pods {
				if pod.DeletionTimestamp == nil && kubelet.PodReady(pod) {
					ready++
				}
			}
			log.peak, log.fewestReady = max(log.peak, len(pods)), min(log.fewestReady, ready)
		}
	}()
	return func() podLog {
		c.t.Helper()
		c.Create(workload.Pod("end-of-log"))
		require.True(c.t, <-ended, "the watch on pods broke")
		return log
	}
}

func TestASetIsScaledFromTheCommandLine(t *testing.T) {
	c := newCluster(t, labtest.Options{})
	c.Deploy(workload.StatefulSet("up", 1), workload.StatefulSet("down", 4))

	assert.Contains(t, c.Tidegate("plan", "scale", "dwon", "--to", "2").Exits(1).Stderr, `did you mean "down"?`)
	assert.Contains(t, c.Tidegate("plan", "scale", "down", "--to", "2", "-n", "defaulx").Exits(1).Stderr, `did you mean "default"?`)
	for spec, cause := range map[string]string{
		"sets: [{name: down, replicas: 1}, {name: upp, replicas: 2}]": `sets[1].name: namespace default has no StatefulSet for "upp"; did you mean "up"?`,
		"sets: [{name: down, replicas: 0, quorum: true}]":             "the last quorum member is never removed",
		"sets: [{name: down, replicas: 1}]\ndataService: logs":        "dataService:",
	} {
		_, err := c.scale("bad", "%s", spec).result()
		assert.ErrorContains(t, err, cause)
	}
	require.Equal(t, 4, c.size("down"))

	up := c.scale("up", "sets: [{name: up, replicas: 3}]")
	out := c.Tidegate("start", "scale", "down", "--to", "2", "-n", "default", "--yes", "--watch").OK()
	assert.Contains(t, out, "remove  down-3 and down-2")
	assert.Len(t, c.Pods("down"), 2)
	assert.Equal(t, status.Progress{Total: 2, Done: 2}, up.ends(status.Completed).Progress)
	assert.EqualValues(t, 3, c.statefulSet("up").Status.ReadyReplicas)
	assert.EqualValues(t, 3, c.statefulSet("down").Generation, "one write for each member that goes")
}

func TestABudgetThatCannotFinishAsksForTheSmallestSurge(t *testing.T) {
	c := newCluster(t, labtest.Options{})
	c.Deploy(workload.StatefulSet("old", 3), workload.StatefulSet("new", 0))
	const there = "sets: [{name: old, replicas: 0}, {name: new, replicas: 2}]\nbudget: {maxSurge: 0, maxUnavailable: 0}"
	planned := c.planSets(2, there)
	pods := c.logPods()

	r := c.scale("there", there)
	p := r.paused(status.SurgeLimit)
	assert.Contains(t, p.Message, "the smallest maxSurge that finishes is 1")
	assert.Equal(t, planned.Blockers[0].Message, p.Message)
	assert.Equal(t, 3, c.size("old"), "the first removal fits the budget, and is not made")

	back := c.scale("back", "sets: [{name: old, replicas: 2}, {name: new, replicas: 0}]\nbudget: {maxSurge: 0, maxUnavailable: 0, raiseSurge: true}")
	assert.Equal(t, "StatefulSet default/old is held by the rollout there", back.paused(status.CompetingController).Message)

	remedy, err := json.Marshal(p.Remedies[0].Input)
	require.NoError(t, err)
	r.send(p.Remedies[0].Signal, "%s", remedy)
	assert.Equal(t, status.Progress{Total: 5, Done: 5}, r.ends(status.Completed).Progress)
	back.ends(status.Completed)
	assert.Equal(t, podLog{peak: 3, fewestReady: 2, changes: []string{
		"-old-2", "+new-0", "-old-1", "+new-1", "-old-0",
		"+old-0", "-new-1", "+old-1", "-new-0",
	}}, pods())
}

func TestEveryGateHoldsAMemberBack(t *testing.T) {
	c := newCluster(t, labtest.Options{})
	var healthy atomic.Bool
	prometheus := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		sample := ""
		if healthy.Load() {
			sample = `{"metric": {}, "value": [1, "1"]}`
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"status": "success", "data": {"resultType": "vector", "result": [%s]}}`, sample)
	}))
	t.Cleanup(prometheus.Close)
	c.setPolicy(fmt.Sprintf("checks: [{name: lag, requiredFor: app=db, prometheus: {url: %q, query: up}}]", prometheus.URL))
	db := workload.StatefulSet("db", 3, workload.Parallel())
	db.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenScaled: "Delete", WhenDeleted: "Retain"}
	c.Deploy(db)
	c.Kubectl("autoscale", "statefulset", "db", "--min=3", "--max=3").OK()
	c.Annotate(c.Pods("db")[0], kubelet.Ready, "false")
	c.WaitPods("db", 2, kubelet.PodReady)

	r := c.scale("db", "sets: [{name: db, replicas: 2, quorum: true}]\npauseAfter: 1s")
	assert.Contains(t, r.paused(status.CompetingController).Message, "HorizontalPodAutoscaler db")
	c.Kubectl("delete", "hpa", "db").OK()

	p := r.paused(status.ApprovalRequired)
	assert.Equal(t, "scaling StatefulSet default/db to 2 deletes 1 volume, and no data service empties the members first: data-db-2", p.Message)
	r.send(status.SignalResume, "")
	r.approve(p)
	r.paused(status.CheckFailed)
	healthy.Store(true)
	s := r.until("only the quorum", func(s status.Status) bool { return len(s.Pauses) == 1 && s.Pauses[0].Reason == status.PodsNotReady })
	assert.Equal(t, "2 of 3 quorum members are ready, and without db-2 they would be no majority: db-0 is not ready", s.Pauses[0].Message)

	r.send(status.SignalPause, "")
	r.paused(status.Requested)
	c.Cloud.SetShifts(cloud.Shift{Zone: "us-east-1a"})
	r.send(status.SignalResume, "")
	r.paused(status.ZoneImpaired)
	c.Annotate(c.Pods("db")[0], kubelet.Ready, "")
	c.WaitPods("db", 3, kubelet.PodReady)
	c.Tidegate("freeze").OK()
	c.Cloud.SetShifts()
	r.paused(status.Frozen)
	require.Equal(t, 3, c.size("db"))

	c.Tidegate("unfreeze").OK()
	r.ends(status.Completed)
	assert.Len(t, c.Pods("db"), 2)
}

func TestARevertedSizeIsNotFoughtOver(t *testing.T) {
	c := newCluster(t, labtest.Options{})
	c.Deploy(workload.StatefulSet("db", 3))
	last := c.Pods("db")[2]
	c.Annotate(last, kubelet.StopAfter, "1h")
	r := c.scale("db", "sets: [{name: db, replicas: 1}]\npauseAfter: 1s")
	r.paused(status.PodsTerminating)

	c.Kubectl("scale", "statefulset", "db", "--replicas=3").OK()
	p := r.paused(status.CompetingController)
	assert.Equal(t, "something else, such as GitOps, has changed the size of StatefulSet default/db from 2 to 3", p.Message)
	assert.False(t, p.AutoResume)
	c.Annotate(last, kubelet.StopAfter, "")
	c.WaitPods("db", 3, func(pod *corev1.Pod) bool { return pod.UID != last.UID && kubelet.PodReady(pod) })
	require.EqualValues(t, 3, c.statefulSet("db").Generation, "our one step, and the revert")

	r.send(status.SignalResume, "")
	r.ends(status.Completed)
	assert.Len(t, c.Pods("db"), 1)
}
