package policy_test

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/policy"
)

// FuzzParse holds that a policy means the same once it is written out, and that its windows open and close
// when they say. A refusal is one short line of words.
func FuzzParse(f *testing.F) {
	example, err := os.ReadFile("../../../examples/policy.yaml")
	require.NoError(f, err)
	f.Add(string(example))
	f.Add(rules)
	for data := range refusals {
		f.Add(data)
	}
	now := time.Date(2026, 3, 29, 0, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, data string) {
		p, err := policy.Parse([]byte(data))
		if err != nil {
			require.Regexp(t, `^[^\x00-\x1f]*\w+ \w+[^\x00-\x1f]*$`, err.Error())
			require.Less(t, len(err.Error()), 1500)
			return
		}
		written, err := json.Marshal(p)
		require.NoError(t, err)
		again, err := policy.Parse(written)
		require.NoError(t, err, "%s", written)
		rewritten, err := json.Marshal(again)
		require.NoError(t, err)
		require.Equal(t, string(written), string(rewritten))

		for _, budget := range p.Budgets {
			if next, ok := budget.NextChange(now); ok {
				require.True(t, next.After(now))
				require.NotEqual(t, budget.Active(now), budget.Active(next))
			}
		}
	})
}
