//go:build long

package test_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

func TestAScrapeSaysWhichSourceIsDownAndKeepsTheOthers(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 1, OwnTemporal: true, WorkerEnv: watchShifts})
	node, worker := c.NodeNames()[0], c.Workers[0]
	c.Deploy(workload.Deployment("db", 1), workload.MinAvailable("db", "1"))
	c.Drift()
	r := c.replace("")
	r.paused(status.PDBBlocked)
	const pause, zone = `tidegate_pauses{reason="PDBBlocked",rollout="web"}`, `tidegate_zone_impaired{zone="us-east-1a"}`
	c.exports(worker, map[string]float64{pause: 1, `tidegate_source_up{source="temporal"}`: 1})
	c.describes(node, `Warning +PDBBlocked .* Rollout web is paused on this node: PDB default/db`)

	c.KillTemporal()
	assert.NotContains(t, c.exports(worker, map[string]float64{
		`tidegate_source_up{source="temporal"}`: 0, `tidegate_rollout_targets{rollout="web"}`: 1, zone: 0,
		`tidegate_budget_nodes{budget="web",scope="rollout"}`: 1,
	}), pause)
	assert.NotContains(t, c.Kubectl("describe", "node", node).OK(), "Unblocked", "an outage ends no pause")

	c.RestartTemporal()
	c.exports(worker, map[string]float64{pause: 1})
	r.send(status.SignalAbort, "")
	r.ends(status.Aborted)
	c.describes(node, `Normal +Released`)

	c.setPolicy("budgts: []")
	assert.NoError(t, c.Cloud.Inject(cloud.Denied, cloud.AnyAction, cloud.Always))
	assert.NotContains(t, c.exports(worker, map[string]float64{
		`tidegate_source_up{source="policy"}`: 0, `tidegate_source_up{source="zones"}`: 0, `tidegate_source_up{source="ledger"}`: 1,
		`tidegate_rollouts{kind="ReplaceNodes",phase="Aborted"}`: 1,
	}), zone, "a zone of unknown state is not reported as well")
}
