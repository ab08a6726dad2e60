package rollout

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/lab/steptest"
)

// closingScene has a rollout with one guard left to lift. The function is one try at closing it.
func closingScene(t *testing.T) (*steptest.Scene, func() (wait.Verdict, error)) {
	s := steptest.New(t)
	closing := steptest.Rollout(t, spec.ReplaceNodes, `{"pools": ["asg/web"]}`)
	closing.Stage, closing.Guards = ledger.Closing, []ledger.Guard{{Pool: steptest.Web, Hazard: pool.ScaleIn}}
	s.Store(closing)
	return s, func() (wait.Verdict, error) {
		v, _, err := (&Steps{Loop: s.Loop}).finishClosing(t.Context(), ledger.New(), closing)
		return v, err
	}
}

func liftAtOnce(context.Context) error { return nil }

func TestDangerARolloutClosesWhileAnotherAttemptLiftsItsGuard(t *testing.T) {
	t.Parallel()
	s, tryClosing := closingScene(t)
	s.Pool.OnUnguard = func(context.Context) error {
		// The first attempt stalls here, and a second one overtakes it.
		s.Pool.OnUnguard = liftAtOnce
		v, err := tryClosing()
		require.NoError(t, err)
		assert.False(t, v.IsDone())
		assert.NotNil(t, s.Stored(), "its record keeps a later rollout from setting the guard")
		return nil
	}

	v, err := tryClosing()
	require.NoError(t, err)
	assert.True(t, v.IsDone(), "both calls have been answered, so nothing is waited for")
	assert.Nil(t, s.Stored())
}

func TestDangerALiftThatWasNotAnsweredLandsAfterTheClose(t *testing.T) {
	t.Parallel()
	s, tryClosing := closingScene(t)
	s.Pool.OnUnguard = func(context.Context) error { return context.DeadlineExceeded }
	_, err := tryClosing()
	require.ErrorIs(t, err, context.DeadlineExceeded)

	s.Pool.OnUnguard = liftAtOnce
	v, err := tryClosing()
	require.NoError(t, err)
	assert.Equal(t, wait.Blocked(), v, "a wait, and no pause")
	require.NotNil(t, s.Stored())

	s.Skip(ledger.CallLease)
	v, err = tryClosing()
	require.NoError(t, err)
	assert.True(t, v.IsDone())
	assert.Nil(t, s.Stored())
}

func TestALiftThatNeedsMoreTimeIsNoPause(t *testing.T) {
	s, tryClosing := closingScene(t)
	s.Pool.OnUnguard = func(context.Context) error { return pool.ErrUnfinished }

	v, err := tryClosing()
	require.NoError(t, err)
	assert.Equal(t, wait.Pending, v)
	assert.NotNil(t, s.Stored())
}
