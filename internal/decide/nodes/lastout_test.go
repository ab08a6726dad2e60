package nodes

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
	st "github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

var overHosts = st.Spread(corev1.LabelHostname)

func TestTheLastPodOfASpreadOverHostsWaitsForItsNodeToGo(t *testing.T) {
	s := newScene(t, 2)
	pods := s.Deployment("dns", []string{"n0", "n0", "n1", "n1"}, overHosts)
	assert.Empty(t, s.build(replaceSpec("")).Blockers)
	r := s.open("r", replaceSpec(""))
	h := s.replacing(r, "n0")
	s.cordon(r, h)

	assert.Equal(t, []string{"dns-0"}, podNames(s.next(r, h).Evict))
	st.Edit(s.Builder, pods[0], runsOn("new"))
	assert.Equal(t, []string{"dns-1"}, podNames(s.next(r, h).Evict))
	st.Edit(s.Builder, pods[1], runsOn(""))
	assert.Empty(t, s.settling(r, h, pods), "it is not waited for while the node is in its way")

	s.edit("new", st.Allocatable("pods=1"))
	s.edit("n1", st.Allocatable("pods=2"))
	assert.NotEmpty(t, s.settling(r, h, pods), "but it is if the node's going would not help")
}

func TestASpreadOverHostsLetsAPoolShrink(t *testing.T) {
	s := newScene(t, 3)
	s.Deployment("dns", []string{"n0", "n1", "n2"}, overHosts)
	assert.Empty(t, s.build(removeN0).Blockers)
	r := s.open("r", removeN0)
	assert.Equal(t, []string{"dns-0"}, podNames(s.next(r, s.draining(r, "n0")).Evict))
}

func TestAnUndoEmptiesAReplacementInSpiteOfASpreadOverHosts(t *testing.T) {
	s := newScene(t, 2)
	r := s.open("r", replaceSpec(""))
	h := s.replacing(r, "n0")
	s.Deployment("dns", []string{"new", "n0", "n1"}, overHosts)
	h.Revoke(ledger.Requeued)
	assert.Len(t, s.facts().NextEvictions(Drain{Rollout: r, Hold: h, Node: s.Cluster.Node("new")}).Evict, 1)
}

func TestMorePodsThanTheirPDBAllowsDoNotWaitForTheirNodeToGo(t *testing.T) {
	for limit, blocked := range map[string]bool{"1": true, "2": false} {
		s := newScene(t, 2)
		s.Deployment("dns", slices.Repeat([]string{"n0", "n1"}, 4), overHosts)
		s.PDB("dns", "app=dns", st.MaxUnavailable(limit))
		r := s.open("r", replaceSpec("nodes: [n0]"))
		blockers := s.facts().Admit(r).Blockers
		require.Equal(t, blocked, len(r.Holds) == 0, limit)
		if blocked {
			assert.Contains(t, requireOne(t, blockers, status.PDBBlocked).Remedies[0].Text, "nodeTaintsPolicy: Honor")
		}
	}
}

func TestTheLastReadyPodsDoNotWaitForTheirNodeToGo(t *testing.T) {
	s := newScene(t, 2)
	pods := s.Deployment("dns", []string{"n0", "n0", "n1", "n1"}, overHosts)
	st.Edit(s.Builder, pods[2], st.Unready)
	st.Edit(s.Builder, pods[3], st.Unready)
	r := s.open("r", removeN0)
	assert.Empty(t, s.next(r, s.draining(r, "n0")).Evict)
}
