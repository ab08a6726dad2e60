package webhook

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/decide/layout"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
	"github.com/tidegate/tidegate/internal/decide/steer"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/workload"
)

const region = "us-east-1"

var (
	spread    = workload.SpreadZones()
	zoneOrder = workload.Label(layout.OrderLabel, "true")
	allZones  = workload.Edit(func(pod *corev1.PodTemplateSpec) { pod.Spec.TopologySpreadConstraints[0].MinDomains = new(int32(3)) })
	anyNode   = workload.Edit(func(pod *corev1.PodTemplateSpec) {
		pod.Spec.TopologySpreadConstraints[0].NodeAffinityPolicy = new(corev1.NodeInclusionPolicyIgnore)
	})
)

// zones returns the last letter of each pod's zone, in the order of their names.
func (r *rig) zones(app string) (letters string) {
	for _, pod := range r.Pods(app) {
		letters += strings.TrimPrefix(snapshot.Zone(r.Node(pod.Spec.NodeName)), region)
	}
	return letters
}

// restart empties a set and then gives it a size.
func (r *rig) restart(set string, size int) {
	for _, replicas := range []int{0, size} {
		_, err := r.Kube.AppsV1().StatefulSets(metav1.NamespaceDefault).Patch(r.Context(), set, types.MergePatchType,
			fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas), metav1.PatchOptions{})
		require.NoError(r.t, err)
		if replicas == 0 {
			r.WaitPods(set, 0, func(*corev1.Pod) bool { return true })
		}
	}
}

func heldBySpread(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Reason == corev1.PodReasonUnschedulable && strings.Contains(c.Message, "topology spread")
	})
}

func TestZoneOrderBalancesEveryPrefix(t *testing.T) {
	r := newRig(t)
	stop := r.start()
	r.Deploy(
		workload.StatefulSet("plain", 9, workload.Parallel(), zoneOrder, spread),
		workload.StatefulSet("strict", 9, workload.Parallel(), zoneOrder, spread, allZones, anyNode),
	)
	assert.Equal(t, "abcabcabc", r.zones("plain"))
	assert.Equal(t, "abcabcabc", r.zones("strict"))

	r.restart("strict", 5)
	r.WaitPods("strict", 5, kubelet.PodReady)
	for _, pod := range r.Pods("strict") {
		assert.Nil(t, pod.Spec.Affinity, "a member that has its volume is left alone")
	}

	stop()
	r.Deploy(workload.StatefulSet("unaided", 9, workload.Parallel(), zoneOrder, spread, allZones))
	for _, pod := range r.Pods("unaided") {
		assert.NotContains(t, pod.Annotations, steer.Annotation)
	}
}

func TestRespreadUsesTheRemainingZonesEvenly(t *testing.T) {
	r := newRig(t)
	r.start()
	for _, node := range r.Nodes() {
		if snapshot.Zone(&node) == region+"c" {
			r.EditNode(node.Name, func(n *corev1.Node) { n.Spec.Taints = append(n.Spec.Taints, mark.FenceTaint()) })
		}
	}
	r.ledger.Store(&ledger.Ledger{Rollouts: []*ledger.Rollout{evacuation(region+"c", true)}})
	for app, options := range map[string][]workload.Option{
		"plain": {spread}, "domains": {spread, allZones}, "strict": {spread, allZones, anyNode},
	} {
		r.Deploy(workload.Deployment(app, 9, options...))
		zones := r.zones(app)
		assert.ElementsMatch(t, []int{5, 4}, []int{strings.Count(zones, "a"), strings.Count(zones, "b")}, app)
	}

	r.ledger.Store(&ledger.Ledger{Rollouts: []*ledger.Rollout{evacuation(region+"c", false)}})
	r.Create(workload.Deployment("unaided", 9, spread))
	r.WaitPods("unaided", 2, kubelet.PodReady)
	r.WaitPods("unaided", 7, heldBySpread)
}

func TestTheSchedulerStrandsWhatLayoutPredictsAndItsMovesMendThat(t *testing.T) {
	for name, c := range map[string]struct {
		policy              appsv1.PodManagementPolicyType
		pending, held, move int
	}{
		"parallel": {appsv1.ParallelPodManagement, 4, 4, 2},
		"ordered":  {appsv1.OrderedReadyPodManagement, 5, 1, 4},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.start()
			for i, letter := range "aaabbbccc" {
				r.pins.Store(i, region+string(letter))
			}
			set := workload.StatefulSet("db", 9, spread)
			set.Spec.PodManagementPolicy = c.policy
			r.Deploy(set)
			require.Equal(t, "aaabbbccc", r.zones("db"))
			r.pins.Clear()

			var skew layout.Skew
			r.Eventually(func(t *assert.CollectT) {
				r.cache.Read(func(cluster *snapshot.Cluster) { skew = layout.Of(cluster, set).Check(6) })
				assert.Equal(t, c.pending, skew.Pending)
			})
			r.restart("db", 6)
			r.WaitPods("db", 6-skew.Pending, kubelet.PodReady)
			r.WaitPods("db", c.held, heldBySpread)

			require.Len(t, skew.Moves, c.move)
			r.restart("db", 0)
			for _, move := range skew.Moves {
				pod := fmt.Sprint("db-", move.Ordinal)
				r.pins.Store(move.Ordinal, move.To)
				require.NoError(t, r.Kube.CoreV1().PersistentVolumeClaims(set.Namespace).Delete(r.Context(), "data-"+pod, metav1.DeleteOptions{}))
			}
			r.restart("db", 6)
			r.WaitPods("db", 6, kubelet.PodReady)
			r.pins.Clear()
			r.restart("db", 6)
			r.WaitPods("db", 6, kubelet.PodReady)
			assert.ElementsMatch(t, []byte("aabbcc"), []byte(r.zones("db")))
		})
	}
}
