package events

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/plane"
)

func TestMain(m *testing.M) { labtest.Main(m) }

// rolling returns a cluster whose nodes are all targets of the rollout web, which drains the first few.
func rolling(nodes, holds int) (*snapshot.Cluster, state) {
	c, r := snapshot.New(), &ledger.Rollout{Key: ledger.Key{ID: "web"}}
	for i := range nodes {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("n", i), UID: types.UID(fmt.Sprint("uid", i))}}
		mark.Target(node, r.ID)
		c.Put(node)
		if i < holds {
			r.Add(&ledger.Hold{Node: node.Name, State: ledger.Cordoned})
		}
	}
	return c, state{ledger: &ledger.Ledger{Rollouts: []*ledger.Rollout{r}}}
}

func pausedOn(id, node, message string) []status.Status {
	return []status.Status{{ID: id, Pauses: []status.Pause{{Reason: status.PDBBlocked, Node: node, Message: message}}}}
}

func TestAPauseOfDaysKeepsOneEventAlive(t *testing.T) {
	l := labtest.New(t, labtest.Options{Nodes: 1})
	client, err := l.Plane.Client(plane.Worker)
	require.NoError(t, err)
	c, s := rolling(2, 0)
	w, now := newWriter(client.CoreV1()), time.Now().Truncate(time.Second)
	round := func(after time.Duration) int {
		now = now.Add(after)
		due := w.due(s, c, now)
		require.NoError(t, w.write(l.Context(), due))
		return len(due)
	}
	stored := func(reason string) corev1.Event {
		list, err := l.Kube.CoreV1().Events("default").List(l.Context(), metav1.ListOptions{FieldSelector: "source=tidegate,reason=" + reason})
		require.NoError(t, err)
		require.Len(t, list.Items, 1)
		return list.Items[0]
	}

	s.rollouts = pausedOn("web", "n1", "it needs 3\x1b[2J")
	writes := 0
	for range 3 * 24 * 60 {
		writes += round(time.Minute)
	}
	assert.Equal(t, 3*24*4, writes)
	event := stored("PDBBlocked")
	assert.WithinDuration(t, now, event.LastTimestamp.Time, renewAfter)
	assert.Equal(t, `Rollout web is paused on this node: it needs 3\x1b[2J. For the remedies, run: tidegate status web`, event.Message)

	require.NoError(t, l.Kube.CoreV1().Events("default").Delete(l.Context(), event.Name, metav1.DeleteOptions{}))
	assert.Equal(t, 1, round(renewAfter), "an Event that has expired comes back")
	s.rollouts = pausedOn("web", "n1", "it needs 2")
	assert.Equal(t, []int{0, 1}, []int{round(time.Second), round(rewordAfter)}, "new numbers wait a minute")
	assert.Contains(t, stored("PDBBlocked").Message, "it needs 2")

	s.rollouts = nil
	assert.Equal(t, []int{1, 0}, []int{round(time.Second), round(time.Hour)})
	assert.Equal(t, "n1", stored(unblocked).InvolvedObject.Name)
}

func TestOnlyNodesInFlightGetEventsAndWarningsGoFirst(t *testing.T) {
	c, s := rolling(5000, 500)
	s.pausedNodes = pausedOn("web:n499:500", "", "beyond what the rollout's status lists")
	w, now := &writer{written: map[subject]entry{}}, time.Now()
	assert.Equal(t, string(status.PDBBlocked), w.due(s, c, now)[0].reason)
	var rounds []int
	for range 11 {
		due := w.due(s, c, now)
		for _, e := range due {
			w.written[e.subject] = e
		}
		rounds = append(rounds, len(due))
	}
	assert.Equal(t, []int{50, 50, 50, 50, 50, 50, 50, 50, 50, 50, 0}, rounds)

	assert.Empty(t, w.due(s, snapshot.New(), now.Add(time.Hour)), "nodes that are gone get none")
	assert.Empty(t, w.written)
}

func BenchmarkRoundOf5000Nodes(b *testing.B) {
	c, s := rolling(5000, 500)
	w := &writer{written: map[subject]entry{}}
	for b.Loop() {
		w.due(s, c, time.Now())
	}
}
