package nodes

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	st "github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

// replacing gives a rollout a hold on a node, with a replacement named new that has just joined.
func (s *scene) replacing(r *ledger.Rollout, node string) *ledger.Hold {
	h := s.facts().NewHold(r, s.Cluster.Node(node))
	r.Add(h)
	s.joinAsReplacement(h)
	h.State = ledger.Launched
	return h
}

func (s *scene) joinAsReplacement(h *ledger.Hold) {
	s.join("new", h.Zone, "")
	s.edit("new", func(n *corev1.Node) {
		n.CreationTimestamp = metav1.NewTime(s.now)
		n.Status.Conditions[0].LastTransitionTime = n.CreationTimestamp
		mark.AsReplacement(n, mark.Replacement{Rollout: "r", Node: h.Node})
	})
	h.Replacement, h.ReplacementZone, h.ReplacementSince = ledger.Machine{Pool: web, ID: "new"}, h.Zone, s.now
}

func (s *scene) usable(node string) bool { return s.facts().Unusable(s.Cluster.Node(node)) == "" }

func TestAReplacementIsNotHeldToADaemonSetThatWasBrokenBefore(t *testing.T) {
	for name, tt := range map[string]struct {
		unready      []int
		oldIsDown    bool
		atOnce, soon bool
	}{
		"it works on the old nodes":   {},
		"it fails on every node":      {unready: []int{0, 1}, atOnce: true, soon: true},
		"it fails on the old node":    {unready: []int{0}, soon: true},
		"it fails on another node":    {unready: []int{1}},
		"the old node itself is down": {unready: []int{0}, oldIsDown: true},
	} {
		s := newScene(t, 2)
		pods := s.DaemonSet("agent", []string{"n0", "n1", "new"})
		for _, i := range append(tt.unready, 2) {
			st.Edit(s.Builder, pods[i], st.Unready)
		}
		if tt.oldIsDown {
			s.edit("n0", st.Unreachable)
		}
		s.replacing(s.open("r", replaceSpec("")), "n0")

		assert.Equal(t, tt.atOnce, s.usable("new"), name)
		s.now = s.now.Add(daemonGrace)
		assert.Equal(t, tt.soon, s.usable("new"), name)
	}
}

func TestADaemonSetThatCanCreateNoPodIsExcusedAndNamedInThePlan(t *testing.T) {
	s := newScene(t, 2)
	s.DaemonSet("agent", nil)
	warnings := s.build(replaceSpec("")).Warnings
	require.Len(t, warnings, 1)
	assert.Equal(t, "daemonset/default/agent", warnings[0].Object)

	s.replacing(s.open("r", replaceSpec("")), "n0")
	assert.True(t, s.usable("new"))
}

func TestARefillIsHeldToWhatRanOnItsNode(t *testing.T) {
	for _, wasBroken := range []bool{true, false} {
		s := newScene(t, 1)
		pods := s.DaemonSet("agent", []string{"n0", "new"}, st.Unready)
		if !wasBroken {
			st.Edit(s.Builder, pods[0], func(p *corev1.Pod) { p.Status.Conditions[0].Status = corev1.ConditionTrue })
		}
		h := s.draining(s.open("r", replaceSpec("strategy: TerminateOnly")), "n0")
		s.leave("n0")
		s.now = s.now.Add(time.Minute)
		s.joinAsReplacement(h)
		assert.Equal(t, wasBroken, s.usable("new"))
	}
}
