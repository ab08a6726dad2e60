package test_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/nodes"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

func TestReplicasWithoutAPDBAndMembersOfAnOrderedSetMoveInTurn(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3, Workers: 2, PodReady: time.Second})
	old := c.NodeNames()
	c.Deploy(
		workload.Deployment("web", 2, workload.SpreadZones()), workload.Deployment("lone", 1, workload.Annotate("tidegate.dev/start-first", "false")),
		workload.StatefulSet("db", 3, workload.SpreadZones()), workload.MaxUnavailable("db", "3"),
	)
	web, db := c.mostAway("web"), c.mostAway("db")
	c.Drift()
	preview := printedJSON[nodes.Plan](t, c.Tidegate("plan", "replace", "--pool", "asg/web", "-o", "json").Exits(0))
	require.Len(t, preview.Downtime, 1)
	assert.Contains(t, preview.Downtime[0].Object, "/default/lone")

	c.replace("budget: {maxDisrupted: 3}").ends(status.Completed)

	assert.Greater(t, c.Report().PeakDisrupted, 1, "the nodes were in flight together")
	assert.Equal(t, 1, web())
	assert.Equal(t, 1, db())
	c.WaitPods("db", 3, kubelet.PodReady)
	c.requireReplaced(old)
}

func TestOnAFullPoolPodsWithVolumesGetTheirZonesRoom(t *testing.T) {
	t.Parallel()
	for _, strategy := range []string{"ReplaceThenTerminate", "TerminateOnly"} {
		t.Run(strategy, func(t *testing.T) {
			c := newCluster(t, labtest.Options{Nodes: 3, NodeCPU: 2, Boot: time.Second})
			old := c.NodeNames()
			c.DeployOn(old[0], workload.StatefulSet("db", 1, workload.CPU("1500m")))
			// Its slow stop gives the others every chance to take its room.
			c.Annotate(c.Pods("db")[0], kubelet.StopAfter, "2s")
			c.Deploy(workload.Deployment("web", 4, workload.CPU("900m")), workload.MaxUnavailable("web", "4"))
			c.Drift()
			r := c.replace("strategy: %s\nbudget: {maxDisrupted: 3}\npauseAfter: 1m", strategy)

			s := r.until("its end", func(s status.Status) bool { return s.Phase.Final() || s.Phase == status.Paused })

			require.Equal(t, status.Completed, s.Phase)
			c.WaitPods("db", 1, kubelet.PodReady)
			c.WaitPods("web", 4, kubelet.PodReady)
			c.requireReplaced(old)
		})
	}
}
