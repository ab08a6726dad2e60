package pools

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/lab/steptest"
)

func TestDangerALateAttemptLiftsALaterRolloutsGuard(t *testing.T) {
	for _, hazard := range []string{pool.Rebalance, pool.ScaleIn} {
		t.Run(hazard, func(t *testing.T) {
			s := steptest.New(t)
			closing := steptest.Rollout(t, spec.ReplaceNodes, `{"pools": ["asg/web"]}`)
			closing.Stage, closing.Guards = ledger.Closing, []ledger.Guard{{Pool: steptest.Web, Hazard: hazard}}
			s.Store(closing)
			lifts := 0
			s.Pool.OnUnguard = func(ctx context.Context) error {
				lifts++
				end, _ := ctx.Deadline()
				assert.WithinDuration(t, time.Now(), end, ledger.CallTimeout, "the call needs a deadline within CallTimeout")
				return nil
			}
			keeper := Keeper{s.Loop}

			_, err := keeper.Unguard(t.Context(), closing)
			require.NoError(t, err)
			require.Equal(t, 1, lifts)

			s.Change(func(_ *ledger.Ledger, r *ledger.Rollout) { r.Run, r.Stage = "later", ledger.Active })
			_, err = keeper.Unguard(t.Context(), closing)
			require.ErrorIs(t, err, wait.ErrChanged)
			assert.Equal(t, 1, lifts)
		})
	}
}
