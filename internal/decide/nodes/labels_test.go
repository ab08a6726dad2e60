package nodes

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

// labelDisk puts disk=ssd on a node as a field manager would. The node joined, and was labelled, so long after the epoch.
func (s *scene) labelDisk(node, manager string, joined, labelled time.Duration) {
	s.edit(node, func(n *corev1.Node) {
		n.Labels["disk"] = "ssd"
		n.CreationTimestamp = metav1.NewTime(snaptest.Epoch.Add(joined))
		n.ManagedFields = []metav1.ManagedFieldsEntry{{
			Manager: manager, Time: new(metav1.NewTime(snaptest.Epoch.Add(labelled))),
			FieldsV1: metav1.NewFieldsV1(`{"f:metadata": {"f:labels": {".": {}, "f:disk": {}}}}`),
		}}
	})
}

func TestAPlanKnowsWhichLabelsAReplacementWillLack(t *testing.T) {
	const kubectl = "kubectl-label"
	for name, c := range map[string]struct {
		arrange func(*scene)
		loss    labelLoss
	}{
		"from the kubelet":    {func(s *scene) { s.labelDisk("n0", "kubelet", 0, 0) }, ""},
		"by hand on one node": {func(s *scene) { s.labelDisk("n0", kubectl, 0, time.Minute) }, setByHand},
		"by hand on every node": {func(s *scene) {
			s.labelDisk("n0", kubectl, 0, time.Minute)
			s.labelDisk("n1", kubectl, time.Second, time.Minute)
		}, setByHand},
		"by a boot script": {func(s *scene) {
			s.labelDisk("n0", kubectl, 0, time.Minute)
			s.labelDisk("n1", kubectl, 20*time.Minute, 21*time.Minute)
		}, ""},
		"by hand, and an up-to-date node came with it": {func(s *scene) {
			s.labelDisk("n0", kubectl, 0, time.Minute)
			s.join("new", "a", "")
			s.labelDisk("new", "kubelet", 0, 0)
			s.edit("new", snaptest.Allocatable("cpu=0"))
		}, ""},
		"by hand, and now in the template": {func(s *scene) {
			s.labelDisk("n0", kubectl, 0, time.Minute)
			s.pool.Labels = map[string]string{"disk": "ssd"}
		}, ""},
		"not on an up-to-date node": {func(s *scene) {
			s.labelDisk("n0", "kubelet", 0, 0)
			s.join("new", "a", "")
		}, notOnNewNodes},
		"no longer in the template": {func(s *scene) {
			s.labelDisk("n0", "kubelet", 0, 0)
			s.pool.StaleLabels = map[string][]string{"n0": {"disk"}}
		}, notInTemplate},
	} {
		for _, strategy := range []string{"ReplaceThenTerminate", "TerminateOnly"} {
			t.Run(name+", "+strategy, func(t *testing.T) {
				s := newScene(t, 2)
				s.Deployment("db", []string{"n0"}, snaptest.NodeAffinity("disk", corev1.NodeSelectorOpIn, "ssd"), snaptest.Requests("cpu=1"))
				c.arrange(s)

				p := s.build(replaceSpec("strategy: " + strategy))

				if c.loss == "" {
					assert.Empty(t, p.Blockers)
					return
				}
				require.Equal(t, []status.Reason{status.PodsUnschedulable}, plannedReasons(p))
				assert.Contains(t, p.Blockers[0].Message, "the node's replacement will lack the label disk=ssd, as "+string(c.loss))
			})
		}
	}
}

func TestANodeWhoseLabelWouldBeLostStartsOnlyWithConsent(t *testing.T) {
	s := newScene(t, 1)
	s.labelDisk("n0", "kubectl-label", 0, time.Minute)
	s.Deployment("db", []string{"n0"}, snaptest.NodeSelector("disk=ssd"))
	r := s.open("r", replaceSpec(""))

	blocker := requireOne(t, s.facts().Admit(r).Blockers, status.PodsUnschedulable)
	assert.Empty(t, r.Holds)

	r.Consents = append(r.Consents, blocker.Consent)
	s.facts().Admit(r)
	assert.Equal(t, []string{"n0"}, heldNodes(r))
	assert.False(t, AcceptsPending(r, "n0"), "the pod still stays until a node has the label")
}
