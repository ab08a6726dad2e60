package mark_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

var (
	owner     = mark.Owner{Rollout: "web ami/1", Hold: 3}
	karpenter = snaptest.NodeLabels("karpenter.sh/nodepool=web")
)

func markFully(node *corev1.Node) {
	mark.Target(node, owner.Rollout)
	mark.AwaitReplacement(node, owner.Rollout)
	mark.Fence(node, owner.Rollout)
	mark.AsReplacement(node, mark.Replacement{Rollout: owner.Rollout, Node: "old"})
	mark.Cordon(node, owner, snaptest.Epoch)
	mark.Exclude(node, owner, snaptest.Epoch)
}

func TestClearLeavesANodeExactlyAsItWas(t *testing.T) {
	for name, options := range map[string][]func(*corev1.Node){
		"plain":            nil,
		"already cordoned": {snaptest.Cordoned},
		"already excluded": {snaptest.NodeLabels(corev1.LabelNodeExcludeBalancers + "=yes")},
		"already shielded": {karpenter, snaptest.NodeAnnotations(mark.DoNotDisrupt + "=true,cluster-autoscaler.kubernetes.io/scale-down-disabled=false")},
		"another's target": {karpenter, func(n *corev1.Node) { mark.Target(n, "other") }},
		"another's hold":   {func(n *corev1.Node) { mark.Cordon(n, mark.Owner{Rollout: "other"}, time.Time{}) }},
	} {
		before := snaptest.New().Node("n", "a", options...)
		node := before.DeepCopy()
		markFully(node)
		once := node.DeepCopy()
		markFully(node)
		assert.Equal(t, once, node, "%s: marking twice", name)
		assert.Contains(t, mark.Rollouts(node), owner.Rollout)

		mark.Clear(node, owner.Rollout)
		assert.True(t, equality.Semantic.DeepEqual(before, node), "%s: %v", name, node)
	}
}

func TestOurShieldIsNotAPersonsProtection(t *testing.T) {
	node := snaptest.New().Node("n", "a", karpenter)
	mark.Cordon(node, owner, snaptest.Epoch)
	assert.Equal(t, "true", node.Annotations[mark.DoNotDisrupt])
	assert.False(t, mark.Protected(node))

	node = snaptest.New().Node("n", "a")
	mark.Cordon(node, owner, snaptest.Epoch)
	node.Annotations[mark.DoNotDisrupt] = "true"
	assert.True(t, mark.Protected(node))
	mark.Uncordon(node, owner)
	assert.True(t, mark.Protected(node))
}

// Marks outlive the release that wrote them, so these strings must never change.
func TestTheStoredFormOfMarks(t *testing.T) {
	node := snaptest.New().Node("n", "a")
	markFully(node)
	key := mark.TargetKey(owner.Rollout)

	assert.Equal(t, "tidegate.dev/target-f0eb2f1de595", key)
	assert.Equal(t, map[string]string{
		key:                      "web ami/1",
		"tidegate.dev/fence":     "web ami/1",
		"tidegate.dev/spare-for": `{"rollout":"web ami/1","node":"old"}`,
		"tidegate.dev/hold":      `{"rollout":"web ami/1","hold":3,"since":"2026-01-05T00:00:00Z","cordoned":true,"excluded":"2026-01-05T00:00:00Z"}`,
		"tidegate.dev/shield":    `{}`,
		"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true",
	}, node.Annotations)
	assert.Equal(t, []corev1.Taint{
		{Key: key, Effect: corev1.TaintEffectPreferNoSchedule},
		{Key: "tidegate.dev/fence", Effect: corev1.TaintEffectNoSchedule},
		{Key: "tidegate.dev/draining", Effect: corev1.TaintEffectNoSchedule},
	}, node.Spec.Taints)
}

func TestOnlyATargetIsShieldedWhileItsReplacementStarts(t *testing.T) {
	node := snaptest.New().Node("n", "a", karpenter).DeepCopy()
	mark.AwaitReplacement(node, owner.Rollout)
	assert.Empty(t, node.Annotations, "an attempt that comes after the rollout's end")

	mark.Target(node, owner.Rollout)
	target := node.DeepCopy()
	mark.AwaitReplacement(node, owner.Rollout)
	mark.Untarget(node, "other")
	assert.Equal(t, "true", node.Annotations[mark.DoNotDisrupt])
	mark.Uncordon(node, owner)
	assert.Equal(t, target, node)
}
