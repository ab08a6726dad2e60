package metrics

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/zap"

	"github.com/tidegate/tidegate/internal/api/status"
)

func served(m *Metrics) string {
	recorder := httptest.NewRecorder()
	m.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return recorder.Body.String()
}

func watching(t *testing.T, sources ...*source) *Metrics {
	m := New(zap.NewNop())
	m.registry.MustRegister(&gauges{life: t.Context(), log: m.log, sources: sources})
	return m
}

func TestASourceThatHangsHoldsUpNoScrapeAndHidesNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var readings atomic.Int64
		m := watching(t, &source{name: "slow", read: func(ctx context.Context, s *samples) error {
			if readings.Add(1) == 1 {
				s.count(targets, 3, "web")
				return nil
			}
			<-ctx.Done()
			return errors.New("no reply")
		}}, &source{name: "quick", read: func(_ context.Context, s *samples) error {
			s.flag(frozen, true)
			return nil
		}})
		const reading = `tidegate_rollout_targets{rollout="web"} 3`
		assert.Contains(t, served(m), reading)

		time.Sleep(30 * time.Second)
		began := time.Now()
		assert.Contains(t, served(m), reading, "a reading that is only late")
		assert.Equal(t, scrapePatience, time.Since(began))
		served(m)
		assert.EqualValues(t, 2, readings.Load(), "scrapes share the reading that is under way")

		time.Sleep(30 * time.Second)
		down := served(m)
		assert.NotContains(t, down, reading)
		assert.Contains(t, down, `tidegate_source_up{source="slow"} 0`)
		assert.Contains(t, down, "tidegate_frozen 1")
	})
}

func TestRolloutsPastTheLimitAreCountedButNotNamed(t *testing.T) {
	now := time.Now()
	found := make([]status.Status, 3*maxNamed)
	for i := range found {
		found[i] = status.Status{ID: fmt.Sprint("r\"", i), Kind: "ReplaceNodes", Phase: status.Paused, MorePauses: 7, Pauses: []status.Pause{
			{Reason: status.PDBBlocked, Since: now.Add(-time.Minute)}, {Reason: status.PDBBlocked, Since: now.Add(-time.Hour)}, {Reason: status.Frozen},
		}}
	}
	found[1] = status.Status{ID: "data", Kind: "ScaleStatefulSets", Phase: status.Running, Progress: status.Progress{Total: 4, Done: 1}}
	page := served(watching(t, &source{read: func(_ context.Context, s *samples) error {
		s.rollouts(found, now)
		return nil
	}}))
	assert.Contains(t, page, `tidegate_rollouts{kind="ReplaceNodes",phase="Paused"} 299`)
	assert.Contains(t, page, `tidegate_rollout_targets_done{rollout="data"} 1`)
	assert.Equal(t, maxNamed, strings.Count(page, "tidegate_rollout_phase{"))
	assert.Contains(t, page, `tidegate_pauses{reason="PDBBlocked",rollout="r\"0"} 2`)
	assert.Contains(t, page, `tidegate_pauses{reason="Unlisted",rollout="r\"0"} 7`)
	assert.Contains(t, page, `tidegate_pause_age_seconds{reason="PDBBlocked",rollout="r\"0"} 3600`)
	assert.NotContains(t, page, `tidegate_pause_age_seconds{reason="Frozen"`, "an unknown age is not zero")
}

func TestTheSDKsMetricsMayChangeTheirLabelsAndAreBounded(t *testing.T) {
	m := New(zap.NewNop())
	base := m.SDK().WithTags(map[string]string{"namespace": "a"})
	base.Counter("temporal_request").Inc(1)
	base.Counter("temporal_request").Inc(2)
	base.WithTags(map[string]string{"namespace": "b", "operation": "Poll"}).Counter("temporal_request").Inc(5)
	base.Timer("temporal_request_latency").Record(1500 * time.Millisecond)
	for i := range 2 * maxSDKSeries {
		base.WithTags(map[string]string{"workflow_type": fmt.Sprint(i)}).Gauge("temporal_flood").Update(1)
	}
	page := served(m)
	assert.Contains(t, page, `temporal_request_total{namespace="a"} 3`)
	assert.Contains(t, page, `temporal_request_total{namespace="b",operation="Poll"} 5`)
	assert.Contains(t, page, `temporal_request_latency_seconds_sum{namespace="a"} 1.5`)
	assert.Equal(t, maxSDKSeries-3, strings.Count(page, "temporal_flood{"))
}
