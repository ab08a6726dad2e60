package placement_test

import (
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	st "github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

var (
	zones      = []string{"a", "b", "c"}
	apps       = []string{"web", "web", "db", "cache"}
	namespaces = []string{"shop", "shop", "shop", "bank"}
	claims     = []string{"a", "b", "c", "local", "legacy"}
)

// generator makes random nodes and pods that the API server accepts. Names and labels are few, so that rules collide.
type generator struct {
	*rand.Rand
	seed uint64
	pods int
}

func newGenerator(seed uint64) *generator {
	return &generator{Rand: rand.New(rand.NewPCG(seed, 0)), seed: seed}
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

// fixtures are the namespaces, volumes and claims that the pods refer to.
func fixtures() []runtime.Object {
	var objects []runtime.Object
	for _, namespace := range []string{"shop", "bank"} {
		objects = append(objects, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace, Labels: st.Pairs("team=" + namespace)}})
		for _, name := range claims {
			b := st.New()
			label, value := zone, name
			if name == "local" {
				label, value = host, "n0"
			}
			claim := b.Claim(namespace+"/"+namespace+"-"+name, label, value)
			volume := b.Cluster.Volume(claim.Spec.VolumeName)
			if name == "legacy" {
				volume.Spec.NodeAffinity, volume.Labels = nil, map[string]string{corev1.LabelFailureDomainBetaZone: "a__b"}
			}
			size, modes := st.Quantities("storage=1Gi"), []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
			volume.Spec.Capacity, volume.Spec.AccessModes, volume.Spec.ClaimRef.UID = size, modes, ""
			volume.Spec.HostPath = &corev1.HostPathVolumeSource{Path: "/data"}
			claim.Spec.Resources.Requests, claim.Spec.AccessModes = size, modes
			objects = append(objects, volume, claim)
		}
	}
	return objects
}

func (g *generator) nodes() []*corev1.Node {
	nodes := make([]*corev1.Node, 3+g.IntN(6))
	for i := range nodes {
		size := fmt.Sprintf("cpu=%d,memory=%dGi,ephemeral-storage=10Gi,pods=%d,example.com/gpu=%d",
			pick(g, 2, 4, 8), pick(g, 4, 16), pick(g, 4, 110, 110), pick(g, 0, 2))
		node := st.New().Node(fmt.Sprintf("s%d-n%d", g.seed, i), pick(g, zones...), st.Allocatable(size),
			st.NodeLabels(fmt.Sprintf("%s=n%d,pool=%s", host, i, pick(g, "x", "x", "y"))))
		if g.oneIn(12) {
			delete(node.Labels, zone)
		}
		if g.oneIn(5) {
			st.Tainted("dedicated", pick(g, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule))(node)
		}
		if g.oneIn(5) {
			st.Cordoned(node)
			st.Tainted(corev1.TaintNodeUnschedulable, corev1.TaintEffectNoSchedule)(node)
		}
		node.Status.Capacity = node.Status.Allocatable
		nodes[i] = node
	}
	return nodes
}

func (g *generator) pod() *corev1.Pod {
	g.pods++
	namespace := pick(g, namespaces...)
	pod := st.New().Pod(fmt.Sprintf("%s/s%d-p%d", namespace, g.seed, g.pods), "",
		st.Labels("app="+pick(g, apps...)+",revision="+pick(g, "1", "1", "2")),
		st.Requests(fmt.Sprintf("cpu=%dm,memory=%dMi", pick(g, 0, 100, 250, 500, 1500), pick(g, 0, 256, 512, 3000))))
	main := &pod.Spec.Containers[0]
	for _, feature := range []struct {
		oneIn int
		add   func(*corev1.Pod)
	}{
		{8, initContainer("cpu=1", g.oneIn(2))},
		{12, func(*corev1.Pod) {
			main.Resources.Limits = st.Quantities("example.com/gpu=1")
			main.Resources.Requests["example.com/gpu"] = main.Resources.Limits["example.com/gpu"]
		}},
		{15, func(*corev1.Pod) { main.Resources.Requests["ephemeral-storage"] = st.Quantities("size=6Gi")["size"] }},
		{15, func(p *corev1.Pod) { p.Spec.Resources = &corev1.ResourceRequirements{Requests: st.Quantities("cpu=3")} }},
		{4, st.Tolerates(pick(g, "dedicated", "dedicated", ""))},
		{7, st.NodeSelector("pool=" + pick(g, "x", "y"))},
		{5, st.NodeAffinity(zone, pick(g, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn), pick(g, zones...))},
		{6, hostPort(pick(g, "", "", "127.0.0.2", "127.0.0.3"), pick(g, corev1.ProtocolTCP, corev1.ProtocolTCP, corev1.ProtocolUDP))},
		{5, st.Mounts(namespace + "-" + pick(g, claims...))},
		{7, func(p *corev1.Pod) {
			st.Near(zone, "")(p)
			p.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution = g.terms()
		}},
		{8, func(p *corev1.Pod) {
			st.Apart(zone, "")(p)
			p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution = g.terms()
		}},
		{2, st.Spread(zone, g.varySpread)},
		{5, st.Spread(host, g.varySpread)},
	} {
		if g.oneIn(feature.oneIn) {
			feature.add(pod)
		}
	}
	main.Image = "none"
	for i := range pod.Spec.InitContainers {
		pod.Spec.InitContainers[i].Image = "none"
	}
	return pod
}

func (g *generator) terms() []corev1.PodAffinityTerm {
	terms := make([]corev1.PodAffinityTerm, pick(g, 1, 1, 1, 2))
	for i := range terms {
		term := corev1.PodAffinityTerm{
			TopologyKey: pick(g, host, host, zone), LabelSelector: &metav1.LabelSelector{MatchLabels: st.Pairs("app=" + pick(g, apps...))},
		}
		switch g.IntN(10) {
		case 0:
			term.Namespaces = []string{"shop", "bank"}
		case 1:
			term.NamespaceSelector = &metav1.LabelSelector{MatchLabels: st.Pairs(pick(g, "", "team=shop", "team=bank"))}
		case 2:
			term.MatchLabelKeys = []string{"revision"}
		case 3:
			term.MismatchLabelKeys = []string{"revision"}
		case 4:
			term.LabelSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{
				Key: "app", Operator: pick(g, metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn), Values: []string{"web", "db"},
			}}}
		}
		terms[i] = term
	}
	return terms
}

func (g *generator) varySpread(c *corev1.TopologySpreadConstraint) {
	c.MaxSkew = pick[int32](g, 1, 1, 1, 2)
	if g.oneIn(10) {
		c.WhenUnsatisfiable = corev1.ScheduleAnyway
		return
	}
	if g.oneIn(10) {
		c.LabelSelector.MatchLabels = st.Pairs(pick(g, "", "app=web"))
	}
	for _, vary := range []func(*corev1.TopologySpreadConstraint){minThreeDomains, honorTaints, ignoreAffinity, byRevision} {
		if g.oneIn(4) {
			vary(c)
		}
	}
}
