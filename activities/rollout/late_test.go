package rollout

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/decide/nodes"
	"github.com/tidegate/tidegate/lab/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m) }

func TestAttemptsThatTemporalHasGivenUpOnChangeNothing(t *testing.T) {
	l := labtest.New(t, labtest.Options{Nodes: 1})
	r := &Steps{Loop: &wait.Loop{World: observe.NewWorld(observe.Config{Kube: l.Kube, Namespace: "tidegate"})}}
	key, node := ledger.Key{ID: "web", Run: "second"}, l.NodeNames()[0]
	stored := ledger.New()
	stored.Rollouts = []*ledger.Rollout{{Key: key, Stage: ledger.Active}}
	require.NoError(t, r.LedgerStore.Replace(l.Context(), stored))
	require.NoError(t, r.applyMarks(l.Context(), key, ledger.Active, []nodes.Marking{{Node: node, Target: true}}))
	control := func(signal status.Signal, second int64) string {
		reply, err := r.Control(l.Context(), call.Command{Rollout: key, Signal: signal, At: time.Unix(second, 0)})
		require.NoError(t, err)
		return reply.Rejected
	}

	require.NoError(t, r.unmark(l.Context(), key.ID))
	assert.True(t, mark.Targeted(l.Node(node)), "after the Close of an earlier rollout with this ID")

	require.NoError(t, r.applyMarks(l.Context(), ledger.Key{ID: key.ID, Run: "first"}, ledger.Active, []nodes.Marking{{Node: node}}))
	assert.True(t, mark.Targeted(l.Node(node)), "after the marks of that rollout")

	require.NoError(t, r.applyMarks(l.Context(), key, ledger.Opening, []nodes.Marking{{Node: node}}))
	assert.True(t, mark.Targeted(l.Node(node)), "after the marks of an earlier stage")

	assert.Empty(t, control(status.SignalPause, 2))
	assert.Equal(t, "a later signal has overtaken it", control(status.SignalResume, 1))
	assert.Empty(t, control(status.SignalPause, 2), "a repeat")

	require.NoError(t, r.Abort(l.Context(), key))
	assert.Equal(t, call.PauseTooLate, control(status.SignalPause, 3))
}
