package node

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/lab/steptest"
)

func TestOnlyARouteThatTerminatesReachesThePool(t *testing.T) {
	for route, want := range map[ledger.Route]bool{ledger.Replace: true, ledger.Evacuate: false, "Reboot": false, "": false} {
		s := steptest.New(t, steptest.Node("old"), steptest.Node("new"))
		h := replacing(ledger.Cordoned)
		h.Route = route
		store(t, s, h)
		called := false
		s.Pool.OnTerminate = func(string) (bool, error) {
			called = true
			return true, nil
		}

		attempt := begin(t, s)
		err := attempt.commitAndTerminate(t.Context(), attempt.mustFind(t, oldMachine), true)
		assert.Equal(t, want, called, route)
		assert.Equal(t, want, err == nil, "%s: %v", route, err)
	}
}
