package node

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/cluster/observe"
)

// slowPool has no machines, and takes long to say so.
type slowPool struct{ pool.Provider }

func (slowPool) Describe(context.Context, string) (*pool.State, error) {
	time.Sleep(ledger.CallLease + time.Second)
	return &pool.State{}, nil
}

func TestAReplacementHasNotVanishedForMissingFromAReadingThatIsOlder(t *testing.T) {
	kube := kubernetes.NewForConfigOrDie(&rest.Config{Host: "127.0.0.1:0"}) // It is never called.
	synctest.Test(t, func(t *testing.T) {
		world := observe.NewWorld(observe.Config{Kube: kube, Clouds: observe.Clouds{Providers: map[string]pool.Provider{"asg": slowPool{}}}})
		launched := &task{h: &ledger.Hold{ReplacementSince: time.Now()}}
		for _, want := range []bool{false, true} {
			state, err := world.FreshPool(t.Context(), "asg/web")
			require.NoError(t, err)
			assert.Equal(t, want, launched.replacementGone(subject{state: state}))
		}
	})
}
