package test_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storage "k8s.io/component-helpers/storage/volume"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/cluster/webhook"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/proc"
	"github.com/tidegate/tidegate/lab/workload"
)

// deployIn deploys the Parallel set data with hard zone spread, and its volumes in zones such as "aabbcc".
func (c *cluster) deployIn(zones string) {
	c.t.Helper()
	set, nodes := workload.StatefulSet("data", int32(len(zones)), workload.Parallel(), workload.SpreadZones()), c.NodeNames()
	for i, zone := range zones {
		claim := set.Spec.VolumeClaimTemplates[0]
		claim.Name, claim.Annotations = fmt.Sprint("data-data-", i), map[string]string{storage.AnnSelectedNode: nodes[zone-'a']}
		_, err := c.Kube.CoreV1().PersistentVolumeClaims("default").Create(c.Context(), &claim, metav1.CreateOptions{})
		require.NoError(c.t, err)
	}
	c.Deploy(set)
	require.Equal(c.t, zones, c.memberZones())
}

// memberZones returns where the pods of the set data are, as deployIn takes it.
func (c *cluster) memberZones() (zones string) {
	c.t.Helper()
	for _, pod := range c.Pods("data") {
		zones += strings.TrimPrefix(c.Node(pod.Spec.NodeName).Labels[corev1.LabelTopologyZone], "us-east-1")
	}
	return zones
}

// volumes counts the PersistentVolumes by phase and reclaim policy.
func (c *cluster) volumes() map[string]int {
	c.t.Helper()
	list, err := c.Kube.CoreV1().PersistentVolumes().List(c.Context(), metav1.ListOptions{})
	require.NoError(c.t, err)
	counts := map[string]int{}
	for _, volume := range list.Items {
		counts[fmt.Sprint(volume.Status.Phase, " ", volume.Spec.PersistentVolumeReclaimPolicy)]++
	}
	return counts
}

// newSteeredCluster has a worker that serves the webhook, which install makes the API server call.
func newSteeredCluster(t *testing.T) (c *cluster, install func()) {
	var ports proc.Ports
	var port proc.Port
	require.NoError(t, ports.Reserve(&port))
	t.Cleanup(ports.Release)
	c = newCluster(t, labtest.Options{WorkerEnv: []string{"TIDEGATE_WEBHOOK_ADDRESS=" + port.Address()}})
	return c, func() {
		c.InstallWebhook(port.Address())
		c.Eventually(func(collect *assert.CollectT) { assert.NoError(collect, webhook.Probe(t.Context(), c.Kube, "default")) })
	}
}

func (c *cluster) restartMembers(ready int) {
	c.t.Helper()
	c.Referee.AllowDeletion("default/data-*")
	// kubectl may wait for ever when a pod is replaced at once by one of the same name.
	c.Kubectl("delete", "pods", "-l", "app=data", "--wait=false").OK()
	c.WaitPods("data", ready, func(pod *corev1.Pod) bool { return kubelet.PodReady(pod) && pod.DeletionTimestamp == nil })
}

func TestAScaleDownThatWouldStrandPodsIsMendedByTwoMoves(t *testing.T) {
	c, installWebhook := newSteeredCluster(t)
	s, engine := c.runStandIn("")
	c.deployIn("aaabbbccc")
	s.load(3)
	const mend = "sets: [{name: data, replicas: 6}]\nrebalance: true\ndataService: logs"

	r := c.scale("mend", mend)
	p := r.paused(status.ZoneSkew)
	assert.Equal(t, "at 6 members, StatefulSet default/data has 3/3/0 in us-east-1a/us-east-1b/us-east-1c, and under its hard zone spread "+
		"4 pods would be Pending after a restart; a size of 8 is safe; 2 moves would mend it", p.Message)
	assert.Contains(t, p.Remedies[0].Text, "move data-2 to us-east-1c and data-5 to us-east-1c onto new volumes; each is emptied first")
	r.approve(p)
	r.until("only the webhook", func(s status.Status) bool { return len(s.Pauses) == 1 && s.Pauses[0].Reason == status.Misconfigured })
	require.Equal(t, "aaabbbccc", c.memberZones())

	spare := c.NodeNames()[2]
	c.Kubectl("cordon", spare).OK()
	installWebhook()
	assert.Contains(t, r.paused(status.PodsUnschedulable).Message, "default/data-2 could not start in us-east-1c, so it is not moved")
	assert.Contains(t, fmt.Sprint(c.planSets(2, mend).Blockers), "default/data-5 could not start in us-east-1c")
	require.Equal(t, map[string]int{"Bound Delete": 9}, c.volumes())

	c.Kubectl("uncordon", spare).OK()
	assert.Equal(t, status.Progress{Total: 5, Done: 5}, r.ends(status.Completed).Progress)
	assert.Equal(t, "aacbbc", c.memberZones())
	assert.Equal(t, map[string]int{"Bound Delete": 9, "Released Retain": 2}, c.volumes())
	assert.Equal(t, 2, c.Report().Evictions)
	assert.Zero(t, engine.Lost())
	assert.Empty(t, s.excluded())
	c.restartMembers(6)
}

func TestAnAcceptedSkewStopsNodeRolloutsUntilItIsMended(t *testing.T) {
	c, installWebhook := newSteeredCluster(t)
	installWebhook()
	c.deployIn("aabbcc")
	r := c.scale("shrink", "sets: [{name: data, replicas: 4}]")
	p := r.paused(status.ZoneSkew)
	require.Equal(t, 6, c.size("data"))
	r.approve(p)
	r.ends(status.Completed)
	require.Equal(t, "aabb", c.memberZones())

	c.Drift()
	r = c.replace("nodes: [%s]", c.NodeNames()[0])
	assert.Contains(t, r.paused(status.ZoneSkew).Remedies[0].Text, "rebalance: true")
	r.send(status.SignalAbort, "")
	r.ends(status.Aborted)
	require.Zero(t, c.Report().Evictions)

	// With half of the set stranded there is no budget to spare, so the member that moves is a stranded one.
	c.restartMembers(2)
	r = c.scale("mend", "sets: [{name: data, replicas: 4}]\nrebalance: true")
	r.approve(r.paused(status.ZoneSkew))
	r.ends(status.Completed)
	c.WaitPods("data", 4, kubelet.PodReady)
	assert.Equal(t, 1, strings.Count(c.memberZones(), "c"))
}

func TestAbortUndoesAMoveUntilItIsCommittedAndThenFinishesIt(t *testing.T) {
	c, installWebhook := newSteeredCluster(t)
	installWebhook()
	c.deployIn("aabbcc")
	pdb := workload.MinAvailable("data", "5")
	c.Annotate(c.Pods("data")[5], kubelet.Ready, "false")
	c.WaitPods("data", 5, kubelet.PodReady)
	c.Deploy(pdb)
	const mend = "sets: [{name: data, replicas: 4}]\nrebalance: true\npauseAfter: 1s"

	r := c.scale("mend", mend)
	r.approve(r.paused(status.ZoneSkew))
	assert.Contains(t, r.paused(status.PDBBlocked).Message, "default/data-5 is not ready")
	require.Equal(t, map[string]int{"Bound Delete": 5, "Bound Retain": 1}, c.volumes())
	r.send(status.SignalAbort, "")
	r.ends(status.Aborted)
	require.Equal(t, map[string]int{"Bound Delete": 6}, c.volumes())

	c.Annotate(c.Pods("data")[5], kubelet.Ready, "")
	mover := c.Pods("data")[1]
	c.Annotate(mover, kubelet.StopAfter, "1h")
	r = c.scale("mend", mend)
	r.approve(r.paused(status.ZoneSkew))
	r.paused(status.PodsTerminating)
	r.send(status.SignalAbort, "")
	r.until("Aborting", func(s status.Status) bool { return s.Phase == status.Aborting })
	c.Annotate(mover, kubelet.StopAfter, "")
	r.ends(status.Aborted)

	c.WaitPods("data", 6, kubelet.PodReady)
	assert.Equal(t, "acbbcc", c.memberZones())
	assert.Equal(t, map[string]int{"Bound Delete": 6, "Released Retain": 1}, c.volumes())
}
