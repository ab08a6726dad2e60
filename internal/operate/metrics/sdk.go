package metrics

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/sdk/client"
)

const (
	// maxSDKSeries bounds the SDK's metrics, since whoever starts a workflow chooses its type, which is a label.
	maxSDKSeries = 2000
	sdkHelp      = "A metric of the Temporal Go SDK."
)

var latencyBuckets = []float64{0.01, 0.05, 0.1, 0.5, 1, 5, 10, 60, 600, 3600}

// sdkSeries holds the SDK's metrics. One name comes with several sets of labels, which a vector would refuse.
type sdkSeries struct {
	mu  sync.Mutex
	all map[string]prometheus.Metric
}

func newSDKSeries() *sdkSeries { return &sdkSeries{all: map[string]prometheus.Metric{}} }

// Describe describes nothing, as the SDK names its metrics only when it uses them.
func (*sdkSeries) Describe(chan<- *prometheus.Desc) {}

func (s *sdkSeries) Collect(out chan<- prometheus.Metric) {
	s.mu.Lock()
	all := slices.Collect(maps.Values(s.all))
	s.mu.Unlock()
	for _, metric := range all {
		out <- metric
	}
}

// sdkHandler is a client.MetricsHandler. It names metrics as Prometheus's conventions ask.
type sdkHandler struct {
	series *sdkSeries
	labels prometheus.Labels
}

func (h sdkHandler) WithTags(tags map[string]string) client.MetricsHandler {
	labels := make(prometheus.Labels, len(h.labels)+len(tags))
	maps.Copy(labels, h.labels)
	maps.Copy(labels, tags)
	return sdkHandler{h.series, labels}
}

func (h sdkHandler) Counter(name string) client.MetricsCounter {
	return sdkCounter{find(h, name+"_total", func(name string) prometheus.Counter {
		return prometheus.NewCounter(prometheus.CounterOpts{Name: name, Help: sdkHelp, ConstLabels: h.labels})
	})}
}

func (h sdkHandler) Gauge(name string) client.MetricsGauge {
	return sdkGauge{find(h, name, func(name string) prometheus.Gauge {
		return prometheus.NewGauge(prometheus.GaugeOpts{Name: name, Help: sdkHelp, ConstLabels: h.labels})
	})}
}

func (h sdkHandler) Timer(name string) client.MetricsTimer {
	return sdkTimer{find(h, name+"_seconds", func(name string) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Help: sdkHelp, ConstLabels: h.labels, Buckets: latencyBuckets})
	})}
}

// find returns a series, which it makes at its first use. One past the limit works, and is never served.
func find[M prometheus.Metric](h sdkHandler, name string, create func(name string) M) M {
	key := fmt.Sprintf("%s%q", name, h.labels) // fmt sorts a map's keys.
	h.series.mu.Lock()
	defer h.series.mu.Unlock()
	metric, ok := h.series.all[key].(M)
	if !ok {
		metric = create(name)
		if len(h.series.all) < maxSDKSeries {
			h.series.all[key] = metric
		}
	}
	return metric
}

type sdkCounter struct{ counter prometheus.Counter }

func (c sdkCounter) Inc(n int64) { c.counter.Add(float64(max(0, n))) }

type sdkGauge struct{ gauge prometheus.Gauge }

func (g sdkGauge) Update(value float64) { g.gauge.Set(value) }

type sdkTimer struct{ histogram prometheus.Histogram }

func (t sdkTimer) Record(d time.Duration) { t.histogram.Observe(d.Seconds()) }
