package rollout

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/lab/steptest"
)

// closingScene has a rollout with one guard left to lift. The function is one try of an attempt at closing it.
func closingScene(t *testing.T) (*steptest.Scene, func(*lifted) (wait.Verdict, error)) {
	s := steptest.New(t)
	closing := steptest.Rollout(t, spec.ReplaceNodes, `{"pools": ["asg/web"]}`)
	closing.Stage, closing.Guards = ledger.Closing, []ledger.Guard{{Pool: steptest.Web, Hazard: pool.ScaleIn}}
	s.Store(closing)
	return s, func(done *lifted) (wait.Verdict, error) {
		return (&Steps{Loop: s.Loop}).finishClosing(t.Context(), ledger.New(), closing, done)
	}
}

func TestDangerARolloutClosesWhileAnotherAttemptLiftsItsGuard(t *testing.T) {
	s, tryClosing := closingScene(t)
	s.Pool.OnUnguard = func(context.Context) error {
		// The first attempt stalls here, and a second one overtakes it.
		s.Pool.OnUnguard = func(context.Context) error { return nil }
		v, err := tryClosing(&lifted{})
		require.NoError(t, err)
		assert.False(t, v.IsDone())
		assert.NotNil(t, s.Stored(), "its record keeps a later rollout from setting the guard")
		return nil
	}

	v, err := tryClosing(&lifted{})
	require.NoError(t, err)
	assert.True(t, v.IsDone(), "both calls have been answered, so nothing is waited for")
	assert.Nil(t, s.Stored())
}

func TestDangerALiftThatWasNotAnsweredLandsAfterTheClose(t *testing.T) {
	s, tryClosing := closingScene(t)
	s.Pool.OnUnguard = func(context.Context) error { return context.DeadlineExceeded }
	var done lifted
	_, err := tryClosing(&done)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	s.Pool.OnUnguard = func(context.Context) error { return pool.StillNeededError{Warning: "it stays protected"} }
	v, err := tryClosing(&done)
	require.NoError(t, err)
	assert.Equal(t, wait.Blocked(), v, "a wait, and no pause")
	require.NotNil(t, s.Stored())

	s.Pool.OnUnguard = func(context.Context) error { return errors.New("throttled") }
	s.Skip(ledger.CallLease)
	v, err = tryClosing(&done)
	require.NoError(t, err, "the pool is not called again")
	assert.Equal(t, []string{"it stays protected"}, done.warnings)
	assert.True(t, v.IsDone())
	assert.Nil(t, s.Stored())
}

func TestALiftThatNeedsMoreTimeIsNoPause(t *testing.T) {
	s, tryClosing := closingScene(t)
	s.Pool.OnUnguard = func(context.Context) error { return pool.ErrUnfinished }

	v, err := tryClosing(&lifted{})
	require.NoError(t, err)
	assert.Equal(t, wait.Pending, v)
	assert.NotNil(t, s.Stored())
}
