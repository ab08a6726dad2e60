package test_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/cluster/drain"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

// holdNewNodesBack adds a DaemonSet named agent that is ready on the present nodes, and on no later one.
func (c *cluster) holdNewNodesBack() {
	c.t.Helper()
	c.Deploy(workload.DaemonSet("agent"))
	c.Kubectl("patch", "daemonset", "agent", "-p", `{"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": null},
		"template": {"metadata": {"annotations": {"`+kubelet.Ready+`": "false"}}}}}`).OK()
}

func anyPod(*corev1.Pod) bool { return true }

func TestABrokenDaemonSetASpreadOverHostsAndPodsThatMoveTogetherNeedNoPerson(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	old := c.NodeNames()
	c.Create(workload.DaemonSet("scanner", workload.Annotate(kubelet.Ready, "false")))
	c.WaitPods("scanner", 2, anyPod)
	c.Deploy(workload.Deployment("dns", 4, workload.SpreadZones(), workload.Edit(func(pod *corev1.PodTemplateSpec) {
		pod.Spec.TopologySpreadConstraints[0].TopologyKey = corev1.LabelHostname
	})), workload.MaxUnavailable("dns", "1"))
	_, err := c.Kube.CoreV1().PersistentVolumeClaims("default").Create(c.Context(), &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "files"},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
		},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	c.DeployOn(old[0], workload.Deployment("wiki", 2, workload.Edit(func(pod *corev1.PodTemplateSpec) {
		claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "files"}
		pod.Spec.Volumes = []corev1.Volume{{Name: "files", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "files", MountPath: "/files"}}
	})))
	c.Deploy(workload.Deployment("pair", 2, workload.Edit(func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels}},
		}}}
	})))
	c.limit(1, 1)
	c.Drift()

	c.replace("").ends(status.Completed)

	c.requireCounts(2, 2)
	for app, replicas := range map[string]int{"dns": 4, "wiki": 2, "pair": 2} {
		c.WaitPods(app, replicas, kubelet.PodReady)
	}
	c.requireReplaced(old)
}

func TestAPoolWithABacklogRollsAndKeepsItsDaemonSetPods(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	old := c.NodeNames()
	c.Deploy(workload.DaemonSet("logs", workload.CPU("1")))
	c.Create(workload.Deployment("queue", 11, workload.CPU("1")))
	c.WaitPods("queue", 6, kubelet.PodReady)
	c.WaitPods("queue", 11, func(pod *corev1.Pod) bool { return len(pod.Status.Conditions) > 0 })
	c.limit(1, 1)
	c.Drift()

	c.replace("").ends(status.Completed)

	c.requireCounts(2, 2)
	c.WaitPods("logs", 2, kubelet.PodReady)
	c.WaitPods("queue", 6, kubelet.PodReady)
	c.requireReplaced(old)
}

func TestAPDBThatCannotSyncOrWhosePodsAllFailCostsNoLaunch(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	old := c.NodeNames()
	c.DeployOn(old[0], workload.Deployment("broken", 2))
	c.Deploy(workload.MaxUnavailable("broken", "1"))
	for _, pod := range c.Pods("broken") {
		c.Annotate(pod, kubelet.Ready, "false")
	}
	c.WaitPods("broken", 0, kubelet.PodReady)
	c.DeployOn(old[1], workload.Job("export"))
	c.Create(workload.MaxUnavailable("export", "1"))
	c.Eventually(func(t *assert.CollectT) {
		assert.Contains(t, c.Kubectl("get", "pdb", "export", "-o", "yaml").Stdout, "SyncFailed")
	})
	c.Referee.Immovable(old[0], old[1])
	c.Drift()

	r := c.replace("pauseAfter: 1s")
	s := r.until("both nodes blocked", func(s status.Status) bool { return len(s.Pauses) == 2 && s.Progress.Done == 1 })

	c.requireCounts(1, 1)
	byNode := map[string]status.Pause{}
	for _, p := range s.Pauses {
		byNode[p.Node] = p
	}
	assert.Contains(t, byNode[old[1]].Message, "cannot count its pods")
	require.NotEmpty(t, byNode[old[0]].Remedies)
	assert.Contains(t, byNode[old[0]].Remedies[0].Text, "unhealthyPodEvictionPolicy")

	c.Referee.Immovable()
	c.Kubectl("patch", "pdb", "broken", "--type=merge", "-p", `{"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}}`).OK()
	c.Kubectl("delete", "pdb", "export").OK()
	r.ends(status.Completed)
	c.requireReplaced(old)
}

func TestADeniedEvictionDoesNotStopTheNodeOfASibling(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 2})
	old := c.NodeNames()
	c.Deploy(workload.Deployment("web", 2, workload.SpreadZones()))
	pods := c.Pods("web")
	busy, sibling := &pods[0], &pods[1]
	c.denyEvictions("busy", busy)
	c.Kubectl("patch", "validatingwebhookconfiguration", "drain-cleaner", "--type=json", "-p",
		`[{"op": "add", "path": "/webhooks/0/matchConditions", "value": [{"name": "busy", "expression": "request.name == '`+busy.Name+`'"}]}]`).OK()
	c.Eventually(func(t *assert.CollectT) { assert.NoError(t, drain.Evict(c.Context(), c.Kube, sibling, true)) })
	c.Drift()

	r := c.replace("budget: {maxDisrupted: 2, maxSurge: 2}\npauseAfter: 1s\nnodes: [%s]", busy.Spec.NodeName)
	r.paused(status.EvictionDenied)
	c.start("other", "ReplaceNodes", "pools: [asg/web]\nbudget: {maxDisrupted: 2, maxSurge: 2}\nnodes: ["+sibling.Spec.NodeName+"]").ends(status.Completed)

	c.Kubectl("delete", "validatingwebhookconfiguration", "drain-cleaner").OK()
	r.ends(status.Completed)
	c.requireReplaced(old)
}
