package nodes

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
	st "github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

func TestADrainInFlightHasFirstClaimOnAnotherNodesReplacement(t *testing.T) {
	for name, tt := range map[string]struct {
		request string
		waits   bool
	}{
		"both nodes' pods fit on it": {"cpu=1", false},
		"only one node's pods do":    {"cpu=2", true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 2)
			s.Deployment("first", []string{"n0"}, st.Requests("cpu=3"))
			s.Deployment("second", []string{"n1"}, st.Requests(tt.request))
			r := s.open("r", replaceSpec("budget: {maxDisrupted: 2, maxSurge: 2}"))
			first := s.draining(r, "n0")
			second := s.facts().NewHold(r, s.Cluster.Node("n1"))
			r.Add(second)
			s.join("new", "b", "")
			second.State, second.Replacement = ledger.Launched, ledger.Machine{Pool: web, ID: "new"}
			require.False(t, first.Surges(), "the first drain has no replacement of its own")

			blockers := s.facts().Gate(r, second).Blockers
			if !tt.waits {
				assert.Empty(t, blockers)
				return
			}
			wait := requireOne(t, blockers, status.PodsUnschedulable)
			assert.True(t, wait.Wait)
			assert.Contains(t, wait.Message, "pods that are already moving")
		})
	}
}
