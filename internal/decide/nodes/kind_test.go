package nodes

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
)

func TestEveryKindThatWorksOnNodesHasItsValue(t *testing.T) {
	for _, k := range spec.Kinds() {
		assert.Equal(t, k.OnNodes(), kinds[k] != nil, k)
	}
}

func TestAnUnknownKindStartsNothingAndDoesNotFinish(t *testing.T) {
	for _, unknown := range []spec.Kind{"", "RebootNodes", spec.ScaleStatefulSets} {
		s := newScene(t, 3)
		r := s.open("r", replaceSpec(""))
		r.Spec.Kind = unknown

		admission := s.facts().Admit(r)
		requireOne(t, admission.Blockers, status.Misconfigured)
		assert.Empty(t, r.Holds)
		assert.Positive(t, admission.Pending)

		h := s.facts().NewHold(r, s.Cluster.Node("n0"))
		r.Add(h)
		assert.False(t, h.Route.Terminates())
		requireOne(t, s.facts().Gate(r, h).Blockers, status.Misconfigured)

		_, err := s.facts().Build(Job{Spec: r.Spec, Pools: r.Pools})
		require.ErrorContains(t, err, "is not a kind of node rollout")
	}
}

func TestThePlansPeakSurgeIsWhatAdmissionReserves(t *testing.T) {
	policies := []string{"{}", "budgets: [{name: p, maxDisrupted: 1}]", "budgets: [{name: p, maxDisrupted: 5, maxSurge: 2}]"}
	for _, policy := range policies {
		for disrupted := 1; disrupted <= 4; disrupted++ {
			for surge := range 9 {
				s := newScene(t, 6)
				s.setPolicy(policy)
				text := replaceSpec(fmt.Sprintf("budget: {maxDisrupted: %d, maxSurge: %d}", disrupted, surge))
				planned := s.build(text).PeakSurge

				r := s.open("r", text)
				s.facts().Admit(r)
				assert.Len(t, filter(r.Holds, (*ledger.Hold).Surges), planned, "%s\n%s", text, policy)
			}
		}
	}
}
