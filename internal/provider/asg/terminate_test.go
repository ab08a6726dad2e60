package asg

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/lab/cloud"
)

const terminateCall = "TerminateInstanceInAutoScalingGroup"

func TestALostTerminateReplyShrinksTheGroupOnce(t *testing.T) {
	w := newWorld(t, cloud.Group{TerminationHook: true})
	t.Setenv("AWS_MAX_ATTEMPTS", "5")
	w.aws.SetLag(lag)
	w.inject(cloud.LostReply, terminateCall, cloud.Always)
	id := w.aws.Instances()[0].ID
	for _, want := range []bool{true, false} {
		terminated, err := New(loadDefault).Terminate(t.Context(), "web", id, true)
		require.NoError(t, err)
		assert.Equal(t, want, terminated)
	}
	assert.Len(t, w.aws.Calls(terminateCall), 1)
	assert.Equal(t, 2, w.settings().Size)
}

func TestOverlappingAttemptsShrinkTheGroupOnce(t *testing.T) {
	w := newWorld(t, cloud.Group{TerminationHook: true})
	w.aws.SetLag(lag)
	id := w.aws.Instances()[0].ID
	var acted atomic.Int32
	var attempts sync.WaitGroup
	for range 4 {
		attempts.Go(func() {
			terminated, err := w.p.Terminate(t.Context(), "web", id, true)
			if assert.NoError(t, err) && terminated {
				acted.Add(1)
			}
		})
	}
	attempts.Wait()
	assert.EqualValues(t, 1, acted.Load())
	assert.Equal(t, 2, w.settings().Size)
}

func TestAFailedTerminateIsNotRetried(t *testing.T) {
	for _, fault := range []cloud.Fault{cloud.Throttled, cloud.Failing, cloud.Busy} {
		w := newWorld(t, cloud.Group{})
		w.inject(fault, terminateCall, 1)
		terminated, err := w.p.Terminate(t.Context(), "web", w.aws.Instances()[0].ID, true)
		require.Error(t, err)
		assert.NotErrorIs(t, err, pool.ErrRefused)
		assert.False(t, terminated)
		assert.Len(t, w.aws.Calls(terminateCall), 1)
	}
}

func TestTerminateLeavesAnotherGroupsInstanceAlone(t *testing.T) {
	w := newWorld(t, cloud.Group{})
	terminated, err := w.p.Terminate(t.Context(), "db", w.aws.Instances()[0].ID, true)
	require.NoError(t, err)
	assert.False(t, terminated)
	assert.Empty(t, w.aws.Calls(terminateCall))
}

func TestTerminateIsRefusedAtTheMinimumAndOnStandby(t *testing.T) {
	w := newWorld(t, cloud.Group{Min: 3})
	id := w.aws.Instances()[0].ID
	_, err := w.p.Terminate(t.Context(), "web", id, true)
	assert.ErrorIs(t, err, pool.ErrRefused)
	assert.EqualError(t, err, "terminate "+id+" in asg/web: refused: the group is at its minimum size; lower the minimum first")

	require.NoError(t, w.aws.SetState(id, cloud.Standby))
	_, err = w.p.Terminate(t.Context(), "web", id, false)
	assert.ErrorIs(t, err, pool.ErrRefused)
	assert.ErrorContains(t, err, "Standby")
}
