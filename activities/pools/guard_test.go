package pools

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/lab/steptest"
)

func TestAGuardThatNeedsMoreTimeIsNoFailureAndKeepsItsLease(t *testing.T) {
	s := steptest.New(t)
	s.Store(steptest.Rollout(t, spec.ReplaceNodes, `{"pools": ["asg/web"]}`))
	s.Pool.OnGuard = func() error { return pool.ErrUnfinished }

	require.NoError(t, Keeper{s.Loop}.guardOne(t.Context(), steptest.Key, ledger.Guard{Pool: steptest.Web, Hazard: pool.ScaleIn}))

	l, err := s.LedgerStore.Read(t.Context())
	require.NoError(t, err)
	assert.True(t, l.Guarding.After(s.Now()))
}

func TestALeaseEndsEarlyOnlyForAnAnswerThatCameInTime(t *testing.T) {
	inTime, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	outOfTime, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()

	for _, answer := range []error{nil, pool.ErrRefused, pool.ErrStarting, pool.ErrNotFound, pool.StillNeededError{}} {
		assert.True(t, settled(inTime, answer), answer)
		assert.False(t, settled(outOfTime, answer), answer)
	}
	assert.False(t, settled(inTime, errors.New("connection reset")))
}
