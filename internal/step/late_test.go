package step

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/lab/labtest"
	"github.com/tidegate/tidegate/internal/mark"
	"github.com/tidegate/tidegate/internal/observe"
	"github.com/tidegate/tidegate/internal/plan"
	"github.com/tidegate/tidegate/internal/status"
)

func TestMain(m *testing.M) { labtest.Main(m) }

func TestAttemptsThatTemporalHasGivenUpOnChangeNothing(t *testing.T) {
	l := labtest.New(t, labtest.Options{Nodes: 1})
	r := &Runner{World: observe.NewWorld(observe.Config{Kube: l.Kube, Namespace: "tidegate"})}
	key, node := hold.Key{ID: "web", Run: "second"}, l.NodeNames()[0]
	book := hold.NewBook()
	book.Rollouts = []*hold.Rollout{{Key: key, Stage: hold.Active}}
	require.NoError(t, r.Ledger.Replace(l.Context(), book))
	require.NoError(t, r.applyMarks(l.Context(), key, hold.Active, []plan.Marking{{Node: node, Target: true}}))
	control := func(signal status.Signal, second int64) string {
		reply, err := r.Control(l.Context(), Command{Rollout: key, Signal: signal, At: time.Unix(second, 0)})
		require.NoError(t, err)
		return reply.Rejected
	}

	require.NoError(t, r.unmark(l.Context(), key.ID))
	assert.True(t, mark.Targeted(l.Node(node)), "after the Close of an earlier rollout with this ID")

	require.NoError(t, r.applyMarks(l.Context(), hold.Key{ID: key.ID, Run: "first"}, hold.Active, []plan.Marking{{Node: node}}))
	assert.True(t, mark.Targeted(l.Node(node)), "after the marks of that rollout")

	require.NoError(t, r.applyMarks(l.Context(), key, hold.Opening, []plan.Marking{{Node: node}}))
	assert.True(t, mark.Targeted(l.Node(node)), "after the marks of an earlier stage")

	assert.Empty(t, control(status.SignalPause, 2))
	assert.Equal(t, "a later signal has overtaken it", control(status.SignalResume, 1))
	assert.Empty(t, control(status.SignalPause, 2), "a repeat")

	require.NoError(t, r.Abort(l.Context(), key))
	assert.Equal(t, PauseTooLate, control(status.SignalPause, 3))
}
