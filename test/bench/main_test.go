//go:build bench

// Package bench_test measures tidegate and its peers in the lab. make bench runs it, on Linux.
//
// A benchmark fails when a run goes wrong or the referee objects. A missed target is only printed,
// since it depends on the machine.
package bench_test

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/lab/labtest"
)

var runs = flag.Int("runs", 3, "how many runs make a median")

func TestMain(m *testing.M) {
	labtest.Main(m)
	printSummary()
}

// series is one thing to measure, with the results of its runs.
type series[T fmt.Stringer] struct {
	name string
	run  func(*trial) T
	// limit, if set, bounds the number of runs of something that takes long.
	limit int

	mu      sync.Mutex
	results []T
}

func (s *series[T]) runs() int { return min(*runs, cmp.Or(s.limit, *runs)) }

// median returns that of one figure. It is not a number unless every run has succeeded.
func (s *series[T]) median(figure func(T) float64) float64 {
	if len(s.results) < s.runs() {
		return math.NaN()
	}
	var values []float64
	for _, result := range s.results {
		values = append(values, figure(result))
	}
	return percentile(values, 50)
}

// measure prints each run as it ends. The series take turns, with at most atOnce runs under way, so
// that all of them meet the same load.
func measure[T fmt.Stringer](b *testing.B, atOnce int, all ...*series[T]) {
	require.Positive(b, *runs, "RUNS")
	b.ReportMetric(0, "ns/op")
	var running sync.WaitGroup
	slots := make(chan struct{}, atOnce)
	for i := 1; i <= *runs; i++ {
		for _, s := range all {
			if i > s.runs() {
				continue
			}
			slots <- struct{}{}
			t := &trial{TB: b, name: fmt.Sprintf("%s, run %d", s.name, i), prepared: make(chan struct{})}
			running.Go(func() {
				defer func() { <-slots }()
				defer t.end()
				result := s.run(t)
				fmt.Printf("  %s: %s; the machine was %.0f%% busy\n", t.name, result, 100*readLoad(t).since(t.load))
				if t.end(); !t.Failed() {
					s.mu.Lock()
					defer s.mu.Unlock()
					s.results = append(s.results, result)
				}
			})
			// Setting a lab up takes a whole core, so two at once would disturb the runs that are being timed.
			<-t.prepared
		}
	}
	running.Wait()
}

// trial is one run. It can fail and clean up by itself, which a benchmark's goroutines cannot.
type trial struct {
	testing.TB
	name     string
	prepared chan struct{}
	once     sync.Once
	load     load
	failed   atomic.Bool
	cleanups []func()
}

// begin says that the set-up is over.
func (t *trial) begin() {
	t.load = readLoad(t)
	t.once.Do(func() { close(t.prepared) })
}

func (t *trial) end() {
	t.once.Do(func() { close(t.prepared) })
	cleanups := t.cleanups
	t.cleanups = nil
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
}

func (t *trial) Cleanup(cleanup func()) { t.cleanups = append(t.cleanups, cleanup) }
func (t *trial) Failed() bool           { return t.failed.Load() }

func (t *trial) Errorf(format string, args ...any) {
	t.failed.Store(true)
	t.TB.Errorf("%s: %s", t.name, fmt.Sprintf(format, args...))
}

func (t *trial) FailNow() {
	t.failed.Store(true)
	t.Fail()
	runtime.Goexit()
}
