package cleanup

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/lab/steptest"
)

func TestDangerTheLedgerIsLost(t *testing.T) {
	old, replacement := steptest.Node("old"), steptest.Node("new")
	mark.Cordon(old, mark.Owner{Rollout: "web", Hold: 7}, time.Now())
	mark.AsReplacement(replacement, mark.Replacement{Rollout: "web", Node: "old"})
	s := steptest.New(t, old, replacement)
	require.Error(t, s.LedgerStore.Ensure(t.Context()), "no empty ledger is created while marks exist")

	r, rebuilt, err := find(t.Context(), s.World, "web", false)
	require.NoError(t, err)
	assert.True(t, rebuilt)
	assert.Equal(t, ledger.Aborting, r.Stage)
	assert.Equal(t, []*ledger.Hold{{
		ID: 7, Node: "old", UID: old.UID, Machine: steptest.Machine("old"), Zone: steptest.Zone,
		Route: ledger.Replace, State: ledger.Cordoned, Slot: 1, Revoked: ledger.Requeued,
		Replacement: steptest.Machine("new"), ReplacementZone: steptest.Zone,
	}}, r.Holds)
}
