package pools

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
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
		assert.True(t, answeredInTime(inTime, answer), answer)
		assert.False(t, answeredInTime(outOfTime, answer), answer)
	}
	assert.False(t, answeredInTime(inTime, errors.New("connection reset")))
}

func TestARolloutWaitsOutAClosingOnesLeaseAndThenNamesIt(t *testing.T) {
	s := steptest.New(t)
	guard := ledger.Guard{Pool: steptest.Web, Hazard: pool.ScaleIn}
	s.Store(steptest.Rollout(t, spec.ReplaceNodes, `{"pools": ["asg/web"]}`))
	s.Change(func(l *ledger.Ledger, _ *ledger.Rollout) {
		closing := steptest.Rollout(t, spec.ReplaceNodes, `{"pools": ["asg/web"]}`)
		closing.ID, closing.Stage, closing.Guards = "earlier", ledger.Closing, []ledger.Guard{guard}
		l.Rollouts = append(l.Rollouts, closing)
	})

	tries := 0
	result, err := s.Until(t.Context(), call.Memo{}, func(ctx context.Context) (wait.Verdict, error) {
		tries++
		s.Skip(ledger.CallLease)
		return wait.Pending, Keeper{s.Loop}.guardOne(ctx, steptest.Key, guard)
	})

	require.NoError(t, err)
	assert.Equal(t, 3, tries, "each try stands for one lease")
	require.Len(t, result.Blockers, 1)
	assert.Equal(t, status.CompetingController, result.Blockers[0].Reason)
	assert.Equal(t, "rollout earlier is still putting back the settings of asg/web", result.Blockers[0].Message)
}
