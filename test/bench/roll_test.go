//go:build bench

package bench_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/lab/karpenter"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

// The setting of the rollouts: 30 nodes of 4 CPUs in three zones, and ten Deployments.
const (
	poolSize    = 30
	budget      = 6
	deployments = 10
	boot        = 5 * time.Second
	podReady    = time.Second
)

// scene is the workloads on a pool. Half of them have a PDB of one pod, and half one of 25%.
type scene struct {
	name     string
	replicas int
	// cpus are the pods' sizes, which the Deployments take in turn.
	cpus   []string
	spread bool
}

var (
	full     = scene{name: "full", replicas: 15, cpus: []string{"800m"}}
	headroom = scene{name: "headroom", replicas: 15, cpus: []string{"500m"}}
	mixed    = scene{name: "mixed", replicas: 15, cpus: []string{"1", "750m", "500m", "250m", "250m"}, spread: true}
	onePod   = scene{name: "one pod a node", replicas: 3, cpus: []string{"3"}}
)

func (s scene) objects(deployments int) []metav1.Object {
	var objects []metav1.Object
	for i := range deployments {
		name, options := fmt.Sprint("app-", i), []workload.Option{workload.CPU(s.cpus[i%len(s.cpus)])}
		if s.spread {
			options = append(options, workload.SpreadZones())
		}
		objects = append(objects, workload.Deployment(name, int32(s.replicas), options...), workload.MaxUnavailable(name, []string{"1", "25%"}[i%2]))
	}
	return objects
}

// limit is the seconds that ideal waves take: each boots, and then moves its share of a Deployment's
// pods one at a time.
func (s scene) limit(boot time.Duration) float64 {
	const waves = poolSize / budget
	moves := (s.replicas + waves - 1) / waves
	return (waves * (boot + time.Duration(moves)*podReady)).Seconds()
}

// rolled is the result of replacing every node of a pool.
type rolled struct {
	seconds, evictionsAPod, nodesLeft float64
	// estimates are taken only on a group.
	estimates estimates
	// karpenter is timed only when tidegate rolls a NodePool.
	karpenter karpenterSteps
}

func (r rolled) String() string {
	words := fmt.Sprintf("%.1f s, %.2f evictions a pod, %.0f nodes left", r.seconds, r.evictionsAPod, r.nodesLeft)
	if r.estimates.took > 0 {
		words += ", " + r.estimates.String()
	}
	return words
}

func rollTime(r rolled) float64        { return r.seconds }
func evictionsAPod(r rolled) float64   { return r.evictionsAPod }
func rollEstimates(r rolled) estimates { return r.estimates }
func nodesLeft(r rolled) float64       { return r.nodesLeft }

// stage deploys a scene, and makes the pool's nodes out of date.
func (c *cluster) stage(s scene) {
	c.Deploy(s.objects(deployments)...)
	c.Drift()
}

// roll times the rollout of a staged scene from the order to start until no old Node is left and every pod is ready.
func (c *cluster) roll(s scene, start func()) rolled {
	old, pods := c.NodeNames(), deployments*s.replicas
	c.watch()
	c.t.begin()
	began := time.Now()
	start()
	ended := c.when("the nodes are replaced", func() bool {
		return !slices.ContainsFunc(old, func(name string) bool {
			_, err := c.nodes.Get(name)
			return err == nil
		}) && c.countPods(serving) == pods
	})
	return rolled{seconds: ended.Sub(began).Seconds(), evictionsAPod: float64(c.Report().Evictions) / float64(pods), nodesLeft: float64(len(c.Nodes()))}
}

func onGroup(name string, s scene, boot time.Duration, surge int) *series[rolled] {
	return &series[rolled]{name: name, run: func(t *trial) rolled {
		c := newCluster(t, labtest.Options{Nodes: poolSize, Boot: boot, PodReady: podReady, Workers: 1})
		c.stage(s)
		planned := c.plannedSeconds(c.spec("asg/web", budget, surge, ""))
		var halfway func() float64
		result := c.roll(s, func() {
			halfway = c.watchEstimatedEnd()
			c.start("asg/web", budget, surge, "")
		})
		c.finish()
		result.estimates = estimates{planned, halfway(), result.seconds}
		return result
	}}
}

func newNodePool(t *trial, workers int) *cluster {
	pools := []karpenter.Pool{{Name: "web", Nodes: poolSize, MaxSize: 2 * poolSize}}
	return newCluster(t, labtest.Options{NodePools: pools, Boot: boot, PodReady: podReady, Workers: workers})
}

func onNodePool(s scene) *series[rolled] {
	return &series[rolled]{name: "tidegate, " + s.name, run: func(t *trial) rolled {
		c := newNodePool(t, 1)
		c.stage(s)
		stopTiming := c.timeKarpenter()
		result := c.roll(s, func() { c.start("nodepool/web", budget, budget, "") })
		result.karpenter = stopTiming()
		c.finish()
		return result
	}}
}

func byKarpenter(s scene) *series[rolled] {
	return &series[rolled]{name: "Karpenter, " + s.name, run: func(t *trial) rolled {
		c := newNodePool(t, 0)
		c.stage(s)
		return c.roll(s, func() {
			patch := fmt.Appendf(nil, `{"spec": {"disruption": {"budgets": [{"nodes": "%d"}]}}}`, budget)
			_, err := c.Karpenter.Pools.Patch(c.Context(), "web", types.MergePatchType, patch, metav1.PatchOptions{})
			require.NoError(t, err)
		})
	}}
}

func BenchmarkGroup(b *testing.B) {
	s, roomy := onGroup("tidegate, full", full, boot, budget), onGroup("tidegate, headroom", headroom, boot, budget)
	measure(b, 1, s, roomy)
	report("Group, full: tidegate", s.median(rollTime), "s", noTarget)
	report("Group, full: ideal waves", full.limit(boot), "s", noTarget)
	report("Group, full: tidegate over ideal waves", s.median(rollTime)/full.limit(boot), "x", atMost(1.1))
	report("Group, headroom: evictions a pod", roomy.median(evictionsAPod), "", atMost(1.05))
	reportEstimates("Group, full", s, rollEstimates)
	reportEstimates("Group, headroom", roomy, rollEstimates)
}

func BenchmarkNodePool(b *testing.B) {
	scenes := []scene{full, headroom, mixed, onePod}
	var ours, theirs, all []*series[rolled]
	for i, s := range scenes {
		ours, theirs = append(ours, onNodePool(s)), append(theirs, byKarpenter(s))
		all = append(all, theirs[i], ours[i])
	}
	measure(b, 2, all...) // More would saturate two cores, and time the machine.
	for i, s := range scenes {
		name, faster, evictions := "NodePool, "+s.name+": ", atLeast(2), noTarget
		switch s.name {
		case full.name:
			faster = atLeast(5)
		case headroom.name:
			evictions = atMost(1.05)
		}
		report(name+"tidegate", ours[i].median(rollTime), "s", noTarget)
		report(name+"Karpenter", theirs[i].median(rollTime), "s", noTarget)
		report(name+"tidegate is faster by", theirs[i].median(rollTime)/ours[i].median(rollTime), "x", faster)
		report(name+"evictions a pod, tidegate", ours[i].median(evictionsAPod), "", evictions)
		report(name+"evictions a pod, Karpenter", theirs[i].median(evictionsAPod), "", noTarget)
		report(name+"nodes left, tidegate", ours[i].median(nodesLeft), "", atMost(theirs[i].median(nodesLeft)+1))
		report(name+"nodes left, Karpenter", theirs[i].median(nodesLeft), "", noTarget)
		report(name+"Karpenter initializes a node in", ours[i].median(func(r rolled) float64 { return r.karpenter.initialize }), "s", noTarget)
		report(name+"Karpenter removes a node in", ours[i].median(func(r rolled) float64 { return r.karpenter.remove }), "s", noTarget)
	}
}

func BenchmarkSurge(b *testing.B) {
	const slowBoot = 30 * time.Second
	equal, twice := onGroup("maxSurge 6", full, slowBoot, budget), onGroup("maxSurge 12", full, slowBoot, 2*budget)
	measure(b, 2, equal, twice)
	report("Surge: maxSurge equal to maxDisrupted", equal.median(rollTime), "s", noTarget)
	report("Surge: ideal waves", full.limit(slowBoot), "s", noTarget)
	report("Surge: maxSurge twice maxDisrupted", twice.median(rollTime), "s", noTarget)
	report("Surge: twice is faster by", equal.median(rollTime)/twice.median(rollTime), "x", atLeast(1.5))
}
