package step

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/observe"
	"github.com/tidegate/tidegate/internal/pool"
)

// slowPool has no members, and takes long to say so.
type slowPool struct{ pool.Provider }

func (slowPool) Describe(context.Context, string) (*pool.State, error) {
	time.Sleep(callLease + time.Second)
	return &pool.State{}, nil
}

func TestASpareHasNotVanishedForMissingFromAReadingThatIsOlder(t *testing.T) {
	kube := kubernetes.NewForConfigOrDie(&rest.Config{Host: "127.0.0.1:0"}) // It is never called.
	synctest.Test(t, func(t *testing.T) {
		world := observe.NewWorld(observe.Config{Kube: kube, Clouds: observe.Clouds{Providers: map[string]pool.Provider{"asg": slowPool{}}}})
		launched := &task{h: &hold.Hold{SpareSince: time.Now()}}
		for _, want := range []bool{false, true} {
			state, err := world.FreshPool(t.Context(), "asg/web")
			require.NoError(t, err)
			assert.Equal(t, want, launched.vanished(subject{state: state}))
		}
	})
}

func TestARolloutAtWorkSpacesItsTurnsUntilAHoldEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const cost = 10 * time.Millisecond
		advance := paced(func(_ context.Context, _ *hold.Book, rollout *hold.Rollout) (verdict, *Queue, error) {
			time.Sleep(cost)
			return verdict{}, &Queue{Holds: make([]int, len(rollout.Holds))}, nil
		})
		wait := func(holds int) time.Duration {
			v, _, err := advance(t.Context(), nil, &hold.Rollout{Holds: make([]*hold.Hold, holds)})
			require.NoError(t, err)
			return v.soon
		}

		assert.Zero(t, wait(2))
		assert.Equal(t, restATurn*cost, wait(2))
		time.Sleep(restATurn * cost)
		assert.Zero(t, wait(2), "once it is due")
		assert.Zero(t, wait(1), "after a hold has ended")
		assert.Zero(t, wait(0))
		assert.Zero(t, wait(0), "with nothing in flight")
	})
}
