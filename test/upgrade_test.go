//go:build long

package test_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/taskqueue/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/proc"
	"github.com/tidegate/tidegate/lab/workload"
)

// earlierCommit is the one that CHANGELOG.md gives the upgrade from.
const earlierCommit = "e53f3dda5f22968f2d20284a0699035c6fe903ef"

// halfway is a rollout that the earlier worker has begun, and that stands still.
type halfway struct {
	*rollout
	// unblock ends what holds it up in the cluster.
	unblock func()
	// finish sees it to its end, and checks the outcome. checkAborted checks the outcome of an abort.
	finish, checkAborted func()
}

func TestAnUpgradeCarriesOpenRolloutsOn(t *testing.T) {
	t.Parallel()
	earlier := buildCommit(t, earlierCommit)
	for name, scene := range map[string]struct {
		nodes int
		begin func(*cluster) halfway
	}{
		"ReplaceNodes in a drain":         {3, func(c *cluster) halfway { return replaceHalfway(c, "ReplaceThenTerminate") }},
		"TerminateOnly in a drain":        {3, func(c *cluster) halfway { return replaceHalfway(c, "TerminateOnly") }},
		"ReplaceNodes after a launch":     {3, replaceUntilLaunched},
		"ReplaceNodes before an approval": {3, replaceUntilApproval},
		"ScaleDownNodes in a drain":       {6, scaleDownHalfway},
		"EvacuateZone in a drain":         {6, evacuateHalfway},
		"ScaleStatefulSets in a rename":   {3, renameHalfway},
	} {
		sequels := []sequel{isFinished, isAborted}
		if name == "ReplaceNodes in a drain" {
			sequels = append(sequels, goesOnBesideTheEarlierWorker)
		}
		for _, sequel := range sequels {
			t.Run(name+" "+string(sequel), func(t *testing.T) {
				t.Parallel()
				c := &cluster{labtest.New(t, labtest.Options{Nodes: scene.nodes, Boot: 300 * time.Millisecond, WorkerEnv: []string{quickPolls}}), t}
				if *recordTo != "" {
					t.Cleanup(c.record)
				}
				workers := []*proc.Process{c.startEarlierWorker(earlier)}
				h := scene.begin(c)
				if sequel == goesOnBesideTheEarlierWorker {
					workers = append(workers, c.startEarlierWorker(earlier))
				}
				c.upgrade(workers, h, sequel)
			})
		}
	}
}

// sequel is what becomes of a rollout at the upgrade.
type sequel string

const (
	isFinished sequel = "is finished"
	isAborted  sequel = "is aborted"
	// The chart replaces one worker at a time, so for a while both releases run.
	goesOnBesideTheEarlierWorker sequel = "goes on beside the earlier worker"
)

// bothRunFor is longer than today's worker needs to find that the earlier ones have stopped.
const bothRunFor = 30 * time.Second

// upgrade starts today's worker and then stops the earlier ones, in the order of the chart, and checks how the rollout ends.
func (c *cluster) upgrade(earlier []*proc.Process, h halfway, sequel sequel) {
	before := h.until("an answer", func(status.Status) bool { return true })
	today := c.StartWorker()
	require.NoError(c.t, earlier[0].Stop())
	if sequel == goesOnBesideTheEarlierWorker {
		h.unblock()
		c.lapse(bothRunFor)
		assert.False(c.t, c.polls(today), "today's worker takes no tasks while an earlier one does")
		require.NoError(c.t, earlier[1].Stop())
	}
	stopped := time.Now()
	c.await("today's worker to take over", func() bool { return c.polls(today) })
	c.t.Logf("today's worker took over after %s", time.Since(stopped).Round(time.Second))
	after := h.until("an answer", func(status.Status) bool { return true })
	assert.Equal(c.t, before.Progress.Total, after.Progress.Total)
	assert.GreaterOrEqual(c.t, after.Progress.Done, before.Progress.Done)

	switch sequel {
	case isFinished:
		h.unblock()
		h.finish()
	case isAborted:
		h.send(status.SignalAbort, "")
		h.unblock()
		h.ends(status.Aborted)
		h.checkAborted()
	case goesOnBesideTheEarlierWorker:
		h.finish()
	}
	c.RequireClean()
	c.awaitNothingLeft()
}

// polls reports whether a worker has asked Temporal for workflow tasks.
func (c *cluster) polls(worker *lab.Worker) bool {
	c.t.Helper()
	described, err := c.Temporal.DescribeTaskQueue(c.Context(), lab.TaskQueue, enums.TASK_QUEUE_TYPE_WORKFLOW)
	require.NoError(c.t, err)
	return slices.ContainsFunc(described.GetPollers(), func(p *taskqueue.PollerInfo) bool {
		return strings.Contains(p.GetIdentity(), fmt.Sprintf("/%d#", worker.PID()))
	})
}

const quickPolls = "TIDEGATE_POLL_INTERVAL=1s"

// buildCommit builds tidegate from the repository's history, and returns the program's path.
func buildCommit(t *testing.T, commit string) string {
	t.Helper()
	dir := t.TempDir()
	output, err := exec.CommandContext(t.Context(), "git", "-C", "..", "archive", "--output="+filepath.Join(dir, "source.tar"), commit).CombinedOutput()
	require.NoError(t, err, "this test needs a clone with the full history; in a shallow one, run git fetch --unshallow\n%s", output)
	runIn(t, dir, "tar", "-xf", "source.tar")
	runIn(t, dir, "go", "build", "-buildvcs=false", "-o", "tidegate", ".")
	return filepath.Join(dir, "tidegate")
}

func (c *cluster) startEarlierWorker(program string) *proc.Process {
	c.t.Helper()
	health := c.reserveAddress()
	return c.startProgram(proc.Spec{
		Path: program, Args: []string{"worker", "--kubeconfig=" + filepath.Join(c.Dir, "worker.kubeconfig")},
		Env: append(c.Env(), "HOME="+c.Dir, quickPolls, "TIDEGATE_HEALTH_ADDRESS="+health),
	}, health)
}

// stopHalfway starts a rollout and keeps the present pods of a workload from ending, except the first that is removed.
// It returns once one node or member is done, and the next waits for its pod.
func (c *cluster) stopHalfway(app string, start func() *rollout) (r *rollout, unblock func()) {
	c.t.Helper()
	for _, pod := range c.Pods(app) {
		c.Annotate(pod, kubelet.StopAfter, "1h")
	}
	ending := func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }
	r = start()
	c.WaitPods(app, 1, ending)
	pods := c.Pods(app)
	first := pods[slices.IndexFunc(pods, func(pod corev1.Pod) bool { return ending(&pod) })]
	c.Annotate(first, kubelet.StopAfter, "")
	// A rename shows progress as soon as it has added a member, so progress does not mean that this pod has gone.
	c.WaitPods(app, 0, func(pod *corev1.Pod) bool { return pod.UID == first.UID })
	r.until("progress", func(s status.Status) bool { return s.Progress.Done > 0 })
	c.WaitPods(app, 1, ending)
	return r, func() {
		for _, pod := range c.Pods(app) {
			// A pod without the annotation may be gone by the time that it is patched.
			if pod.Annotations[kubelet.StopAfter] != "" {
				c.Annotate(pod, kubelet.StopAfter, "")
			}
		}
	}
}

// deployOneOnEachNode adds the Deployment web, with a PDB. Its pods may share nodes later.
func (c *cluster) deployOneOnEachNode(options ...workload.Option) {
	c.t.Helper()
	for _, node := range c.NodeNames() {
		name := "web-" + node
		// The earlier worker cannot start a successor first, and so the referee must not expect it.
		c.DeployOn(node, workload.Deployment("web", 1, append(options, workload.Named(name), workload.Annotate("tidegate.dev/start-first", "false"))...))
	}
}

// kept returns those of some nodes that are still there.
func (c *cluster) kept(nodes []string) []string {
	c.t.Helper()
	return slices.DeleteFunc(c.NodeNames(), func(name string) bool { return !slices.Contains(nodes, name) })
}

func replaceHalfway(c *cluster, strategy string) halfway {
	old := c.NodeNames()
	c.deployOneOnEachNode()
	c.Deploy(workload.StatefulSet("db", 3, workload.SpreadZones()), workload.MaxUnavailable("db", "1"))
	c.limit(1, 1)
	c.Drift()
	r, unblock := c.stopHalfway("web", func() *rollout { return c.replace("budget: {maxDisrupted: 1}\nstrategy: %s", strategy) })
	return replacing(c, r, old, unblock, 1)
}

// replacing describes a ReplaceNodes of three old nodes, of which some are done.
func replacing(c *cluster, r *rollout, old []string, unblock func(), done int) halfway {
	return halfway{
		rollout: r, unblock: unblock,
		finish: func() {
			assert.Equal(c.t, status.Progress{Total: 3, Done: 3}, r.ends(status.Completed).Progress)
			c.requireReplaced(old)
			report := c.Report()
			assert.Equal(c.t, [2]int{3, 3}, [2]int{report.Launches + report.Refills, report.Terminations}, "launches and terminations")
			c.WaitPods("web", 3, kubelet.PodReady)
		},
		checkAborted: func() {
			c.requireSize(3)
			assert.Len(c.t, c.kept(old), 3-done)
			c.WaitPods("web", 3, kubelet.PodReady)
		},
	}
}

func replaceUntilLaunched(c *cluster) halfway {
	old := c.NodeNames()
	c.Deploy(workload.Deployment("web", 3, workload.SpreadZones()), workload.MaxUnavailable("web", "1"))
	c.holdNewNodesBack()
	c.limit(2, 2)
	c.Drift()
	r := c.replace("budget: {maxDisrupted: 2}")
	c.WaitPods("agent", 5, anyPod)
	return replacing(c, r, old, func() { c.Kubectl("delete", "daemonset", "agent").OK() }, 0)
}

func replaceUntilApproval(c *cluster) halfway {
	old := c.NodeNames()
	c.Deploy(workload.Deployment("web", 3, workload.SpreadZones()), workload.MaxUnavailable("web", "1"))
	c.limit(1, 1)
	c.Drift()
	r := c.replace("budget: {maxDisrupted: 1}\ncanary: {nodes: 1, soak: 1s, approval: true}")
	asked := r.until("a pause", func(s status.Status) bool { return s.Phase == status.Paused }).Pauses[0]
	h := replacing(c, r, old, func() {}, 1)
	finish := h.finish
	h.finish = func() {
		c.outlast()
		c.requireCounts(1, 1)
		r.approve(asked) // by the ID that people were given before the upgrade
		finish()
	}
	return h
}

func scaleDownHalfway(c *cluster) halfway {
	c.deployOneOnEachNode()
	c.limit(1, 1)
	r, unblock := c.stopHalfway("web", func() *rollout { return c.shrink("to: 3\nbudget: {maxDisrupted: 1}") })
	leaves := func(nodes int) {
		c.requireSize(nodes)
		c.requireCounts(0, 6-nodes)
		c.WaitPods("web", 6, kubelet.PodReady)
	}
	return halfway{
		rollout: r, unblock: unblock,
		finish:       func() { r.ends(status.Completed); leaves(3) },
		checkAborted: func() { leaves(5) },
	}
}

func evacuateHalfway(c *cluster) halfway {
	old := c.NodeNames()
	c.deployOneOnEachNode(workload.CPU("3"))
	c.limit(1, 2) // To the referee, an added node is surge until the restore.
	r, unblock := c.stopHalfway("web", func() *rollout { return c.evacuate(lab.ZoneC, "budget: {maxDisrupted: 1}") })
	return halfway{
		rollout: r, unblock: unblock,
		finish: func() {
			r.fenced()
			assert.Equal(c.t, map[string]int{lab.ZoneA: 3, lab.ZoneB: 3}, c.servingZones("web"))
			r.restore()
			c.requireSize(6)
			c.requireCounts(2, 2)
			c.WaitPods("web", 6, kubelet.PodReady)
		},
		checkAborted: func() {
			// An abort keeps the node that was added for the finished one.
			c.Referee.Expect("web", func(g *cloud.Group) { g.Size = 7 })
			c.requireSize(7)
			assert.Equal(c.t, old, c.kept(old))
			c.WaitPods("web", 6, kubelet.PodReady)
		},
	}
}

func renameHalfway(c *cluster) halfway {
	c.Deploy(workload.StatefulSet("old", 3), workload.StatefulSet("new", 0))
	pods := c.logPods()
	r, unblock := c.stopHalfway("old", func() *rollout {
		return c.scale("rename", "sets: [{name: old, replicas: 0}, {name: new, replicas: 3}]\nbudget: {maxSurge: 1, maxUnavailable: 0}")
	})
	leaves := func(from, to int) {
		assert.Equal(c.t, [2]int{from, to}, [2]int{c.size("old"), c.size("new")}, "sizes")
		log := pods()
		assert.LessOrEqual(c.t, log.peak, 4, "the most pods: %v", log.changes)
		assert.GreaterOrEqual(c.t, log.fewestReady, 3, "the fewest ready pods: %v", log.changes)
	}
	return halfway{
		rollout: r, unblock: unblock,
		finish:       func() { r.ends(status.Completed); leaves(0, 3) },
		checkAborted: func() { leaves(1, 2) },
	}
}
