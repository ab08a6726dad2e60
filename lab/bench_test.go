package lab_test

import (
	"testing"

	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

// BenchmarkSmallLab is the fixed cost of one end-to-end test.
func BenchmarkSmallLab(b *testing.B) { benchmarkLab(b, 3, 3) }

func BenchmarkThousandNodes(b *testing.B) { benchmarkLab(b, 1000, 1000) }

func benchmarkLab(b *testing.B, nodes int, pods int32) {
	for b.Loop() {
		once := &scoped{TB: b}
		labtest.New(once, labtest.Options{Nodes: nodes}).Deploy(workload.Deployment("web", pods))
		once.end()
	}
}

// scoped runs cleanups after each iteration, where a benchmark would keep them all for its end.
type scoped struct {
	testing.TB
	cleanups []func()
}

func (s *scoped) Cleanup(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

func (s *scoped) end() {
	for i := len(s.cleanups) - 1; i >= 0; i-- {
		s.cleanups[i]()
	}
}
