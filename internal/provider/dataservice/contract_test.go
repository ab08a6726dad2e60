package dataservice_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tidegate/tidegate/internal/api/data"
	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/provider/dataservice"
	"github.com/tidegate/tidegate/lab/engines"
)

const (
	namespace = "search"
	patience  = 3 * time.Minute
	period    = 50 * time.Millisecond
)

// journal plays the ledger.
type journal []data.Undo

func (j *journal) record(_ context.Context, undo data.Undo) error {
	if !slices.Contains(*j, undo) {
		*j = append(*j, undo)
	}
	return nil
}

// bench is an engine and our client of it.
type bench struct {
	engines.Engine
	service data.Service
}

func newBench(t *testing.T, kind policy.Engine, engine engines.Engine, members ...string) bench {
	t.Cleanup(engine.Close)
	b := bench{engine, open(t, kind, engine.URL())}
	b.join(t, members...)
	return b
}

func open(t *testing.T, kind policy.Engine, url string) data.Service {
	service, err := dataservice.Open(t.Context(), nil, policy.DataService{Type: kind, URL: url})
	require.NoError(t, err)
	return service
}

func member(pod string) data.Member { return data.Member{Namespace: namespace, Pod: pod} }

func move(pod string, survivors ...string) data.Move {
	m := data.Move{Member: member(pod)}
	for _, survivor := range survivors {
		m.Survivors = append(m.Survivors, member(survivor))
	}
	return m
}

func (b bench) join(t *testing.T, pods ...string) {
	var starts errgroup.Group
	for _, pod := range pods {
		starts.Go(func() error { return b.Start(t.Context(), pod) })
	}
	require.NoError(t, starts.Wait())
	for _, pod := range pods {
		b.awaitJoined(t, pod, true)
	}
}

func (b bench) leave(t *testing.T, pod string) {
	b.Stop(pod)
	b.awaitJoined(t, pod, false)
}

func (b bench) awaitJoined(t *testing.T, pod string, want bool) {
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		joined, err := b.service.Joined(t.Context(), member(pod))
		require.NoError(c, err)
		require.Equal(c, want, joined)
	}, patience, period)
}

// until repeats Empty, as the workflow does, and returns the first progress that is wanted.
func (b bench) until(t *testing.T, m data.Move, j *journal, wanted func(data.Progress) bool) (progress data.Progress) {
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		var err error
		progress, err = b.service.Empty(t.Context(), m, j.record)
		require.NoError(c, err)
		require.True(c, wanted(progress), "%+v", progress)
	}, patience, period)
	t.Logf("%s: %+v", m.Member.Pod, progress)
	return progress
}

func empty(p data.Progress) bool   { return p.Empty }
func stalled(p data.Progress) bool { return p.Why != "" && p.Held > 0 }

// release does it twice, since a reply may be lost.
func (b bench) release(t *testing.T, j *journal) {
	for range 2 {
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			require.NoError(c, b.service.Release(t.Context(), *j, j.record))
		}, patience, period)
	}
	*j = nil
}

func (b bench) requireDocuments(t *testing.T, index engines.Index) {
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		count, err := b.Count(t.Context(), index.Name)
		require.NoError(c, err)
		require.Equal(c, index.Documents, count)
	}, patience, period)
}

// obstacle keeps data from leaving data-2, for a reason that the engine puts in words.
type obstacle struct {
	raise, lift func(*testing.T)
	words       string
}

// testContract takes a cluster of data-0, data-1 and data-2 through the removal of data-2. The steps
// share the cluster, because a real one is slow to start.
func testContract(t *testing.T, b bench, block obstacle) {
	// With one copy of each shard, a member that goes too early takes documents with it.
	index := engines.Index{Name: "logs", Shards: 3, Copies: 1, Documents: 500}
	require.NoError(t, b.Load(t.Context(), index))
	removal := move("data-2", "data-0", "data-1")
	step := func(name string, run func(*testing.T, *journal)) {
		if !t.Run(name, func(t *testing.T) { run(t, &journal{}) }) {
			t.FailNow()
		}
	}

	step("a ready pod that the engine does not know is not empty", func(t *testing.T, j *journal) {
		stranger := move("other-0", "data-0")
		stranger.Member.Ready = true
		progress, err := b.service.Empty(t.Context(), stranger, j.record)
		require.NoError(t, err)
		assert.Equal(t, data.Progress{Why: "pod other-0 is ready but is not a node of the service"}, progress)
		assert.Empty(t, *j)
	})
	step("the wrong cluster is left alone", func(t *testing.T, j *journal) {
		progress, err := b.service.Empty(t.Context(), move("other-1", "other-0"), j.record)
		require.NoError(t, err)
		assert.Equal(t, data.Progress{Why: "neither pod other-1 nor any member that stays is a node of the service"}, progress)
		assert.Empty(t, *j)
	})
	step("a member that never joined is empty", func(t *testing.T, j *journal) {
		b.until(t, move("data-9", "data-0"), j, empty)
		b.release(t, j)
	})
	step("nothing changes unless it is recorded", func(t *testing.T, j *journal) {
		_, err := b.service.Empty(t.Context(), removal, func(context.Context, data.Undo) error { return assert.AnError })
		require.ErrorIs(t, err, assert.AnError)
	})
	step("a member that is down with data is not empty", func(t *testing.T, j *journal) {
		b.leave(t, "data-2")
		progress, err := b.service.Empty(t.Context(), removal, j.record)
		require.NoError(t, err)
		assert.False(t, progress.Empty)
		assert.Equal(t, 1, progress.Held)
		assert.Contains(t, b.until(t, removal, j, stalled).Why, "logs")
		b.release(t, j)
		b.join(t, "data-2")
		b.requireDocuments(t, index)
	})
	step("a stall has the engine's words and ends with its cause", func(t *testing.T, j *journal) {
		block.raise(t)
		why := b.until(t, removal, j, stalled).Why
		assert.Contains(t, why, block.words)
		assert.NotRegexp(t, `127\.0\.0\.1|headless|\n`, why)
		b.requireDocuments(t, index)

		block.lift(t)
		removal.Retry = true
		assert.Equal(t, data.Progress{Empty: true}, b.until(t, removal, j, empty))
		b.leave(t, "data-2")
		b.release(t, j)
		b.requireDocuments(t, index)
	})
}
