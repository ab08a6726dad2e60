package referee_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/referee"
	"github.com/tidegate/tidegate/lab/workload"
)

const doNotDisrupt = "karpenter.sh/do-not-disrupt"

func TestPodsLeaveOnlyThroughEviction(t *testing.T) {
	a := newActor(t, labtest.Options{})
	a.DeployOn(a.nodes[0], workload.Pod("forced"), workload.Pod("others"), workload.Pod("deleted"), workload.Pod("dead"))
	a.Referee.AllowDeletion("default/for*")
	a.delete("forced")
	require.NoError(t, a.Kube.CoreV1().Pods("default").Delete(a.Context(), "others", metav1.DeleteOptions{}))
	a.lawful()

	a.SetUnreachable(a.nodes[0], true)
	a.delete("deleted")
	a.broke(referee.PodDeleted, referee.WorkLost)

	require.NoError(t, a.Cloud.SetState(a.Instance(a.nodes[0]).ID, cloud.Stopped))
	a.delete("dead")
	a.lawful()
}

func TestProtectedPodsAreEvictedOnlyWithConsent(t *testing.T) {
	a := newActor(t, labtest.Options{Nodes: 1})
	a.Deploy(
		workload.Deployment("plain", 1, neverTwo), workload.StatefulSet("zonal", 1), workload.Pod("approved"),
		workload.Deployment("expired", 1, neverTwo, workload.Annotate(doNotDisrupt, "1ns")),
		workload.Pod("guarded"), workload.MinAvailable("guarded", "1"),

		workload.Pod("ownerless"), workload.StatefulSet("local", 1, workload.LocalVolumes()),
		workload.Deployment("always", 1, neverTwo, workload.Annotate(doNotDisrupt, "true")),
		workload.Deployment("timed", 1, neverTwo, workload.Annotate(doNotDisrupt, "1h")),
		workload.Deployment("unsafe", 1, neverTwo, workload.Annotate("cluster-autoscaler.kubernetes.io/safe-to-evict", "false")),
		workload.Deployment("hosted", 1, neverTwo),
	)
	a.Referee.AllowEviction("default/approved")
	for _, app := range []string{"plain", "zonal", "approved", "expired"} {
		require.NoError(t, a.evict(a.Pods(app)[0].Name))
	}
	require.NoError(t, a.evict("ownerless", metav1.DryRunAll))
	require.Error(t, a.evict("guarded"))
	a.lawful()
	assert.Equal(t, 4, a.Report().Evictions)

	for _, app := range []string{"ownerless", "local", "always", "timed", "unsafe", "hosted"} {
		if app == "hosted" {
			a.EditNode(a.nodes[0], func(n *corev1.Node) { n.Annotations[doNotDisrupt] = "true" })
		}
		require.NoError(t, a.evict(a.Pods(app)[0].Name))
		rules := []referee.Rule{referee.ProtectedPodEvicted}
		if app == "ownerless" {
			rules = append(rules, referee.WorkLost)
		}
		assert.Contains(t, a.broke(rules...)[0].Message, app)
	}
}

func TestSignalsCanGiveConsent(t *testing.T) {
	a := newActor(t, labtest.Options{Nodes: 1, TrustSignals: true})
	a.Deploy(workload.Pod("early"), workload.Pod("approved"), workload.Pod("forced"), workload.Pod("unnamed"))
	require.NoError(t, a.evict("early"))
	a.broke(referee.ProtectedPodEvicted, referee.WorkLost)

	for signal, payload := range map[string]string{"approve": "p1", "force": "default/forced"} {
		_, err := a.Temporal.SignalWithStartWorkflow(a.Context(), "rollout", signal, payload, client.StartWorkflowOptions{TaskQueue: lab.TaskQueue}, "Anything")
		require.NoError(t, err)
	}
	a.Eventually(func(t *assert.CollectT) { assert.Contains(t, a.TemporalCLI("workflow", "list").Stdout, "rollout") })
	require.NoError(t, a.evict("approved"))
	a.delete("forced")
	a.lawful()
	a.delete("unnamed")
	a.broke(referee.PodDeleted)
}
