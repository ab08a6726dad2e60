package asg

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/lab/cloud"
)

func TestGuardChangesOnlyWhatIsOurs(t *testing.T) {
	w := newWorld(t, cloud.Group{Suspended: []string{"ScheduledActions"}, Tags: map[string]cloud.Tag{"team": {Value: "search", Propagate: true}}})
	before := w.settings()
	require.NoError(t, w.p.Guard(t.Context(), "web", "AZRebalance"))
	assert.Equal(t, []string{"ScheduledActions", "AZRebalance"}, w.settings().Suspended)
	assert.Equal(t, cloud.Tag{Value: "AZRebalance"}, w.settings().Tags["tidegate.dev/suspended"])
	require.NoError(t, w.p.Unguard(t.Context(), "web", "AZRebalance"))
	assert.Equal(t, before, w.settings())

	assert.EqualError(t, w.p.Guard(t.Context(), "web", "Launch"), "asg/web has no hazard Launch")
}

func TestSomebodyElsesSuspensionStays(t *testing.T) {
	w := newWorld(t, cloud.Group{Suspended: []string{"AZRebalance"}})
	before := w.settings()
	require.NoError(t, w.p.Guard(t.Context(), "web", "AZRebalance"))
	assert.Empty(t, w.state().Guards)
	require.NoError(t, w.p.Unguard(t.Context(), "web", "AZRebalance"))
	assert.Equal(t, before, w.settings())
}

func TestAnInterruptedGuardNeverLeavesAnUnmarkedSuspension(t *testing.T) {
	for _, action := range []string{"CreateOrUpdateTags", "SuspendProcesses", "ResumeProcesses", "DeleteTags"} {
		for _, fault := range []cloud.Fault{cloud.Failing, cloud.LostReply} {
			t.Run(action+" "+string(fault), func(t *testing.T) {
				w := newWorld(t, cloud.Group{})
				before := w.settings()
				w.inject(fault, action, cloud.Always)
				err := w.p.Guard(t.Context(), "web", "AZRebalance")
				if err == nil {
					err = w.p.Unguard(t.Context(), "web", "AZRebalance")
				}
				require.ErrorContains(t, err, action)
				w.aws.Heal()
				require.NoError(t, newProvider().Unguard(t.Context(), "web", "AZRebalance"))
				assert.Equal(t, before, w.settings())
			})
		}
	}
}

func TestADeletedGroupLeavesNothingToUndo(t *testing.T) {
	w := newWorld(t, cloud.Group{WarmPool: 1})
	order := w.order(zoneA)
	require.NoError(t, w.aws.RemoveGroup("web"))
	assert.NoError(t, w.p.Unguard(t.Context(), "web", "AZRebalance"))
	assert.ErrorIs(t, w.p.Guard(t.Context(), "web", "AZRebalance"), pool.ErrNotFound)
	for _, order.Blind = range []bool{true, false} {
		assert.Empty(t, w.withdraw(order))
		_, err := w.p.Launch(t.Context(), "web", order, pool.Need{})
		assert.ErrorIs(t, err, pool.ErrNotFound)
	}
}
