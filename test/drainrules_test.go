package test_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

func onlyOn(node string) workload.Option {
	return workload.Edit(func(pod *corev1.PodTemplateSpec) {
		pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node}
	})
}

func TestDrainRulesRollANodeThatWouldNeedAPerson(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	node := c.NodeNames()[0]
	c.setPolicy(`drain:
  rules:
    - {selector: app=debug, action: Evict}
    - {selector: app=helper, action: Stay}
    - {selector: app=guarded, action: Stay}
    - {selector: app=client, order: 100}`)
	c.DeployOn(node, workload.Pod("debug"), workload.StatefulSet("client", 1), workload.StatefulSet("db", 1))
	c.Deploy(workload.Deployment("helper", 1, onlyOn(node)), workload.Deployment("guarded", 1, onlyOn(node)), workload.MaxUnavailable("guarded", "1"))

	c.replace("select: All\nnodes: [%s]", node).ends(status.Completed)

	assert.Equal(t, 4, c.Report().Evictions, "all but the helper that has no PDB")
	c.RequireClean()
}

func TestLonghornZalandoAndRookRollWithNoSettings(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	node := c.NodeNames()[0]
	owner := c.runOperator("instancemanagers.example.com", "InstanceManager", "replicas", `{"replicas": 1}`, func(map[string]any) map[string]int64 { return nil }).main()
	manager := workload.Pod("manager", workload.Label("longhorn.io/component", "instance-manager"), boundTo(node))
	manager.Spec.RestartPolicy = corev1.RestartPolicyNever
	manager.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())}
	c.Deploy(manager, workload.MinAvailable("manager", "1"), workload.Deployment("rook-ceph-crashcollector", 1, onlyOn(node)))

	c.DeployOn(node, workload.StatefulSet("pg", 1, workload.Parallel(), workload.SpreadNodes(), workload.Label("application", "spilo")))
	c.Kubectl("scale", "statefulset", "pg", "--replicas=2").OK()
	c.WaitPods("pg", 2, kubelet.PodReady)
	c.Kubectl("label", "pod", "pg-0", "spilo-role=master").OK()
	primary := workload.MinAvailable("pg", "1")
	primary.Spec.Selector.MatchLabels["spilo-role"] = "master"
	c.Deploy(primary)
	r := c.replace("select: All\nnodes: [%s]", node)

	// The test is the operators, which act once the node is cordoned.
	c.WaitNode(node, cordoned)
	c.Kubectl("label", "pod", "pg-0", "spilo-role-").OK()
	c.Kubectl("label", "pod", "pg-1", "spilo-role=master").OK()
	c.WaitPods("pg", 0, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node })
	c.Kubectl("delete", "pdb", "manager").OK()

	r.ends(status.Completed)
	assert.Equal(t, 2, c.Report().Evictions)
	c.RequireClean()
}
