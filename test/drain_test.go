package test_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

// boundTo puts pods on a node without the scheduler, and so in spite of a cordon.
func boundTo(node string) workload.Option {
	return workload.Edit(func(pod *corev1.PodTemplateSpec) { pod.Spec.NodeName = node })
}

// finish makes a workload's only pod end by itself.
func (c *cluster) finish(app string) {
	c.t.Helper()
	c.Annotate(c.Pods(app)[0], kubelet.Finish, string(corev1.PodSucceeded))
	c.WaitPods(app, 1, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded })
}

func TestNodesWaitUntouchedForAPDBConflictAnOwnerlessPodAndLocalData(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	old := c.NodeNames()
	c.DeployOn(old[0], workload.Deployment("web", 2))
	// A pod's change updates only one of its PDBs, so these come once the pods are ready.
	c.Deploy(
		workload.MaxUnavailable("web", "1"), workload.MaxUnavailable("web", "2", workload.Named("extra")),
		workload.DaemonSet("agent"), workload.Pod("debug", boundTo(old[1])), workload.Pod("finished", boundTo(old[1])),
		workload.Pod("static", boundTo(old[1]), workload.Annotate(corev1.MirrorPodAnnotationKey, "hash")),
	)
	c.finish("finished")
	c.DeployOn(old[2], workload.StatefulSet("db", 1, workload.LocalVolumes()))
	c.Drift()
	r := c.replace("budget: {maxDisrupted: 3}")

	s := r.until("three pauses", func(s status.Status) bool { return len(s.Pauses) == 3 })
	on := map[string]status.Pause{}
	for _, p := range s.Pauses {
		on[p.Node] = p
	}
	assert.Equal(t, status.PDBConflict, on[old[0]].Reason)
	assert.Equal(t, "PDBs default/extra and default/web select "+on[old[0]].Objects[0][len("pod/"):]+", and the API server evicts no pod that has more than one", on[old[0]].Message)
	assert.Equal(t, status.ApprovalRequired, on[old[1]].Reason)
	assert.Equal(t, []string{"pod/default/debug"}, on[old[1]].Objects)
	assert.Equal(t, status.ApprovalRequired, on[old[2]].Reason)
	assert.Contains(t, on[old[2]].Objects, "persistentvolumeclaim/default/data-db-0")
	r.send(status.SignalResume, "")
	c.outlast()
	c.requireCounts(0, 0)
	assert.Zero(t, c.Report().PeakDisrupted, "resume consents to nothing")

	c.Kubectl("delete", "pdb", "extra").OK()
	c.Referee.AllowEviction("default/debug", "default/db-0")
	r.approve(on[old[1]])
	r.approve(on[old[2]])
	r.ends(status.Completed)
	assert.Equal(t, 4, c.Report().Evictions, "none of a DaemonSet, mirror or finished pod")
	c.requireReplaced(old)
}

func TestAnUnreadyPodIsEvictedWhenItsPDBIsMetOrAlwaysAllowsIt(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	old := c.NodeNames()
	met, always := workload.MinAvailable("met", "1"), workload.MinAvailable("always", "1")
	always.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
	c.DeployOn(old[0], workload.Deployment("met", 1), workload.Deployment("always", 1))
	c.Deploy(workload.Deployment("peer", 1, boundTo(old[1]), workload.Label("quorum", "met")))
	c.Kubectl("label", "pods", "-l", "app=met", "quorum=met").OK()
	met.Spec.Selector.MatchLabels = map[string]string{"quorum": "met"}
	for _, app := range []string{"met", "always"} {
		c.Annotate(c.Pods(app)[0], kubelet.Ready, "false")
		c.WaitPods(app, 0, kubelet.PodReady)
	}
	c.Deploy(met, always)

	c.replace("select: All\nnodes: [%s]", old[0]).ends(status.Completed)

	assert.Equal(t, 2, c.Report().Evictions)
	c.RequireClean()
}

func TestAProtectedJobThatBindsLateIsWaitedFor(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	node := c.NodeNames()[0]
	unstick := c.stickInMidDrain(node)
	protected := workload.Annotate("karpenter.sh/do-not-disrupt", "true")
	r := c.replace("select: All\nnodes: [%s]\npauseAfter: 1s", node)
	c.WaitNode(node, cordoned)

	c.Deploy(workload.Job("late", protected, boundTo(node)), workload.Job("tolerant", protected, boundTo(node), workload.TolerateAll()))
	unstick()

	for _, job := range []string{"late", "tolerant"} {
		name := "pod/default/" + c.Pods(job)[0].Name
		r.until("a pause for "+name, func(s status.Status) bool {
			p := pauseOf(s, status.DoNotDisrupt)
			return p.ID != "" && p.Objects[0] == name
		})
		c.requireCounts(1, 0)
		c.Annotate(c.Pods(job)[0], kubelet.Finish, string(corev1.PodSucceeded))
	}
	r.ends(status.Completed)
	c.RequireClean()
}

func TestANodeIsTerminatedOnlyOnceItsVolumeIsDetached(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	node := c.NodeNames()[0]
	c.DeployOn(node, workload.StatefulSet("db", 1))
	// With no pod to come back, nothing but the attachment holds the node.
	c.Volumes.SetDetachDelay(time.Hour)
	c.Kubectl("scale", "statefulset", "db", "--replicas=0").OK()
	r := c.replace("select: All\nnodes: [%s]\npauseAfter: 1s", node)

	p := r.paused(status.VolumeStuck)
	assert.Regexp(t, "^persistentvolume/pvc-", p.Objects[0])
	c.requireCounts(1, 0)

	c.Volumes.SetDetachDelay(0)
	r.ends(status.Completed)
	c.RequireClean()
}

func TestAVolumeThatKeepsAnEvictedPodFromStartingIsNamed(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	node := c.NodeNames()[0]
	c.DeployOn(node, workload.StatefulSet("db", 1))
	c.Volumes.SetDetachDelay(time.Hour)
	r := c.replace("select: All\nnodes: [%s]\npauseAfter: 1s", node)

	r.paused(status.VolumeStuck)
	c.requireCounts(1, 0)

	c.Volumes.SetDetachDelay(0)
	r.ends(status.Completed)
	c.WaitPods("db", 1, kubelet.PodReady)
}

func TestAnUnreachableNodeWaitsUntilTheCloudSaysThatItIsOff(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	node := c.NodeNames()[0]
	c.DeployOn(node, workload.StatefulSet("db", 1))
	first := c.Pods("db")[0].UID
	c.SetUnreachable(node, true)
	r := c.replace("select: All\nnodes: [%s]\npauseAfter: 1s", node)

	assert.Equal(t, []string{"pod/default/db-0"}, r.paused(status.NodeUnreachable).Objects)
	c.outlast()
	c.requireCounts(1, 0)
	assert.Equal(t, first, c.Pods("db")[0].UID, "a second writer must not start")

	require.NoError(t, c.Cloud.SetState(c.Instance(node).ID, cloud.Stopped))
	r.ends(status.Completed)
	c.WaitPods("db", 1, func(pod *corev1.Pod) bool { return pod.UID != first && kubelet.PodReady(pod) })
	c.RequireClean()
}

func TestPodsThatTolerateEveryTaintDoNotEndWithTheirNode(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	node := c.NodeNames()[0]
	clings := []workload.Option{workload.TolerateAll(), workload.PreferNode(node)}
	c.Deploy(workload.Deployment("plain", 2, clings...), workload.Deployment("guarded", 2, clings...), workload.MaxUnavailable("guarded", "1"))

	c.replace("select: All\nnodes: [%s]", node).ends(status.Completed)
	assert.GreaterOrEqual(t, c.Report().Evictions, 4)
	c.WaitPods("plain", 2, kubelet.PodReady)
	c.RequireClean()
}

func TestPodsThatAnOperatorPutsBackOnTheNodeAreNotEvictedForEver(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	node := c.NodeNames()[0]
	owner := c.runOperator("agents.example.com", "Agent", "", `{}`, func(map[string]any) map[string]int64 { return nil }).main()
	agent := workload.Pod("agent", boundTo(node), workload.TolerateAll())
	agent.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())}
	c.Deploy(agent)
	unstick := c.stickInMidDrain(node)
	r := c.replace("select: All\nnodes: [%s]", node)
	for range 4 {
		c.WaitPods("agent", 0, func(*corev1.Pod) bool { return true })
		c.Create(agent)
	}

	p := r.pause(status.PodsReturning)
	assert.Contains(t, p.Message, "pods of Agent default/main keep coming back")
	r.approve(p)
	unstick()
	r.ends(status.Completed)
}

func TestOnlyTheDrainingNodeLeavesLoadBalancersAndItOutlivesTheDelay(t *testing.T) {
	const delay = 4 * time.Second
	c := newCluster(t, labtest.Options{Nodes: 2})
	old := c.NodeNames()
	c.setPolicy("drain: {loadBalancerDelay: " + delay.String() + "}")
	excluded := func(n *corev1.Node) bool { return n.Labels[corev1.LabelNodeExcludeBalancers] != "" }
	most := c.mostOfNodes(func(nodes []*corev1.Node) int { return count(nodes, excluded) })
	unstick := c.stickInMidDrain(old[1])
	c.Drift()
	r := c.replace("budget: {maxDisrupted: 1}")

	// The last moment at which the label was seen to be absent is before it was set.
	before := time.Now()
	c.Eventually(func(t *assert.CollectT) {
		if now := time.Now(); !assert.True(t, excluded(c.Node(old[0]))) {
			before = now
		}
	})
	c.Eventually(func(t *assert.CollectT) { assert.Equal(t, 1, c.Report().Terminations) })
	assert.GreaterOrEqual(t, time.Since(before), delay)

	c.WaitNode(old[1], excluded)
	r.send(status.SignalSkip, `{"node": %q}`, old[1])
	unstick()
	r.ends(status.Partial)
	assert.False(t, excluded(c.Node(old[1])), "a node that goes back into service goes back into load balancers")
	assert.Equal(t, 1, most())
	c.RequireClean()
}
