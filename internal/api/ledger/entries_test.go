package ledger_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/ledger"
)

func machine(n int) ledger.Entry {
	return ledger.Machine{Pool: "asg/web", ID: fmt.Sprintf("i-%017x", n)}.Entry()
}

func TestFiveThousandTargetsTakeFortyKilobytesAndAreToldFromTheRest(t *testing.T) {
	var entries []ledger.Entry
	for n := range 5000 {
		entries = append(entries, machine(n))
	}
	set := ledger.NewEntries(entries)

	data, err := json.Marshal(set)
	require.NoError(t, err)
	assert.Len(t, data, 40_000+len(`""`))
	for n := range 10_000 {
		require.Equal(t, n < 5000, set.Has(machine(n)), n)
	}
	assert.Equal(t, ledger.NewEntries(entries[1:]), set.Without(machine(0)).Without(machine(0)))
	assert.Equal(t, set, set.Without(machine(7)).With(machine(7)).With(machine(7)))
}

// Ledgers in clusters hold these, so the hash may never change.
func TestAnEntryIsStable(t *testing.T) {
	assert.Equal(t, ledger.Entry("iM6tKaPQ"), ledger.Machine{Pool: "asg/web", ID: "i-1"}.Entry())
}
