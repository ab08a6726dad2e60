package ledger_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/ledger"
)

// FuzzDecode holds that a ledger which opens can be stored again unchanged, and that its rollouts can be undone.
func FuzzDecode(f *testing.F) {
	f.Add(stored(f))
	f.Add([]byte(`{"version": 2}`))
	f.Add([]byte(`{"version": 1, "rollouts": [{"id": "r", "resize": {"sets": [{"name": "db", "found": 1, "moves": [{"ordinal": 1}]}],
		"step": {"set": 0, "to": 2}, "leaving": {"set": 0, "ordinal": 1, "zone": "c", "committed": true}}}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		l, err := ledger.Decode(data)
		if err != nil {
			require.Nil(t, l)
			require.Regexp(t, `\w+ \w+`, err.Error())
			return
		}
		written := encode(t, l)
		again, err := ledger.Decode([]byte(written))
		require.NoError(t, err)
		require.Equal(t, written, encode(t, again))

		undone := l.Clone()
		for len(undone.Rollouts) > 0 {
			undo(undone.Rollouts[0])
			undone.Remove(undone.Rollouts[0])
		}
		require.Equal(t, written, encode(t, l), "a clone shares nothing that changes")
	})
}

func encode(t *testing.T, l *ledger.Ledger) string {
	t.Helper()
	data, err := json.Marshal(l)
	require.NoError(t, err)
	return string(data)
}

// undo follows every reference in a rollout.
func undo(r *ledger.Rollout) {
	r.Resume()
	r.Abort()
	for len(r.Holds) > 0 {
		r.Release(r.Holds[0], time.Time{})
	}
	if r.Resize.Step != nil {
		r.Resize.Stepped(time.Time{})
	}
	if r.Resize.Leaving != nil {
		r.Resize.Left()
	}
}
