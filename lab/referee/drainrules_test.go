package referee_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/referee"
	"github.com/tidegate/tidegate/lab/workload"
)

func TestDrainRulesExcuseAndForbid(t *testing.T) {
	a := newActor(t, labtest.Options{Nodes: 3})
	a.Kubectl("-n", "tidegate", "create", "configmap", "tidegate-policy", `--from-literal=policy.yaml=drain:
  rules:
    - {selector: app=runner, action: Wait}
    - {selector: app=client, action: Evict, order: 100}
    - {selector: "app in (debug,annotated)", namespaces: default, action: Evict}
    - {selector: "app in (helper,guarded)", action: Stay}`).OK()
	a.DeployOn(a.nodes[0], workload.Pod("debug"), workload.Job("runner"), workload.Pod("annotated", workload.Annotate(doNotDisrupt, "true")), workload.Pod("client"))
	a.DeployOn(a.nodes[1], workload.Pod("helper"))
	a.DeployOn(a.nodes[2], workload.Pod("guarded"), workload.MinAvailable("guarded", "1"))

	require.NoError(t, a.evict("debug"))
	a.cordon(a.nodes[1])
	a.terminate(a.nodes[1], true)
	a.lawful()

	a.cordon(a.nodes[0])
	a.Eventually(func(t *assert.CollectT) {
		assert.Greater(t, time.Since(a.Pods("client")[0].CreationTimestamp.Time), 5*time.Second)
	})
	a.Report() // The referee has now seen the cordon.
	require.NoError(t, a.evict("client"))
	assert.Contains(t, a.broke(referee.DrainRuleBroken)[0].Message, "lower order")
	require.NoError(t, a.evict(a.Pods("runner")[0].Name))
	a.broke(referee.DrainRuleBroken)
	require.NoError(t, a.evict("annotated"))
	a.broke(referee.ProtectedPodEvicted)
	a.cordon(a.nodes[2])
	a.terminate(a.nodes[2], true)
	a.broke(referee.UnsafeTermination)
}
