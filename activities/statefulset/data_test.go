package statefulset

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/data"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/lab/steptest"
)

func TestOnlyAMembersNewLowIsProgress(t *testing.T) {
	r := &Resizer{}
	progresses := func(pod string, copies int) bool { return r.noteCopies(call.CopyCount{Pod: pod, Copies: copies}) }
	assert.False(t, progresses("data-2", 3))
	assert.True(t, progresses("data-2", 2))
	assert.False(t, progresses("data-2", 0), "the engine was not asked")
	assert.False(t, progresses("data-2", 3))
	assert.False(t, progresses("data-2", 2))

	// A retried call may begin with the low of a member that has gone since.
	assert.False(t, progresses("data-1", 9))
	assert.True(t, progresses("data-1", 8))
}

func TestAMemberIsNotReleasedWhileACallToItsDataServiceMayStillLand(t *testing.T) {
	s := steptest.New(t)
	s.Skip(time.Hour) // The wall clock would now give other answers.
	rollout := steptest.Rollout(t, spec.ScaleStatefulSets, `{"namespace": "search", "sets": [{"name": "data", "replicas": 2}]}`)
	rollout.Resize = ledger.Resize{Sets: []ledger.Set{{StatefulSet: "data", Size: 3}}, Leaving: &ledger.Departure{Ordinal: 2}}
	rollout.Consents = []string{"abandon:data-2"} // So the release calls no service.
	s.Store(rollout)
	r := (&Steps{Loop: s.Loop}).Resizer()
	r.rollout = s.Stored()
	require.NoError(t, r.recorder(true)(t.Context(), data.Undo{Kind: data.Migration, Name: "data-2"}))

	s.Skip(serviceTime)
	_, err := r.release(t.Context())
	require.NoError(t, err)
	assert.NotNil(t, s.Stored().Resize.Leaving)

	s.Skip(leaseSlack)
	_, err = r.release(t.Context())
	require.NoError(t, err)
	assert.Nil(t, s.Stored().Resize.Leaving)
}
