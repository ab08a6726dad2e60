//go:build long

package test_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/referee"
	"github.com/tidegate/tidegate/lab/workload"
)

const (
	busyNodes, busyNodesAfterScaleDown = 12, 10
	// busyBudget is the policy's maxDisrupted, which the rollouts share.
	busyBudget = 3
	// busyNodeGrace is how long a silent node takes to turn NotReady.
	busyNodeGrace = 40 * time.Second
	// stallsAfter is how long the rollouts of a busy cluster may go without finishing a node, a member or a phase.
	stallsAfter = 3 * time.Minute
)

// maintenance reboots the nodes of one zone.
const maintenance job = "MaintainNodes"

// busyScene is an ordinary cluster in which several rollouts run at once, while its workloads change and others interfere.
type busyScene struct {
	rollouts  []busyRollout
	changes   []workloadChange
	incidents []incident
	// jobRuns is how long into the scene the Job ends.
	jobRuns time.Duration
}

type busyRollout struct {
	job      job
	budget   int
	startsAt time.Duration
}

// workloadChange is what a Deployment's owner does to it: a merge patch, at a time into the scene.
type workloadChange struct {
	at                time.Duration
	deployment, patch string
}

func TestChaosInABusyCluster(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			tellHowToRepeat(t, seed)
			drawBusyScene(seed).play(t)
		})
	}
}

func drawBusyScene(seed uint64) busyScene {
	random := rand.New(rand.NewPCG(seed, 1))
	s := busyScene{jobRuns: secondsBetween(random, 0, 30), incidents: drawIncidents(random)}

	replacement := pick(random, replaceFirst, replaceFirst, terminateFirst)
	jobs := []job{replacement, scaleDown, evacuation, renameSet, maintenance}
	random.Shuffle(len(jobs), func(i, j int) { jobs[i], jobs[j] = jobs[j], jobs[i] })
	jobs = jobs[:pick(random, 2, 3, 3)]
	if s.suffers(imageIsBad) && !slices.Contains(jobs, replacement) {
		jobs[0] = replacement
	}
	for _, job := range jobs {
		s.rollouts = append(s.rollouts, busyRollout{job: job, budget: pick(random, 2, 3), startsAt: secondsBetween(random, 0, 15)})
	}

	for version := range 8 {
		change := workloadChange{at: secondsBetween(random, 0, 60)}
		if pick(random, true, false) {
			change.deployment = pick(random, "service-0", "service-1", "indexer", "consumer")
			change.patch = fmt.Sprintf(`{"spec": {"replicas": %d}}`, 3+random.IntN(6))
		} else {
			change.deployment = pick(random, "service-0", "service-2", "gateway", "cache", "dns", "add-on-0", "guarded-0", "reports")
			change.patch = fmt.Sprintf(`{"spec": {"template": {"metadata": {"annotations": {"version": "%d"}}}}}`, version)
		}
		s.changes = append(s.changes, change)
	}
	return s
}

func (b busyRollout) String() string {
	return fmt.Sprintf("%s after %s with a budget of %d", b.job, b.startsAt, b.budget)
}

func (s busyScene) has(jobs ...job) bool {
	return slices.ContainsFunc(s.rollouts, func(r busyRollout) bool { return slices.Contains(jobs, r.job) })
}

func (s busyScene) suffers(mishaps ...mishap) bool {
	return slices.ContainsFunc(s.incidents, func(i incident) bool { return slices.Contains(mishaps, i.mishap) })
}

func (b busyRollout) start(c *cluster) *rollout {
	// The cluster has PDBs that allow no eviction unless a successor starts first.
	terms := fmt.Sprintf("budget: {maxDisrupted: %d}\nstartFirst: Always\n", b.budget)
	switch b.job {
	case scaleDown:
		return c.shrink(terms+"to: %d", busyNodesAfterScaleDown)
	case evacuation:
		return c.evacuate(lab.ZoneC, terms+"respread: true")
	case renameSet:
		return c.scale("rename", "sets: [{name: old, replicas: 0}, {name: new, replicas: 3}]\nbudget: {maxSurge: 1, maxUnavailable: 0}")
	case maintenance:
		return c.maintain(terms+"nodeSelector: %s=%s\nhook: reboot", corev1.LabelTopologyZone, lab.ZoneA)
	default:
		return c.replace(terms+"strategy: %s", b.job)
	}
}

func (s busyScene) play(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: busyNodes, PodReady: time.Second, PodStop: time.Second, NodeGrace: busyNodeGrace})
	t.Log(s.rollouts, s.incidents)
	webhook := c.reserveAddress()
	c.InstallWebhook(webhook)
	c.StartWorker("TIDEGATE_WEBHOOK_ADDRESS=" + webhook)
	reboots := c.rebootHook(func(node string) int {
		c.Reboot(node)
		return http.StatusOK
	})
	c.setPolicy(fmt.Sprintf("budgets: [{name: cluster, maxDisrupted: %d}]\n%s", busyBudget, reboots))
	// An evacuation of a dead or shifted zone counts only its own nodes, and the referee knows no such exception.
	if !s.has(evacuation) || !s.suffers(zoneFails, zoneShifts) {
		c.limit(busyBudget, referee.Unlimited)
	}
	c.Deploy(append(workload.Ordinary(), workload.StatefulSet("old", 3), workload.StatefulSet("new", 0))...)
	old := c.NodeNames()
	if s.suffers(imageIsBad) {
		c.driftToBadImage(badImageRuns)
	} else {
		c.Drift()
	}
	outages := c.WatchOutages()

	run := &busyRun{busyScene: s, c: c, mayEnd: map[string][]status.Phase{}, seenPauses: map[string]bool{}}
	run.toTheEnd()
	if run.needsCleanup != "" {
		c.Tidegate("cleanup", run.needsCleanup).OK()
	}

	c.awaitNothingLeft()
	down := outages()
	// A bad image and a dead zone take pods down themselves. There the referee alone can tell what was tidegate's doing.
	if !s.suffers(imageIsBad, zoneFails) {
		assert.Empty(t, down.Except(workload.LoneStatefulSet, workload.NightlyJob, "old"), "workloads that were without a ready pod")
		nightly, err := c.Kube.BatchV1().Jobs(metav1.NamespaceDefault).Get(c.Context(), workload.NightlyJob, metav1.GetOptions{})
		require.NoError(t, err)
		assert.Zero(t, nightly.Status.Failed, "the Job's failed pods")
	}
	if s.suffers(imageIsBad) {
		assert.Contains(t, run.mayEnd["web"], status.Aborted, "the bad image raised no alarm")
	}
	c.awaitDeployments()
	if len(run.mayEnd) == 0 {
		s.checkAllWasDone(c, old)
	}
}

func (s busyScene) checkAllWasDone(c *cluster, oldNodes []string) {
	if s.has(renameSet) {
		assert.Equal(c.t, [2]int{0, 3}, [2]int{c.size("old"), c.size("new")}, "sizes")
	}
	if s.has(replaceFirst, terminateFirst) {
		assert.Empty(c.t, c.kept(oldNodes), "old nodes")
	}
	sizes := []int{s.mostNodes()}
	if s.has(scaleDown) {
		// An autoscaler's node stays if it comes after the scale-down has ended.
		sizes = []int{busyNodesAfterScaleDown, busyNodesAfterScaleDown + s.mostNodes() - busyNodes}
	}
	assert.Contains(c.t, sizes, c.webGroup().Size, "desired capacity")
}

// mostNodes is the largest size that the pool's owner asks for.
func (s busyScene) mostNodes() int {
	if s.suffers(poolGrows) {
		return busyNodes + 1
	}
	return busyNodes
}

func (c *cluster) apply(change workloadChange) {
	c.t.Helper()
	c.t.Log(time.Now().Format(time.TimeOnly), change.deployment, change.patch)
	_, err := c.Kube.AppsV1().Deployments(metav1.NamespaceDefault).Patch(c.Context(), change.deployment, types.MergePatchType, []byte(change.patch), metav1.PatchOptions{})
	require.NoError(c.t, err)
}

// awaitDeployments waits until every Deployment has all its pods, up to date and available.
func (c *cluster) awaitDeployments() {
	c.t.Helper()
	c.Eventually(func(t *assert.CollectT) {
		list, err := c.Kube.AppsV1().Deployments(metav1.NamespaceDefault).List(c.t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		for _, d := range list.Items {
			want := *d.Spec.Replicas
			assert.Equal(t, [3]int32{want, want, want}, [3]int32{d.Status.Replicas, d.Status.UpdatedReplicas, d.Status.AvailableReplicas}, d.Name)
		}
	})
}
