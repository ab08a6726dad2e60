package snapshot_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tidegate/tidegate/internal/decide/snapshot"
	st "github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

func TestIndexesAgreeWithAScanAfterAnyChanges(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
		cluster := snapshot.New()
		var made []runtime.Object
		for range 150 {
			b, name := st.New(), fmt.Sprintf("%s/x%d", pick("one", "two"), random.IntN(6))
			switch random.IntN(5) {
			case 0:
				made = append(made, b.Node(pick("n1", "n2"), pick("a", "b")))
			case 1:
				selector, err := metav1.ParseToLabelSelector(pick("", "app=web", "app in (web,db),tier=1", "app notin (web)", "tier"))
				require.NoError(t, err)
				made = append(made, b.PDB(name, "", func(pdb *policyv1.PodDisruptionBudget) { pdb.Spec.Selector = selector }))
			case 2:
				if len(made) > 0 {
					cluster.Delete(made[random.IntN(len(made))])
				}
				continue
			default:
				pod := b.Pod(name, pick("", "n1", "n2"), st.Labels(pick("", "app=web", "app=db,tier=1")),
					st.Requests(pick("cpu=1", "example.com/gpu=1")), st.OwnedBy("batch/v1", "Job", "j"), st.Apart("rack", pick("app=web", "")))
				if random.IntN(4) == 0 {
					st.Succeeded(pod)
				}
				made = append(made, pod)
			}
			cluster.Put(made[len(made)-1])
		}
		checkAgainstScan(t, cluster)
		for _, obj := range made {
			cluster.Delete(obj)
		}
		require.EqualExportedValues(t, snapshot.Resources{}, cluster.Requested("n1"))
		require.Empty(t, slices.Collect(cluster.NodeLabelValues(corev1.LabelTopologyZone)))
		require.Empty(t, cluster.RepulsionsOf(st.New().Pod("one/x", "", st.Labels("app=web"))))
		require.False(t, cluster.HasPriorityBelow(1))
	}
}

func checkAgainstScan(t *testing.T, cluster *snapshot.Cluster) {
	pods := slices.Concat(cluster.PodsIn("one"), cluster.PodsIn("two"))
	where := func(keep func(*corev1.Pod) bool) (kept []*corev1.Pod) {
		for _, pod := range pods {
			if keep(pod) {
				kept = append(kept, pod)
			}
		}
		return kept
	}
	require.Equal(t, where(func(p *corev1.Pod) bool { return p.Spec.NodeName == "n1" }), cluster.PodsOn("n1"))
	require.Equal(t, cluster.PodsIn("one"), cluster.PodsOf("Job/one/j"))
	require.ElementsMatch(t, where(func(p *corev1.Pod) bool { return p.Spec.NodeName == "" && !snapshot.Finished(p) }), cluster.Unscheduled())
	var want snapshot.Resources
	for _, pod := range where(func(p *corev1.Pod) bool { return p.Spec.NodeName == "n1" && !snapshot.Finished(p) }) {
		want = want.Plus(snapshot.Requests(pod), 1)
	}
	require.Equal(t, fmt.Sprint(want), fmt.Sprint(cluster.Requested("n1")))
	for i := range 6 {
		pdb := cluster.PDB("one", fmt.Sprint("x", i))
		if pdb == nil {
			continue
		}
		selected := where(func(p *corev1.Pod) bool {
			return p.Namespace == "one" && snapshot.Selector(pdb.Spec.Selector).Matches(labels.Set(p.Labels))
		})
		require.Equal(t, selected, cluster.PodsUnder(pdb))
		require.Equal(t, selected, where(func(p *corev1.Pod) bool { return slices.Contains(cluster.PDBsFor(p), pdb) }))
	}
}

func TestReplicasThatShareContainersCountWhatEachHolds(t *testing.T) {
	model := st.New().Pod("model", "n1", st.Requests("cpu=1"))
	cluster, total := snapshot.New(), int64(0)
	for i, step := range []struct {
		change   func(*corev1.Pod)
		milliCPU int64
	}{
		{func(*corev1.Pod) {}, 1000},
		{func(p *corev1.Pod) { p.Spec.Overhead = st.Quantities("cpu=250m") }, 1250},
		{func(p *corev1.Pod) { p.Spec.Resources = &corev1.ResourceRequirements{Requests: st.Quantities("cpu=3")} }, 3000},
		{func(p *corev1.Pod) {
			p.Status.ContainerStatuses = []corev1.ContainerStatus{{
				Name: p.Spec.Containers[0].Name, Resources: &corev1.ResourceRequirements{Requests: st.Quantities("cpu=2")},
			}}
		}, 2000},
		{func(*corev1.Pod) {}, 1000},
		{func(p *corev1.Pod) {
			p.Spec.InitContainers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: st.Quantities("cpu=4")}}}
		}, 4000},
		{func(p *corev1.Pod) { p.Spec.Containers = nil }, 0},
	} {
		pod := *model
		pod.Name = fmt.Sprint("replica-", i)
		step.change(&pod)
		cluster.Put(&pod)
		total += step.milliCPU
		require.Equal(t, snapshot.Resources{MilliCPU: total, Pods: int64(i + 1)}, cluster.Requested("n1"), pod.Name)
	}
}

func TestASelectorForAllNamespacesIsFoundBesideThoseForOne(t *testing.T) {
	index, web := snapshot.NewSelectorIndex[string](), labels.Set{"app": "web"}
	for _, namespace := range []string{"", "one", "two"} {
		index.Add(namespace+"/web", namespace, web.AsSelector())
		index.Add(namespace+"/any", namespace, labels.Everything())
	}
	assert.ElementsMatch(t, []string{"/web", "/any", "one/web", "one/any"}, index.Matching("one", web))
	assert.ElementsMatch(t, []string{"/web", "/any"}, index.Matching("", web))
	for _, item := range []string{"/web", "one/any", "never added"} {
		index.Remove(item)
	}
	assert.ElementsMatch(t, []string{"/any", "one/web"}, index.Matching("one", web))
}

func TestAnEmptySelectorProtectsEveryPodAndANilOneNone(t *testing.T) {
	b := st.New()
	pod := b.Pod("p", "n1")
	all := b.PDB("all", "")
	none := b.PDB("none", "", func(pdb *policyv1.PodDisruptionBudget) { pdb.Spec.Selector = nil })
	b.PDB("other/all", "")
	assert.Equal(t, []*policyv1.PodDisruptionBudget{all}, b.Cluster.PDBsFor(pod))
	assert.Empty(t, b.Cluster.PodsUnder(none))
}

func TestReplicasAreThoseOfTheVeryOwner(t *testing.T) {
	b := st.New()
	owner := metav1.GetControllerOf(b.StatefulSet("db", []string{"n1", "n2"})[0])
	desired, found := b.Cluster.Replicas(owner.UID)
	assert.True(t, found)
	assert.Equal(t, 2, desired)

	namesake := b.Cluster.StatefulSet("default", "db").DeepCopy()
	namesake.UID = "another"
	b.Cluster.Put(namesake)
	_, found = b.Cluster.Replicas(owner.UID)
	assert.False(t, found)
	assert.True(t, snapshot.HoldsKind(owner))
	assert.False(t, snapshot.HoldsKind(&metav1.OwnerReference{APIVersion: "apps.kruise.io/v1", Kind: "StatefulSet"}))
}

func TestAnInstanceThatRegisteredTwiceHasItsNewestNode(t *testing.T) {
	b := st.New()
	first := b.Node("first", "a")
	second := b.Node("second", "a", func(n *corev1.Node) {
		n.Spec.ProviderID, n.CreationTimestamp = first.Spec.ProviderID, metav1.NewTime(st.Epoch.Add(time.Hour))
	})
	assert.Same(t, second, b.Cluster.NodeByProviderID(first.Spec.ProviderID))
	b.Cluster.Delete(second)
	assert.Same(t, first, b.Cluster.NodeByProviderID(first.Spec.ProviderID))
	assert.Nil(t, b.Cluster.NodeByProviderID(""))
}

func TestVolumesAndAttachmentsAreFoundFromThePodAndTheNode(t *testing.T) {
	b := st.New()
	b.Node("n1", "a")
	pod := b.Pod("db", "n1", st.Mounts("missing"), b.Volumes(corev1.LabelTopologyZone))
	assert.Equal(t, []snapshot.PodVolume{
		{ClaimName: "data-db", Claim: b.Cluster.Claim("default", "data-db"), Volume: b.Cluster.Volume("pv-data-db")},
		{ClaimName: "missing"},
	}, b.Cluster.Volumes(pod))
	require.Len(t, b.Cluster.AttachmentsOn("n1"), 1)
	b.Cluster.Delete(b.Cluster.AttachmentsOn("n1")[0])
	assert.Empty(t, b.Cluster.AttachmentsOn("n1"))
}
