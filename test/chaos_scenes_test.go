package test_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/proxy"
	"github.com/tidegate/tidegate/lab/workload"
)

// job is what a scene's rollout does.
type job string

const (
	replaceFirst   job = "ReplaceThenTerminate"
	terminateFirst job = "TerminateOnly"
	scaleDown      job = "ScaleDownNodes"
	evacuation     job = "EvacuateZone"
	renameSet      job = "ScaleStatefulSets"
)

// scene is a small cluster, a rollout, and the faults that it meets.
type scene struct {
	job    job
	budget int
	// bySize gives the group a launch configuration, so that it grows only by its desired capacity.
	bySize bool
	// lag is how far the cloud's answers trail the truth.
	lag    time.Duration
	faults []fault
}

func (s scene) nodes() int {
	if s.job == scaleDown {
		return 6
	}
	return 3
}

func (s scene) has(u upset) bool {
	return slices.ContainsFunc(s.faults, func(f fault) bool { return f.upset == u })
}

// writes lists the kinds of write that the rollout makes, each with about how many there are.
func (s scene) writes() map[proxy.Write]int {
	if s.job == renameSet {
		return map[proxy.Write]int{proxy.Ledger: 18, proxy.Scale: 6}
	}
	nodes, launch := 3, proxy.Launch
	if s.job == evacuation {
		nodes = 1
	}
	writes := map[proxy.Write]int{
		proxy.Ledger: 8 * nodes, proxy.Mark: 3 * nodes, proxy.Cordon: nodes, proxy.Eviction: nodes, proxy.Terminate: nodes,
		proxy.Tag: 1, proxy.Suspend: 1, proxy.Resume: 1, proxy.Untag: 1, proxy.Protect: 1, proxy.ProtectNew: 1,
	}
	if s.job == replaceFirst || s.job == terminateFirst {
		writes[proxy.PodPatch] = 1
	}
	if s.bySize {
		launch = proxy.Resize
	}
	if s.job == replaceFirst || s.job == evacuation {
		writes[launch] = nodes
	}
	return writes
}

// stage deploys the workloads. It returns the rollout's kind and spec, and the check of its outcome,
// which is given the last phase, or none if the rollout was terminated.
func (s scene) stage(c *cluster) (kind, spec string, check func(status.Phase)) {
	if s.job == renameSet {
		return string(s.job), fmt.Sprintf("namespace: default\nsets: [{name: old, replicas: 0}, {name: new, replicas: 3}]\n"+
			"budget: {maxSurge: 1, maxUnavailable: %d}", s.budget-1), s.stageSets(c)
	}
	old := c.NodeNames()
	spec = fmt.Sprintf("budget: {maxDisrupted: %d}\n", s.budget)
	c.limit(s.budget, s.budget)
	if s.job == evacuation {
		c.Deploy(workload.Deployment("web", 3, workload.CPU("3")), workload.MaxUnavailable("web", "1"))
		return string(s.job), spec + "zone: " + lab.ZoneC, func(status.Phase) {
			c.requireSize(len(old))
			assert.ElementsMatch(c.t, old, c.NodeNames())
		}
	}

	c.Deploy(workload.Deployment("web", int32(len(old)), workload.SpreadNodes()), workload.MaxUnavailable("web", "1"), workload.Deployment("solo", 1))
	if !s.bySize { // A group that chooses the zone may rightly leave a volume's last node alone.
		c.Deploy(workload.StatefulSet("db", 1))
	}
	if spec += "pools: [asg/web]\n"; s.job == scaleDown {
		return string(s.job), spec + "to: 3", func(end status.Phase) {
			terminations := c.Report().Terminations
			c.requireSize(len(old) - terminations)
			assert.True(c.t, terminations == 3 || terminations < 3 && end != status.Completed, "%d terminations", terminations)
		}
	}
	c.Drift()
	return "ReplaceNodes", spec + "strategy: " + string(s.job), func(end status.Phase) {
		c.requireSize(len(old))
		if report := c.Report(); end == status.Completed {
			c.requireReplaced(old)
			replaced := len(old)
			// A group that chooses zones may have put a new node in a full one, which is then replaced too.
			if s.bySize && s.job == replaceFirst && report.Terminations == replaced+1 {
				replaced++
			}
			assert.Equal(c.t, [2]int{replaced, replaced}, [2]int{report.Launches + report.Refills, report.Terminations}, "launches and terminations")
		}
	}
}

func (s scene) stageSets(c *cluster) (check func(status.Phase)) {
	c.Deploy(workload.StatefulSet("old", 3), workload.StatefulSet("new", 0))
	var pods func() podLog
	if !s.has(crashAPIServer) { // That would break the watch.
		pods = c.logPods()
	}
	return func(end status.Phase) {
		from, to := c.size("old"), c.size("new")
		if end == status.Completed {
			assert.Equal(c.t, [2]int{0, 3}, [2]int{from, to}, "sizes")
		}
		assert.LessOrEqual(c.t, c.statefulSet("old").Generation, int64(1+3-from), "no size is written twice or put back")
		assert.LessOrEqual(c.t, c.statefulSet("new").Generation, int64(1+to), "no size is written twice or put back")
		if pods != nil {
			log := pods()
			assert.LessOrEqual(c.t, log.peak, 4, "the most pods: %v", log.changes)
			assert.GreaterOrEqual(c.t, log.fewestReady, 3-(s.budget-1), "the fewest ready pods: %v", log.changes)
		}
	}
}
