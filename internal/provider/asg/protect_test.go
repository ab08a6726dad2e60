package asg

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/smithy-go/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/lab/cloud"
)

func (w world) protected() []string {
	var ids []string
	for _, i := range w.aws.Instances() {
		if i.Protected {
			ids = append(ids, i.ID)
		}
	}
	return ids
}

func (w world) awaitInService(id string) {
	require.Eventually(w, func() bool {
		i, _ := w.aws.Instance(id)
		return i.State == cloud.Running
	}, time.Minute, 10*time.Millisecond)
}

func TestOnlyOurOwnProtectionIsLifted(t *testing.T) {
	w := newWorld(t, cloud.Group{Size: 1000})
	for _, i := range w.aws.Instances()[:100] {
		require.NoError(t, w.aws.SetProtected(i.ID, true))
	}
	before, theirs := w.settings(), w.protected()

	require.NoError(t, w.p.Guard(t.Context(), "web", pool.ScaleIn))
	arrival := w.launch(w.order(zoneA)).Machine
	assert.Len(t, w.protected(), 1001, "an arrival is protected from its launch")
	assert.Len(t, w.aws.Calls("SetInstanceProtection"), 18)
	for _, tag := range w.settings().Tags {
		assert.LessOrEqual(t, len(tag.Value), 256)
	}

	w.awaitInService(arrival)
	require.NoError(t, w.restarted().p.Unguard(t.Context(), "web", pool.ScaleIn))
	assert.Equal(t, theirs, w.protected())
	before.Size++
	assert.Equal(t, before, w.settings())
}

func TestAGroupThatProtectsItsArrivalsGoesOnDoingSo(t *testing.T) {
	w := newWorld(t, cloud.Group{ProtectNew: true})
	require.NoError(t, w.aws.SetProtected(w.aws.Instances()[0].ID, false))
	theirs := w.protected()

	require.NoError(t, w.p.Guard(t.Context(), "web", pool.ScaleIn))
	assert.Len(t, w.protected(), 3)
	arrival := w.launch(w.order(zoneA)).Machine
	require.NoError(t, w.p.Unguard(t.Context(), "web", pool.ScaleIn))

	assert.Equal(t, append(theirs, arrival), w.protected())
	assert.True(t, w.settings().ProtectNew)
}

func TestAProtectionThatItsOwnerLiftsBecomesOurs(t *testing.T) {
	w := newWorld(t, cloud.Group{})
	id := w.aws.Instances()[0].ID
	require.NoError(t, w.aws.SetProtected(id, true))
	require.NoError(t, w.p.Guard(t.Context(), "web", pool.ScaleIn))
	require.NoError(t, w.aws.SetProtected(id, false))

	require.Contains(t, w.state().Hazards, pool.ScaleIn)
	require.NoError(t, w.p.Guard(t.Context(), "web", pool.ScaleIn))
	assert.Len(t, w.protected(), 3)
	require.NoError(t, w.p.Unguard(t.Context(), "web", pool.ScaleIn))
	assert.Empty(t, w.protected())
}

func TestInterruptedProtectionIsUndoneByAnotherWorker(t *testing.T) {
	for _, action := range []string{"CreateOrUpdateTags", "UpdateAutoScalingGroup", "SetInstanceProtection", "DeleteTags"} {
		for _, fault := range []cloud.Fault{cloud.Denied, cloud.LostReply} {
			t.Run(action+" "+string(fault), func(t *testing.T) {
				w := newWorld(t, cloud.Group{})
				before := w.settings()
				w.inject(fault, action, cloud.Always)
				err := w.p.Guard(t.Context(), "web", pool.ScaleIn)
				if err == nil {
					err = w.p.Unguard(t.Context(), "web", pool.ScaleIn)
				}
				require.ErrorContains(t, err, action)
				w.aws.Heal()
				require.NoError(t, newProvider().Unguard(t.Context(), "web", pool.ScaleIn))
				assert.Equal(t, before, w.settings())
				assert.Empty(t, w.protected())
			})
		}
	}
}

func TestProtectionStaysUntilTheSizeCoversEveryInstance(t *testing.T) {
	w := newWorld(t, cloud.Group{})
	require.NoError(t, w.p.Guard(t.Context(), "web", pool.ScaleIn))
	w.update(func(g *cloud.Group) { g.Size = 1 })
	assert.Equal(t, 2, w.state().Excess)

	var needed pool.StillNeededError
	require.ErrorAs(t, w.p.Unguard(t.Context(), "web", pool.ScaleIn), &needed)
	assert.Contains(t, needed.Warning, "--desired-capacity 3")
	assert.Len(t, w.protected(), 3)

	raised, err := w.p.KeepAll(t.Context(), "web", 2, 1)
	require.NoError(t, err)
	assert.False(t, raised, "the group is not as the caller saw it")
	raised, err = w.p.KeepAll(t.Context(), "web", 1, 2)
	require.NoError(t, err)
	assert.True(t, raised)
	assert.Equal(t, 3, w.settings().Size)
	require.NoError(t, w.p.Unguard(t.Context(), "web", pool.ScaleIn))
	assert.Empty(t, w.protected())
}

func TestRebalancingIsResumedOnlyWhereItWouldEndNothing(t *testing.T) {
	for name, tt := range map[string]struct {
		launches int
		zones    []string
		uneven   string
	}{
		"one apart":           {1, []string{zoneA, zoneB, zoneC}, ""},
		"two apart":           {2, []string{zoneA, zoneB, zoneC}, "3 in us-east-1a; 1 in us-east-1b; 1 in us-east-1c"},
		"a zone is taken out": {0, []string{zoneA, zoneB}, "1 in us-east-1c, which the group no longer has"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, cloud.Group{})
			require.NoError(t, w.p.Guard(t.Context(), "web", rebalance))
			for range tt.launches {
				w.launch(w.order(zoneA))
			}
			w.update(func(g *cloud.Group) { g.Zones = tt.zones })

			err := w.p.Unguard(t.Context(), "web", rebalance)

			if tt.uneven == "" {
				require.NoError(t, err)
				assert.Empty(t, w.settings().Suspended)
				return
			}
			require.ErrorContains(t, err, tt.uneven)
			assert.Equal(t, []string{rebalance}, w.settings().Suspended)
			assert.Equal(t, []string{rebalance}, w.state().Guards)
		})
	}
}

// runOutOfTimeAt makes the nth call of one action fail, as it would once the context's deadline had passed.
func (w world) runOutOfTimeAt(action string, n int) {
	c, err := w.p.connect(w.Context())
	require.NoError(w, err)
	var calls atomic.Int64
	timeOut := middleware.InitializeMiddlewareFunc("timeOut",
		func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
			if middleware.GetOperationName(ctx) == action && calls.Add(1) == int64(n) {
				return middleware.InitializeOutput{}, middleware.Metadata{}, context.DeadlineExceeded
			}
			return next.HandleInitialize(ctx, in)
		})
	c.scaling = autoscaling.New(c.scaling.Options(), autoscaling.WithAPIOptions(func(stack *middleware.Stack) error {
		return stack.Initialize.Add(timeOut, middleware.Before)
	}))
}

func TestATimeOutAfterProgressIsUnfinishedWork(t *testing.T) {
	// Guard makes three calls of SetInstanceProtection for this group, and so does Unguard.
	const size = 3 * protectionsPerCall
	for name, c := range map[string]struct {
		action         string
		call           int
		guard, unguard error
	}{
		"before any instance is protected": {"SetInstanceProtection", 1, context.DeadlineExceeded, nil},
		"after some are protected":         {"SetInstanceProtection", 2, pool.ErrUnfinished, nil},
		"before any protection is lifted":  {"SetInstanceProtection", 4, nil, context.DeadlineExceeded},
		"after some are lifted":            {"SetInstanceProtection", 5, nil, pool.ErrUnfinished},
		"after all are lifted":             {"DeleteTags", 1, nil, pool.ErrUnfinished},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, cloud.Group{Size: size})
			before := w.settings()
			w.runOutOfTimeAt(c.action, c.call)

			require.ErrorIs(t, w.p.Guard(t.Context(), "web", pool.ScaleIn), c.guard)
			require.NoError(t, w.p.Guard(t.Context(), "web", pool.ScaleIn))
			assert.Len(t, w.protected(), size)

			require.ErrorIs(t, w.p.Unguard(t.Context(), "web", pool.ScaleIn), c.unguard)
			require.NoError(t, w.p.Unguard(t.Context(), "web", pool.ScaleIn))
			assert.Empty(t, w.protected())
			assert.Equal(t, before, w.settings())
			assert.Len(t, w.aws.Calls("SetInstanceProtection"), 6, "no batch is repeated")
		})
	}
}
