package mark_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/mark"
)

func TestTheCordonForDaemonSetsIsLiftedOnlyIfItIsOursAndTheNodeStays(t *testing.T) {
	clearMarks := func(node *corev1.Node) { mark.Clear(node, owner.Rollout) }
	drain := func(node *corev1.Node) { mark.Cordon(node, owner, time.Now()) }
	retire := func(node *corev1.Node) { mark.Retire(node, owner) }
	for name, tt := range map[string]struct {
		before, after bool
		steps         []func(*corev1.Node)
	}{
		"it is ours":           {false, false, []func(*corev1.Node){clearMarks}},
		"it is someone else's": {true, true, []func(*corev1.Node){clearMarks}},
		"a drain is undone":    {false, false, []func(*corev1.Node){drain, clearMarks}},
		"the node has ended":   {false, true, []func(*corev1.Node){drain, retire, clearMarks}},
		"an attempt is late":   {false, false, []func(*corev1.Node){clearMarks, mark.AwaitDaemons}},
	} {
		node := &corev1.Node{Spec: corev1.NodeSpec{Unschedulable: tt.before}}
		mark.AsReplacement(node, mark.Replacement{Rollout: owner.Rollout, Node: "old"})
		mark.AwaitDaemons(node)
		assert.True(t, node.Spec.Unschedulable, name)
		for _, step := range tt.steps {
			step(node)
		}
		assert.Equal(t, tt.after, node.Spec.Unschedulable, name)
		assert.Empty(t, node.Annotations, name)
	}
}
