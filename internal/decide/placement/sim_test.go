package placement_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tidegate/tidegate/internal/decide/placement"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
	st "github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

func named(names ...string) func(*corev1.Node) bool {
	return func(node *corev1.Node) bool { return slices.Contains(names, node.Name) }
}

func TestAPreferenceChoosesAmongTheNodesThatFit(t *testing.T) {
	b := threeZones(st.Cordoned)
	pod := b.Pod("p", "c1")
	for name, c := range map[string]struct {
		prefer placement.Preference
		want   string
	}{
		"first":              {placement.Preference{First: []string{"gone", "c1", "b1"}}, "b1"},
		"avoid":              {placement.Preference{Avoid: named("a1")}, "b1"},
		"last resort":        {placement.Preference{Avoid: named("a1", "b1")}, "a1"},
		"only":               {placement.Preference{First: []string{"a1"}, Only: named("b1")}, "b1"},
		"only a closed node": {placement.Preference{Only: named("c1")}, ""},
	} {
		sim := placement.New(b.Cluster)
		assert.Equal(t, c.want, sim.Move(pod, c.prefer).Node, name)
		assert.Equal(t, c.want, sim.NodeOf(pod), name)
	}
	assert.Equal(t, placement.CauseNoNodes, placement.New(b.Cluster).Place(pod, placement.Preference{Only: named()}).Cause)
}

func TestEveryNodeOfALargeClusterIsTried(t *testing.T) {
	b := st.New()
	for i := range 240 {
		b.Node(fmt.Sprint("n", i), "a")
	}
	sim := placement.New(b.Cluster)
	for i := range 240 {
		pod := st.New().Pod(fmt.Sprint("p", i), "", st.Labels("app=web"), st.Spread(host))
		require.Equal(t, placement.Fits, sim.Place(pod, placement.Preference{}).Outcome)
	}
	for _, node := range b.Cluster.Nodes() {
		assert.Len(t, sim.PodsOn(node.Name), 1)
	}
}

func TestAnAddedNodeIsFreshAndRunsTheDaemons(t *testing.T) {
	b := threeZones(st.NodeLabels("topology.k8s.aws/zone-id=az3"))
	old := b.Node("old", "a", st.Cordoned, st.Unreachable,
		st.Tainted("tidegate.dev/replacing", corev1.TaintEffectNoSchedule), st.Tainted("gpu", corev1.TaintEffectNoSchedule),
		st.NodeLabels("pool=gpu,tidegate.dev/hold=x,topology.ebs.csi.aws.com/zone=a,topology.k8s.aws/zone-id=az1"))
	b.DaemonSet("logs", []string{"old"}, st.Requests("cpu=1"))
	b.Deployment("web", []string{"old"}, st.Requests("cpu=1"))
	wants := func(cpu string) *corev1.Pod {
		return b.Pod("wants-"+cpu, "", st.Requests("cpu="+cpu), st.Tolerates("gpu"), st.NodeSelector("pool=gpu"))
	}
	three, four := wants("3"), wants("4")
	sim := placement.New(b.Cluster)
	sim.RemoveNode("old")

	fresh := sim.AddLike(old, "new", "c")

	assert.Equal(t, st.Pairs("pool=gpu,topology.ebs.csi.aws.com/zone=c,topology.k8s.aws/zone-id=az3,"+zone+"=c,"+host+"=new"), fresh.Labels)
	assert.Equal(t, corev1.NodeSpec{Taints: []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}}, fresh.Spec)
	assert.True(t, snapshot.NodeReady(fresh))
	assert.Equal(t, fits("new"), sim.Fits(three))
	assert.Equal(t, placement.Nowhere, sim.Fits(four).Outcome)
	assert.Nil(t, b.Cluster.Node("new"))
}

func TestASkewedSetCannotAllRestart(t *testing.T) {
	b := threeZones()
	pods := b.StatefulSet("db", []string{"a1", "a1", "a1", "b1", "b1", "b1"}, st.Spread(zone), b.Volumes(zone))
	sim := placement.New(b.Cluster)
	assert.True(t, sim.Fits(pods[0]).SpreadOnly)
	for _, pod := range pods {
		sim.Remove(pod)
	}
	pending := slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return sim.Place(pod, placement.Preference{}).Outcome == placement.Fits })
	assert.Len(t, pending, 4)
}

func TestDaemonSetsRunWhereTheirControllerWouldPutThem(t *testing.T) {
	b := threeZones(st.Cordoned, st.Tainted("gpu", corev1.TaintEffectNoSchedule))
	b.DaemonSet("plain", nil)
	b.DaemonSet("driver", nil, st.Tolerates("gpu"), st.NodeSelector(zone+"=c"))
	for node, want := range map[string]string{"a1": "plain", "c1": "driver"} {
		sets := placement.DaemonSetsFor(b.Cluster, b.Cluster.Node(node))
		require.Len(t, sets, 1)
		assert.Equal(t, want, sets[0].Name)
	}
	assert.True(t, placement.Tolerates(b.Pod("p", "", st.Tolerates("")), corev1.Taint{Key: "drain", Effect: corev1.TaintEffectNoSchedule}))
	assert.False(t, placement.Tolerates(b.Pod("p", "", st.Tolerates("gpu")), corev1.Taint{Key: "drain", Effect: corev1.TaintEffectNoSchedule}))
}

// A Sim keeps counts up to date through every change. A new Sim over a cluster of the same objects has none to get wrong.
func TestASimulationAgreesWithAClusterRebuiltFromIt(t *testing.T) {
	for seed := range uint64(150) {
		g := newGenerator(seed)
		fixtures := fixtures()
		cluster := snapshot.New(fixtures...)
		var names []string
		for _, node := range g.nodes() {
			cluster.Put(node)
			names = append(names, node.Name)
		}
		var pods []*corev1.Pod
		for range 20 {
			pod := g.pod()
			pod.Spec.NodeName, pod.Spec.Priority = pick(g, append(names, "")...), new(pick[int32](g, 0, 0, 0, 1))
			if pod.Spec.NodeName != "" && g.oneIn(8) {
				st.Terminating(pod)
			}
			cluster.Put(pod)
			pods = append(pods, pod)
		}
		sim, replaced := placement.New(cluster), map[string]bool{}
		before := verdicts(sim, pods)
		for step := range 40 {
			node, pod := pick(g, names...), pick(g, pods...)
			switch g.IntN(10) {
			case 0:
				sim.Close(node)
			case 1:
				sim.Open(node)
			case 2:
				sim.Taint(node, corev1.Taint{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule})
			case 3:
				sim.RemoveNode(node)
			case 4:
				name := pick(g, node, fmt.Sprint("added", step))
				sim.AddLike(cluster.NodeAt(0), name, pick(g, zones...))
				names = append(names, name)
			case 5:
				sim.Remove(pod)
			default:
				sim.Move(pick(g, pod, pod, pod.DeepCopy()), placement.Preference{})
				replaced[pod.Name] = true
			}
			if step%8 == 7 {
				rebuilt := placement.New(rebuild(sim, fixtures, names, replaced))
				require.Equal(t, verdicts(rebuilt, pods), verdicts(sim, pods), "seed %d, step %d", seed, step)
			}
		}
		sim.Rollback(0)
		require.Equal(t, before, verdicts(sim, pods), "seed %d, after the rollback", seed)
	}
}

func rebuild(sim *placement.Sim, fixtures []runtime.Object, names []string, replaced map[string]bool) *snapshot.Cluster {
	cluster := snapshot.New(fixtures...)
	for _, name := range names {
		if node := sim.Node(name); node != nil {
			cluster.Put(node)
		}
		for _, pod := range sim.PodsOn(name) {
			pod = pod.DeepCopy()
			if pod.Spec.NodeName = name; replaced[pod.Name] {
				pod.DeletionTimestamp = nil
			}
			cluster.Put(pod)
		}
	}
	return cluster
}

// verdicts leaves out the node, which is any that fits, and the victims on it.
func verdicts(sim *placement.Sim, pods []*corev1.Pod) []placement.Verdict {
	all := make([]placement.Verdict, len(pods))
	for i, pod := range pods {
		all[i] = sim.Fits(pod)
		all[i].Node, all[i].Victims = "", nil
	}
	return all
}
