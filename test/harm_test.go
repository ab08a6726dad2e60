package test_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

func TestDataAndWorkAreGivenUpOnlyByConsent(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	old := c.NodeNames()
	solr := workload.StatefulSet("solr", 3, workload.Parallel(), workload.Edit(func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	}))
	solr.Spec.VolumeClaimTemplates = nil
	export := workload.Job("export")
	export.Spec.BackoffLimit = new(int32(0))
	c.DeployOn(old[0], solr)
	c.DeployOn(old[1], export)
	c.DeployOn(old[2], workload.Job("retried"))

	shrink := c.scale("shrink", "sets: [{name: solr, replicas: 2}]")
	shrink.approve(shrink.paused(status.ApprovalRequired))
	shrink.ends(status.Completed)

	c.Drift()
	r := c.replace("budget: {maxDisrupted: 3}\npauseAfter: 1s")
	s := r.until("only the two blocked nodes left", func(s status.Status) bool {
		return s.Phase == status.Paused && s.Progress.Done == 1 && pauseOf(s, status.WorkInProgress).ID != ""
	})
	assert.Equal(t, 1, c.Report().Evictions, "only the Job that has retries")
	assert.True(t, pauseOf(s, status.WorkInProgress).AutoResume)
	data := pauseOf(s, status.ApprovalRequired)
	assert.Equal(t, []string{"statefulset/default/solr"}, data.Objects)

	r.approve(data)
	c.finish("export")
	r.ends(status.Completed)
	c.requireReplaced(old)
}

func TestACustomOwnersPodWaitsForTheSiblingThatItsScaleAsksFor(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	old := c.NodeNames()
	owner := c.runOperator("clonesets.example.com", "CloneSet", "replicas", `{"replicas": 2}`, func(map[string]any) map[string]int64 { return nil }).main()
	clone := func(name string) *corev1.Pod {
		pod := workload.Pod(name, workload.Label(workload.AppLabel, "web"))
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())}
		return pod
	}
	c.DeployOn(old[0], clone("web-a"))

	r := c.replace("select: All\nnodes: [%s]\npauseAfter: 1s", old[0])
	assert.Contains(t, r.paused(status.PodsNotReady).Message, "CloneSet default/main has 1 of 2 pods ready")
	assert.Zero(t, c.Report().Evictions)

	c.Deploy(clone("web-b"))
	c.WaitPods("web", 0, func(pod *corev1.Pod) bool { return pod.Name == "web-a" })
	c.Deploy(clone("web-c"))
	r.ends(status.Completed)
}

func TestAnOwnerWhoseScaleCountsSomethingElseIsRefused(t *testing.T) {
	c := newCluster(t, labtest.Options{})
	sets := func(sizes map[string]int64) func(map[string]any) map[string]int64 {
		return func(map[string]any) map[string]int64 { return sizes }
	}
	c.runOperator("prometheuses.monitoring.coreos.com", "Prometheus", "shards", `{"shards": 1}`, sets(map[string]int64{"prometheus": 1}))
	c.runOperator("grids.example.com", "Grid", "rows", `{"rows": 2}`, sets(map[string]int64{"grid": 1}))
	c.runOperator("twins.example.com", "Twin", "replicas", `{"replicas": 1}`, sets(map[string]int64{"left": 1, "right": 1}))
	for name, cause := range map[string]string{
		"prometheus": "whose scale subresource sets spec.shards and not the set's replicas",
		"grid":       "whose scale subresource says 2 while the set has 1 replicas",
		"left":       "whose scale subresource may apply to its StatefulSet right as well",
	} {
		_, err := c.scale("bad", "sets: [{name: %s, replicas: 0}]", name).result()
		assert.ErrorContains(t, err, cause)
	}
}

func TestANodeWithLocalTrafficLeavesLoadBalancersOnlyAfterItsPods(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	node := c.NodeNames()[0]
	c.DeployOn(node, workload.Deployment("ingress", 2))
	c.Kubectl("create", "service", "nodeport", "ingress", "--tcp=80").OK()
	c.Kubectl("patch", "service", "ingress", "-p", `{"spec": {"externalTrafficPolicy": "Local"}}`).OK()
	unstick := c.stickInMidDrain(node)
	for _, pod := range c.Pods("ingress") {
		c.Annotate(pod, kubelet.StopAfter, "1h")
	}
	c.Deploy(workload.MaxUnavailable("ingress", "1"))
	excluded := func(n *corev1.Node) bool { return n.Labels[corev1.LabelNodeExcludeBalancers] != "" }
	serving := func() int {
		return len(slices.DeleteFunc(c.Pods("ingress"), func(pod corev1.Pod) bool { return pod.Spec.NodeName != node || pod.DeletionTimestamp != nil }))
	}

	r := c.replace("select: All\nnodes: [%s]", node)
	c.WaitNode(node, excluded)
	assert.Zero(t, serving())

	for _, pod := range c.Pods("ingress") {
		c.Annotate(pod, kubelet.StopAfter, "")
	}
	unstick()
	r.reach(status.Terminating)
	c.outlast()
	c.requireCounts(1, 0)
	c.setPolicy("drain: {loadBalancerDelay: 0s}")
	r.ends(status.Completed)
}

func TestAWorkerThatLacksARightPausesAndNamesIt(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	worker := c.Workers[0]
	require.NoError(t, worker.Stop())
	roles := c.Kube.RbacV1().ClusterRoles()
	role, err := roles.Get(c.Context(), "tidegate", metav1.GetOptions{})
	require.NoError(t, err)
	granted := slices.Clone(role.Rules)
	role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "jobs") })
	role, err = roles.Update(c.Context(), role, metav1.UpdateOptions{})
	require.NoError(t, err)
	c.Eventually(func(t *assert.CollectT) {
		assert.Equal(t, "no\n", c.Kubectl("auth", "can-i", "list", "jobs", "--as=system:serviceaccount:tidegate:tidegate").Stdout)
	})
	ready, ctx := make(chan error, 1), c.Context()
	go func() { ready <- worker.Start(ctx) }() // It is not ready until it has the right.

	r := c.replace("select: All\nnodes: [%s]", c.NodeNames()[0])
	assert.Contains(t, r.paused(status.Misconfigured).Message, `cannot list resource "jobs"`)
	c.requireCounts(0, 0)

	role.Rules = granted
	_, err = roles.Update(c.Context(), role, metav1.UpdateOptions{})
	require.NoError(t, err)
	r.ends(status.Completed)
	require.NoError(t, <-ready)
}
