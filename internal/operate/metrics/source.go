package metrics

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
)

const (
	// scrapePatience is how long a scrape waits for its readings, well inside Prometheus's default of 10s.
	scrapePatience = 2 * time.Second
	// readPatience is how long a reading may go on behind the scrape that started it.
	readPatience = 20 * time.Second
	// A reading is reused for reuseFor. Until staleAfter, it also serves a scrape whose own reading is late.
	reuseFor, staleAfter = time.Second, 2 * time.Minute
)

var sourceUp = gauge("source_up", "Whether the last reading of a source of gauges succeeded.", "source")

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("tidegate_"+name, help, labels, nil)
}

type samples []prometheus.Metric

func (s *samples) add(desc *prometheus.Desc, value float64, labels ...string) {
	metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	*s = append(*s, metric)
}

func (s *samples) count(desc *prometheus.Desc, n int, labels ...string) {
	s.add(desc, float64(n), labels...)
}

func (s *samples) flag(desc *prometheus.Desc, on bool, labels ...string) {
	if on {
		s.add(desc, 1, labels...)
	} else {
		s.add(desc, 0, labels...)
	}
}

// source is something that gauges are read from, which may be slow or down.
type source struct {
	name string
	// read may add what it is sure of even if it fails.
	read func(context.Context, *samples) error

	mu      sync.Mutex
	samples samples
	err     error
	ended   time.Time
	// flight is closed when the newest reading has ended.
	flight  chan struct{}
	reading bool
}

// refresh starts a reading unless one is recent or under way, and returns a channel that its end closes.
func (s *source) refresh(ctx context.Context, log *zap.Logger) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reading || time.Since(s.ended) < reuseFor {
		return s.flight
	}
	s.flight, s.reading = make(chan struct{}), true
	go func() {
		bounded, cancel := context.WithTimeout(ctx, readPatience)
		defer cancel()
		var found samples
		err := s.read(bounded, &found)

		s.mu.Lock()
		defer s.mu.Unlock()
		if err != nil && s.err == nil && ctx.Err() == nil {
			log.Warn("cannot read a source of gauges", zap.String("source", s.name), zap.Error(err))
		}
		s.samples, s.err, s.ended, s.reading = found, err, time.Now(), false
		close(s.flight)
	}()
	return s.flight
}

func (s *source) last() samples {
	s.mu.Lock()
	defer s.mu.Unlock()
	var found samples
	recent := time.Since(s.ended) < staleAfter
	if recent {
		found = append(found, s.samples...)
	}
	found.flag(sourceUp, recent && s.err == nil, s.name)
	return found
}

// gauges collects from every source at once, so that one which is down hides no other.
type gauges struct {
	life    context.Context
	log     *zap.Logger
	sources []*source
}

// Describe describes nothing, as the series depend on what is read.
func (*gauges) Describe(chan<- *prometheus.Desc) {}

// Collect returns within scrapePatience.
func (g *gauges) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(g.life, scrapePatience)
	defer cancel()
	var collecting sync.WaitGroup
	for _, s := range g.sources {
		collecting.Go(func() {
			select {
			case <-s.refresh(g.life, g.log):
			case <-ctx.Done():
			}
			for _, metric := range s.last() {
				out <- metric
			}
		})
	}
	collecting.Wait()
}
