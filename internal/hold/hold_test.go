package hold_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/pool"
)

func stored(t testing.TB) []byte {
	data, err := os.ReadFile("testdata/ledger-v1.json")
	require.NoError(t, err)
	return data
}

// upgraded is the stored ledger of format 1 as it is written back.
func upgraded(t testing.TB) string {
	return strings.Replace(string(stored(t)), `"version": 1`, `"version": 2`, 1)
}

// The fixture is what clusters have stored. It is never edited: a new format gets a new file.
func TestAStoredLedgerOpensWhole(t *testing.T) {
	book, err := hold.Decode(stored(t))
	require.NoError(t, err)
	again, err := json.Marshal(book.Clone())
	require.NoError(t, err)
	assert.JSONEq(t, upgraded(t), string(again))
}

func TestAStoredLedgerOfFormat2OpensWhole(t *testing.T) {
	data, err := os.ReadFile("testdata/ledger-v2.json")
	require.NoError(t, err)
	book, err := hold.Decode(data)
	require.NoError(t, err)
	again, err := json.Marshal(book.Clone())
	require.NoError(t, err)
	assert.JSONEq(t, string(data), string(again))
}

func TestALedgerThatCannotBeTrustedIsRefused(t *testing.T) {
	for _, text := range []string{``, `{`, `null`, `{}`, `{"version": 1, "rollouts": [null]}`, `{"version": 1, "rollouts": [{"id": "r", "holds": [null]}]}`} {
		_, err := hold.Decode([]byte(text))
		require.Error(t, err, text)
		assert.NotErrorIs(t, err, hold.ErrNewer)
	}
	_, err := hold.Decode([]byte(`{"version": 3, "rollouts": "of another shape"}`))
	assert.ErrorIs(t, err, hold.ErrNewer)
}

func TestChangingACloneLeavesTheOriginalAlone(t *testing.T) {
	book, err := hold.Decode(stored(t))
	require.NoError(t, err)
	clone := book.Clone()
	for _, r := range clone.Rollouts {
		r.Resume()
		r.Abort()
		for len(r.Holds) > 0 {
			clone.Settle(r.Holds[0].Spare, time.Time{})
			r.Release(r.Holds[0], time.Now())
		}
		r.Launched("asg/web", "us-east-1b")
	}
	clone.PoolChanged("asg/web")
	clone.Remove(clone.Rollouts[0])

	after, err := json.Marshal(book)
	require.NoError(t, err)
	assert.JSONEq(t, upgraded(t), string(after))
}

func TestEachNewMemberAnswersOneHoldOnly(t *testing.T) {
	at := func(second int) time.Time { return time.Unix(int64(second), 0) }
	awaiting := func() *hold.Hold {
		return &hold.Hold{Route: hold.Refill, State: hold.Committed, Spare: hold.Member{Pool: "asg/web"}, Newest: at(1)}
	}
	first, second := awaiting(), awaiting()
	r := &hold.Rollout{Holds: []*hold.Hold{first, second}}
	book := &hold.Book{Rollouts: []*hold.Rollout{r}}
	state := &pool.State{Ref: "asg/web", Members: []pool.Member{{ID: "old", Created: at(1)}, {ID: "new", Created: at(2)}}}
	assert.Equal(t, map[*hold.Hold]pool.Member{first: state.Members[1]}, book.Pair(state))

	first.Spare.ID = "new"
	book.Settle(first.Spare, at(2))
	r.Release(first, at(3))
	assert.Empty(t, book.Pair(state), "a released spare is not the other hold's refill")

	state.Members = append(state.Members, pool.Member{ID: "newer", Created: at(2)})
	assert.Equal(t, "newer", book.Pair(state)[second].ID)
}
