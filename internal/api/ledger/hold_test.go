package ledger_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
)

func stored(t testing.TB) []byte {
	data, err := os.ReadFile("testdata/ledger-v1.json")
	require.NoError(t, err)
	return data
}

// upgraded is the stored ledger of format 1 as it is written back.
func upgraded(t testing.TB) string {
	return strings.Replace(string(stored(t)), `"version": 1`, `"version": 3`, 1)
}

// The fixture is what clusters have stored. It is never edited: a new format gets a new file.
func TestAStoredLedgerOpensWhole(t *testing.T) {
	l, err := ledger.Decode(stored(t))
	require.NoError(t, err)
	again, err := json.Marshal(l.Clone())
	require.NoError(t, err)
	assert.JSONEq(t, upgraded(t), string(again))
}

func TestStoredLedgersOfLaterFormatsOpenWhole(t *testing.T) {
	for _, format := range []string{"2", "3"} {
		data, err := os.ReadFile("testdata/ledger-v" + format + ".json")
		require.NoError(t, err)
		l, err := ledger.Decode(data)
		require.NoError(t, err)
		again, err := json.Marshal(l.Clone())
		require.NoError(t, err)
		assert.JSONEq(t, strings.Replace(string(data), `"version": `+format, `"version": 3`, 1), string(again))
	}
}

func TestALedgerThatCannotBeTrustedIsRefused(t *testing.T) {
	for _, text := range []string{``, `{`, `null`, `{}`, `{"version": 1, "rollouts": [null]}`, `{"version": 1, "rollouts": [{"id": "r", "holds": [null]}]}`} {
		_, err := ledger.Decode([]byte(text))
		require.Error(t, err, text)
		assert.NotErrorIs(t, err, ledger.ErrNewer)
	}
	_, err := ledger.Decode([]byte(`{"version": 4, "rollouts": "of another shape"}`))
	assert.ErrorIs(t, err, ledger.ErrNewer)
}

func TestChangingACloneLeavesTheOriginalAlone(t *testing.T) {
	l, err := ledger.Decode(stored(t))
	require.NoError(t, err)
	clone := l.Clone()
	for _, r := range clone.Rollouts {
		r.Resume()
		r.Abort()
		for len(r.Holds) > 0 {
			clone.RuleOutAsNew(r.Holds[0].Replacement, time.Time{})
			r.Release(r.Holds[0], time.Now())
		}
		r.Launched("asg/web", "us-east-1b")
	}
	clone.PoolChanged("asg/web")
	clone.Remove(clone.Rollouts[0])

	after, err := json.Marshal(l)
	require.NoError(t, err)
	assert.JSONEq(t, upgraded(t), string(after))
}

func TestEachNewMachineAnswersOneHoldOnly(t *testing.T) {
	at := func(second int) time.Time { return time.Unix(int64(second), 0) }
	awaiting := func() *ledger.Hold {
		return &ledger.Hold{Route: ledger.Refill, State: ledger.Committed, Replacement: ledger.Machine{Pool: "asg/web"}, Newest: at(1)}
	}
	first, second := awaiting(), awaiting()
	r := &ledger.Rollout{Holds: []*ledger.Hold{first, second}}
	l := &ledger.Ledger{Rollouts: []*ledger.Rollout{r}}
	state := &pool.State{Ref: "asg/web", Machines: []pool.Machine{{ID: "old", Created: at(1)}, {ID: "new", Created: at(2)}}}
	assert.Equal(t, map[*ledger.Hold]pool.Machine{first: state.Machines[1]}, l.Pair(state))

	first.Replacement.ID = "new"
	l.RuleOutAsNew(first.Replacement, at(2))
	r.Release(first, at(3))
	assert.Empty(t, l.Pair(state), "a released spare is not the other hold's refill")

	state.Machines = append(state.Machines, pool.Machine{ID: "newer", Created: at(2)})
	assert.Equal(t, "newer", l.Pair(state)[second].ID)
}
