// Package metrics is what a worker tells Prometheus. Its gauges are read from Temporal and the cluster
// when it is scraped, so every worker gives the same values, also just after its start. The names and
// labels are kept for good.
package metrics

import (
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.uber.org/zap"

	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/operate/roster"
)

// Metrics are those of one worker. It serves them over HTTP.
type Metrics struct {
	http.Handler
	registry *prometheus.Registry
	log      *zap.Logger
	sdk      *sdkSeries
	steps    *stepTimer
}

// New returns a worker's metrics, which lack the gauges until Watch is called.
func New(log *zap.Logger) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry(), log: log, sdk: newSDKSeries(), steps: newStepTimer()}
	m.registry.MustRegister(m.sdk, m.steps.durations, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.Handler = promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{ErrorLog: zap.NewStdLog(log), ErrorHandling: promhttp.ContinueOnError})
	return m
}

// SDK takes the metrics of a Temporal client and its workers.
func (m *Metrics) SDK() client.MetricsHandler { return sdkHandler{series: m.sdk} }

// Interceptor times the steps that a Temporal worker runs.
func (m *Metrics) Interceptor() interceptor.WorkerInterceptor { return m.steps }

// Watch adds the gauges. Nothing is read for them but at a scrape, and nothing once ctx has ended.
func (m *Metrics) Watch(ctx context.Context, world *observe.World, temporal *roster.Inquirer) {
	c := cluster{world}
	m.registry.MustRegister(&gauges{life: ctx, log: m.log, sources: []*source{
		{name: "temporal", read: func(ctx context.Context, s *samples) error { return readRollouts(ctx, temporal, s) }},
		{name: "ledger", read: c.readLedger},
		{name: "policy", read: c.readPolicy},
		{name: "budgets", read: c.readBudgets},
		{name: "zones", read: c.readZones},
	}})
}
