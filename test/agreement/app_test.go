//go:build long

package agreement_test

import (
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/workload"
)

// app is one workload of a cluster, with what its owner can do.
type app struct {
	*cluster
	name string
}

func (a app) deployment(replicas int32, options ...workload.Option) {
	a.Deploy(workload.Deployment(a.name, replicas, options...))
}

func (a app) loneWithStrategy(strategy appsv1.DeploymentStrategy) {
	deployment := workload.Deployment(a.name, 1)
	deployment.Spec.Strategy = strategy
	a.Deploy(deployment)
}

// start creates a workload whose pods never get ready, and waits until they run.
func (a app) start(object metav1.Object, pods int32) {
	a.Create(object)
	a.WaitPods(a.name, int(pods), func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
}

func (a app) minAvailable(count string)   { a.guard(workload.MinAvailable(a.name, count)) }
func (a app) maxUnavailable(count string) { a.guard(workload.MaxUnavailable(a.name, count)) }

func (a app) guard(pdb *policyv1.PodDisruptionBudget) {
	a.Create(pdb)
	a.pdbs = append(a.pdbs, pdb)
}

func (a app) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{workload.AppLabel: a.name}}
}

func (a app) onePerNode() workload.Option {
	return workload.Edit(func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: a.selector()}},
		}}
	})
}

func (a app) spreadOverHosts() workload.Option {
	return workload.Edit(func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Containers[0].Resources.Requests = nil
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: a.selector(),
		}}
	})
}

// mountNewClaim creates a ReadWriteOnce claim, and returns the option that mounts it.
func (a app) mountNewClaim() workload.Option {
	claim := workload.StatefulSet(a.name, 1).Spec.VolumeClaimTemplates[0]
	claim.Name = a.name
	_, err := a.Kube.CoreV1().PersistentVolumeClaims(metav1.NamespaceDefault).Create(a.Context(), &claim, metav1.CreateOptions{})
	require.NoError(a.t, err)
	return workload.Edit(func(pod *corev1.PodTemplateSpec) {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: a.name}}
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	})
}

func (a app) needLabelSetByHand() {
	a.Kubectl("label", "node", a.NodeNames()[1], "disk=ssd").OK()
	a.deployment(1, workload.Edit(func(pod *corev1.PodTemplateSpec) { pod.Spec.NodeSelector = map[string]string{"disk": "ssd"} }))
}

func (a app) stageOnDeleteUpgrade() {
	set := workload.StatefulSet(a.name, 2, workload.Parallel())
	set.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
	a.Deploy(set)
	a.Kubectl("set", "image", "statefulset/"+a.name, "main=next").OK()
	a.WaitReady(set)
}

// quorum has members that take time to stop, as a database's do. One that stopped at once could be back before the
// PDB's controller had seen it go, and would then count as evicted for two minutes. No plan can foresee that race.
func (a app) quorum() {
	a.Deploy(workload.StatefulSet(a.name, 3, workload.SpreadZones(), workload.Annotate(kubelet.StopAfter, "5s")))
	a.maxUnavailable("1")
}

func (a app) jobWithoutRetry(options ...workload.Option) {
	job := workload.Job(a.name, options...)
	job.Spec.BackoffLimit = new(int32(0))
	a.Deploy(job)
}

// jobUnderPDBThatCannotSync uses maxUnavailable, which needs a size that a Job does not have.
func (a app) jobUnderPDBThatCannotSync() {
	a.Deploy(workload.Job(a.name))
	a.Create(workload.MaxUnavailable(a.name, "1"))
	a.Eventually(func(t *assert.CollectT) {
		pdb, err := a.Kube.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault).Get(a.t.Context(), a.name, metav1.GetOptions{})
		require.NoError(t, err)
		assert.True(t, slices.ContainsFunc(pdb.Status.Conditions, func(c metav1.Condition) bool { return c.Reason == policyv1.SyncFailedReason }))
	})
}

func (a app) placeholders() {
	class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: a.name}, Value: -10}
	_, err := a.Kube.SchedulingV1().PriorityClasses().Create(a.Context(), class, metav1.CreateOptions{})
	require.NoError(a.t, err)
	a.deployment(a.size, workload.CPU("2500m"), priority(a.name))
}

// backlog puts two pods on each node, and leaves enough Pending to do the same to two more nodes.
func (a app) backlog() {
	a.Create(workload.Deployment(a.name, 2*a.size+4, workload.CPU("1400m")))
	a.WaitPods(a.name, int(2*a.size+4), func(pod *corev1.Pod) bool {
		return kubelet.PodReady(pod) || slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Reason == corev1.PodReasonUnschedulable
		})
	})
}

func (a app) deletePDB() {
	require.NoError(a.t, a.Kube.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault).Delete(a.Context(), a.name, metav1.DeleteOptions{}))
}

// finish lets a Job end. On an unreachable node it cannot, so there its owner deletes it.
func (a app) finish() {
	if slices.ContainsFunc(a.Pods(a.name), func(pod corev1.Pod) bool { return pod.Spec.NodeName == a.unreachable }) {
		a.remove()
	} else {
		a.annotatePods(kubelet.Finish, string(corev1.PodSucceeded))
	}
}

func (a app) unprotect() { a.annotatePods(doNotDisrupt, "") }

func (a app) annotatePods(key, value string) {
	for _, pod := range a.Pods(a.name) {
		a.Annotate(pod, key, value)
	}
}

func (a app) remove() {
	a.Kubectl("delete", "deployment,statefulset,daemonset,job,pod,pdb", a.name, "--ignore-not-found", "--wait=false").OK()
}
