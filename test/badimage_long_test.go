//go:build long

package test_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/karpenter"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

func TestKarpenterStopsABadImageAndRemembersItsHash(t *testing.T) {
	c := newNodePoolCluster(t, karpenter.Pool{Nodes: 2})
	old := c.NodeNames()
	stopsABadImage(c, c.rollNodePool)
	c.WaitNodes(1) // A NodePool's empty node needs no replacement.
	assert.NotContains(t, old, c.NodeNames()[0])
	c.RequireClean()
}

func TestASoakSurvivesContinueAsNewAndApproveExcusesAWorkload(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	old := c.NodeNames()
	c.DeployOn(old[0], workload.Deployment("web", 1))
	c.Drift()
	r := c.replace("canary: {soak: 1h}")
	soak := r.soaks().Message

	// One signal at a time: a run ends only once it has none left to handle, and nothing watches the soak meanwhile.
	for sent, first := 1, c.runOf(r.id); c.runOf(r.id) == first; sent++ {
		require.NoError(t, c.Temporal.SignalWorkflow(c.Context(), r.id, "", "resume", rawJSON(fmt.Sprintf(`{"requestId": "%d"}`, sent))))
		r.until("the signal's record", func(s status.Status) bool {
			return slices.ContainsFunc(s.Signals, func(record status.SignalRecord) bool { return record.Input.RequestID == fmt.Sprint(sent) })
		})
	}
	assert.Equal(t, soak, r.soaks().Message)
	assert.Equal(t, old[0], r.reach(status.Kept).Name)

	c.breakPods(c.Pods("web")[0])
	p := r.paused(status.NewNodesUnhealthy)
	c.Tidegate("approve", r.id, p.ID).OK()
	assert.Empty(t, r.soaks().Pauses)
	c.requireCounts(1, 0)
}

func TestAWorkloadsOwnBadDeployDuringASoakRaisesNoAlarm(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	old := c.NodeNames()
	c.Deploy(workload.Deployment("web", 2, workload.SpreadNodes()))
	c.Drift()
	r := c.replace("pauseAfter: 5s\ncanary: {soak: 30s, approval: true}")
	r.soaks()

	c.Kubectl("patch", "deployment", "web", "-p", `{"spec": {"template": {"metadata": {"annotations": {"`+kubelet.Ready+`": "false"}}}}}`).OK()

	s := r.until("a pause", func(s status.Status) bool { return len(s.Pauses) > 0 })
	assert.Equal(t, status.ApprovalRequired, s.Pauses[0].Reason)
	for _, pod := range c.Pods("web") {
		if !kubelet.PodReady(&pod) {
			assert.NotContains(t, old, pod.Spec.NodeName, "the deploy fails on the new node alone")
			assert.Greater(t, time.Since(pod.CreationTimestamp.Time), 20*time.Second)
		}
	}
}

func TestAKeptNodeGoesBackIntoServiceWhenItsReplacementIsLost(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 1})
	old := c.NodeNames()
	c.Deploy(workload.Deployment("web", 1))
	c.Drift()
	r := c.replace("maxFailures: 1\ncanary: {soak: 1h}")
	r.soaks()

	replacement := c.NodeNames()[1]
	c.Referee.AllowTermination(replacement)
	require.NoError(t, c.Cloud.Terminate(c.Instance(replacement).ID, true))

	r.paused(status.TooManyFailures)
	r.send(status.SignalAbort, "")
	r.ends(status.Aborted)
	c.requireBackOn(old, "web", 1)
}

func TestAfterARevertANewRolloutGetsPastAPDBWhosePodsAreAllBroken(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	c.Deploy(workload.Deployment("dns", 3, workload.SpreadNodes()), workload.MaxUnavailable("dns", "1"))
	c.Drift()
	r := c.replace("budget: {maxDisrupted: 1, maxSurge: 1}\nstrategy: TerminateOnly\ncanary: {nodes: 100%%, soak: 1h}")
	r.soaks()
	bad := c.NodeNames()
	c.breakPods(c.Pods("dns")...)
	r.paused(status.NewNodesUnhealthy)
	r.send(status.SignalAbort, "")
	warnings := r.ends(status.Aborted).Warnings
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "could not bring back 3 old nodes")

	c.Drift()
	c.limit(1, 1)
	c.replace("budget: {maxDisrupted: 1}").ends(status.Completed)

	c.WaitPods("dns", 3, kubelet.PodReady)
	c.requireReplaced(bad)
}

func TestARolloutGoesOnByItselfAfterAnOutageOfAZoneThatItHasFinished(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 6})
	old := c.NodeNames()
	c.Deploy(workload.Deployment("web", 6, workload.SpreadNodes()))
	unstick := c.stickInMidDrain(old[0])
	c.Drift()
	r := c.replace("budget: {maxDisrupted: 6}")
	r.until("all nodes but one", func(s status.Status) bool { return s.Progress.Done == 5 })

	c.Cloud.SetOutage(lab.ZoneC, true)

	p := r.pause(status.NewNodesUnhealthy)
	assert.True(t, p.AutoResume)
	assert.Contains(t, p.Message, "is down, as is the rest of zone "+lab.ZoneC)
	c.Cloud.SetOutage(lab.ZoneC, false)
	unstick()
	r.ends(status.Completed)
	c.requireReplaced(old)
}
