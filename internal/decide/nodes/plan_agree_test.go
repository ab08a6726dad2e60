package nodes

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

func plannedReasons(p *Plan) []status.Reason {
	var reasons []status.Reason
	for _, b := range p.Blockers {
		reasons = append(reasons, b.Reason)
	}
	return reasons
}

// admitAll runs a rollout's admissions to the end, finishing the oldest hold after each. It returns the nodes in the
// order of their holds, and the most holds at once.
func (s *scene) admitAll(spec string) (order []string, peak int) {
	r := s.open("r", spec)
	for s.facts().Admit(r); len(r.Holds) > 0; s.facts().Admit(r) {
		peak = max(peak, len(r.Holds))
		done := r.Holds[0]
		order = append(order, done.Node)
		s.leave(done.Node)
		r.Release(done, s.now)
	}
	return order, peak
}

func TestAPlanHasTheOrderAndThePeakOfTheAdmissions(t *testing.T) {
	for more, peak := range map[string]int{
		"budget: {maxDisrupted: 1}":                                  1,
		"budget: {maxDisrupted: 2}":                                  2,
		"budget: {maxDisrupted: 2, maxSurge: 4}":                     4,
		"budget: {maxDisrupted: 9, maxZones: 1}":                     4,
		"budget: {maxDisrupted: 2, maxZones: 1}":                     2,
		"budget: {maxDisrupted: 9, maxZones: 2}":                     7,
		"budget: {maxDisrupted: 9}\ncanary: {nodes: 4}":              6,
		"budget: {maxDisrupted: 9, maxZones: 1}\ncanary: {nodes: 2}": 3,
	} {
		t.Run(more, func(t *testing.T) {
			s := newScene(t, 9)
			s.join("n00", "a", "an old image")
			p := s.build(replaceSpec(more))

			order, admitted := s.admitAll(replaceSpec(more))

			assert.Equal(t, order, plannedNodes(p))
			assert.Equal(t, []int{peak, peak}, []int{admitted, p.PeakSurge})
			assert.LessOrEqual(t, p.MaxDisrupted, peak)
		})
	}
}

func TestAPlanListsACanarysApprovalUnlessNoNodeFollowsOrIsKept(t *testing.T) {
	s := newScene(t, 3)

	p := s.build(replaceSpec("canary: {nodes: 1, approval: true}"))

	require.Equal(t, []status.Reason{status.ApprovalRequired}, plannedReasons(p))
	assert.Equal(t, "once the canary of 1 node is done, the other 2 wait for approval", p.Blockers[0].Message)
	assert.Equal(t, []bool{true, false, false}, []bool{p.Nodes[0].Canary, p.Nodes[1].Canary, p.Nodes[2].Canary})
	assert.Empty(t, s.build(replaceSpec("canary: {nodes: 1, soak: 1m}")).Blockers)
	assert.Len(t, s.build(replaceSpec("canary: {nodes: 3, approval: true}")).Blockers, 1)
	assert.Empty(t, s.build(replaceSpec("strategy: TerminateOnly\ncanary: {nodes: 3, approval: true}")).Blockers)
}

func TestAPlanListsTheWaitForAnUnreachableNodeAndNoneForItsPodsSiblings(t *testing.T) {
	s := newScene(t, 3)
	guarded, bare := s.Deployment("guarded", []string{"n0", "n1"}), s.Deployment("bare", []string{"n0", "n1"})
	snaptest.Edit(s.Builder, guarded[1], snaptest.Unready)
	snaptest.Edit(s.Builder, bare[1], snaptest.Unready)
	s.PDB("guarded", "app=guarded", snaptest.MinAvailable("1"))
	s.edit("n1", snaptest.Unreachable)

	for _, spec := range []string{replaceSpec(""), replaceSpec("strategy: TerminateOnly"), shrinkSpec(2)} {
		p := s.build(spec)
		require.Equal(t, []status.Reason{status.NodeUnreachable}, plannedReasons(p), spec)
		assert.Equal(t, "n1", p.Blockers[0].Node)
	}
	assert.Empty(t, s.build("kind: EvacuateZone\nzone: b").Blockers, "an evacuation does not wait for the pods to stop")

	s.pool.Machines[1].Phase = pool.Off
	assert.Empty(t, s.build(replaceSpec("")).Blockers)
}

func TestAPlanWarnsOfTheStagedVersionsThatItWouldApply(t *testing.T) {
	s := newScene(t, 3)
	for name, strategy := range map[string]appsv1.StatefulSetUpdateStrategyType{"vault": "OnDelete", "rolling": "RollingUpdate"} {
		pods := s.StatefulSet(name, []string{"n0", "n1"}, snaptest.Labels("controller-revision-hash=old"))
		snaptest.Edit(s.Builder, pods[1], snaptest.Labels("controller-revision-hash=new"))
		snaptest.Edit(s.Builder, s.Cluster.StatefulSet("default", name), func(set *appsv1.StatefulSet) {
			set.Spec.UpdateStrategy.Type, set.Status.UpdateRevision = strategy, "new"
		})
	}
	s.Cluster.Put(&appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "cni", UID: "DaemonSet/default/cni"},
		Spec: appsv1.DaemonSetSpec{
			UpdateStrategy: appsv1.DaemonSetUpdateStrategy{Type: "OnDelete"},
			Template:       corev1.PodTemplateSpec{Spec: corev1.PodSpec{NodeName: "n2"}},
		},
		Status: appsv1.DaemonSetStatus{CurrentNumberScheduled: 1},
	})
	s.Pod("cni-n2", "n2", snaptest.OwnedBy("apps/v1", "DaemonSet", "cni"))

	assert.Equal(t, []Remark{
		{"statefulset/default/vault", "its update strategy is OnDelete and a new version is staged, so each pod that moves is upgraded to revision new"},
		{"daemonset/default/cni", "its update strategy is OnDelete and a new version is staged, which each new node runs"},
	}, s.build(replaceSpec("")).Warnings)
	assert.Empty(t, s.build(replaceSpec("nodes: [n1]")).Warnings, "the member on n1 has the new version already")
}

func TestAPlanNamesADeploymentAndNotItsReplicaSet(t *testing.T) {
	s := newScene(t, 3)
	s.Deployment("solo-5d4f", []string{"n0"})
	s.Over("solo", appsv1.DeploymentSpec{Strategy: appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}}, "solo-5d4f")
	pinned := s.Deployment("pinned-7c9b", []string{"n1"})
	s.Over("pinned", appsv1.DeploymentSpec{}, "pinned-7c9b")
	snaptest.Edit(s.Builder, s.Cluster.ReplicaSetOf(pinned[0]), func(set *appsv1.ReplicaSet) {
		set.Spec.Template.Spec = corev1.PodSpec{NodeName: "n1"}
	})

	p := s.build(replaceSpec(""))

	assert.True(t, slices.ContainsFunc(p.Downtime, func(r Remark) bool { return r.Object == "deployment/default/solo" }), p.Downtime)
	require.Len(t, p.Blockers, 1)
	assert.Contains(t, p.Blockers[0].Objects, "deployment/default/pinned")
}
