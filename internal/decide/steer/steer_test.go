package steer_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
	"github.com/tidegate/tidegate/internal/decide/steer"
)

const zone = corev1.LabelTopologyZone

type option = func(*corev1.Pod)

func pod(options ...option) *corev1.Pod { return snaptest.New().Pod("p", "", options...) }

func strict(c *corev1.TopologySpreadConstraint) {
	c.MinDomains, c.NodeAffinityPolicy = new(int32(3)), new(corev1.NodeInclusionPolicyIgnore)
}

func orTerm(term corev1.NodeSelectorTerm) option {
	return func(pod *corev1.Pod) {
		required := pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		required.NodeSelectorTerms = append(required.NodeSelectorTerms, term)
	}
}

// allowed returns the nodes, of x and y in each of the zones a to c, that a pod's affinity allows.
func allowed(t *testing.T, pod *corev1.Pod) (names []string) {
	for _, name := range []string{"ax", "ay", "bx", "by", "cx", "cy"} {
		node := snaptest.New().Node(name, name[:1], snaptest.NodeLabels("pool="+name[1:]))
		matches, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
		require.NoError(t, err)
		if matches {
			names = append(names, name)
		}
	}
	return names
}

func TestSteeringNarrowsTheAffinityAndUndoRestoresIt(t *testing.T) {
	poolX := snaptest.NodeAffinity("pool", corev1.NodeSelectorOpIn, "x")
	poolY := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
		{Key: "pool", Operator: corev1.NodeSelectorOpIn, Values: []string{"y"}},
	}}
	for name, c := range map[string]struct {
		options  []option
		away, to []string
	}{
		"no affinity":       {nil, []string{"ax", "ay", "bx", "by"}, []string{"bx", "by"}},
		"pod affinity only": {[]option{snaptest.Apart(zone, "app=x"), snaptest.Annotations("k=v")}, []string{"ax", "ay", "bx", "by"}, []string{"bx", "by"}},
		"one term":          {[]option{poolX}, []string{"ax", "bx"}, []string{"bx"}},
		"two terms":         {[]option{poolX, orTerm(poolY)}, []string{"ax", "ay", "bx", "by"}, []string{"bx", "by"}},
		"an empty term":     {[]option{poolX, orTerm(corev1.NodeSelectorTerm{})}, []string{"ax", "bx"}, []string{"bx"}},
		"the same term": {
			[]option{snaptest.NodeAffinity(zone, corev1.NodeSelectorOpNotIn, "c")}, []string{"ax", "ay", "bx", "by"}, []string{"bx", "by"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			plain := pod(append(c.options, snaptest.Spread(zone, strict))...)
			before := plain.DeepCopy()
			away, to := steer.Away(plain, []string{"c"}, 2), steer.To(plain, "b")
			assert.Equal(t, c.away, allowed(t, away))
			assert.Equal(t, c.to, allowed(t, to))
			assert.Equal(t, before, steer.Undo(away))
			assert.Equal(t, before, steer.Undo(to))
			assert.Equal(t, to, steer.To(away, "b"), "steering again starts from the template")
			assert.Equal(t, c.away, allowed(t, away), "the argument is unchanged")
			assert.Equal(t, before, plain, "the argument is unchanged")
		})
	}
}

func TestOnlyHardZoneSpreadIsRelaxed(t *testing.T) {
	plain := pod(snaptest.Spread(corev1.LabelHostname, strict), snaptest.Spread(zone, strict))
	for domains, steered := range map[int32]*corev1.Pod{
		1: steer.To(plain, "a"), 2: steer.Away(plain, []string{"c"}, 2), 3: steer.Away(plain, []string{"c"}, 4),
	} {
		constraints := steered.Spec.TopologySpreadConstraints
		assert.Equal(t, plain.Spec.TopologySpreadConstraints[0], constraints[0])
		assert.Equal(t, domains, *constraints[1].MinDomains)
		assert.Equal(t, corev1.NodeInclusionPolicyHonor, *constraints[1].NodeAffinityPolicy)
	}
}

func TestAwayLeavesAlonePodsThatItCannotHelp(t *testing.T) {
	soft := func(c *corev1.TopologySpreadConstraint) { c.WhenUnsatisfiable = corev1.ScheduleAnyway }
	for _, p := range []*corev1.Pod{pod(), pod(snaptest.Spread(zone, soft)), pod(snaptest.Spread(corev1.LabelHostname))} {
		assert.Same(t, p, steer.Away(p, []string{"c"}, 2))
	}
	hard := pod(snaptest.Spread(zone))
	assert.Same(t, hard, steer.Away(hard, nil, 3))
	assert.Same(t, hard, steer.Away(hard, []string{"c"}, 0))
}

func TestUndoReadsTheStoredFormat(t *testing.T) {
	const stored = `{"added":{"key":"topology.kubernetes.io/zone","operator":"NotIn","values":["c"]},` +
		`"spread":[{"topologyKey":"topology.kubernetes.io/zone","minDomains":3,"nodeAffinityPolicy":"Ignore"}]}`
	assert.JSONEq(t, stored, steer.Away(pod(snaptest.Spread(zone, strict)), []string{"c"}, 2).Annotations["tidegate.dev/steered"])

	copied := pod(snaptest.NodeAffinity("pool", corev1.NodeSelectorOpIn, "x"))
	copied.Annotations = map[string]string{steer.Annotation: stored}
	assert.Equal(t, copied.Spec, steer.Undo(copied).Spec, "a record that came without its change undoes nothing")
	copied.Annotations[steer.Annotation] = "{"
	assert.Same(t, copied, steer.Undo(copied))
}
