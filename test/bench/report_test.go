//go:build bench

package bench_test

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// summary has every line that report has printed.
var summary []string

// target is a bound on a figure. The zero value is none.
type target struct {
	bound float64
	floor bool
}

func atMost(bound float64) target  { return target{bound: bound} }
func atLeast(bound float64) target { return target{bound: bound, floor: true} }

var noTarget target

func (t target) judge(value float64) string {
	words, met := "at most", value <= t.bound
	if t.floor {
		words, met = "at least", value >= t.bound
	}
	switch {
	case math.IsNaN(value):
		return "NOT MEASURED"
	case t == noTarget:
		return ""
	case met:
		return fmt.Sprintf("%s %g: met", words, t.bound)
	}
	return fmt.Sprintf("%s %g: MISSED", words, t.bound)
}

// report prints a figure now, and again at the end.
func report(what string, value float64, unit string, t target) {
	decimals := 2
	if value >= 100 || value == math.Trunc(value) {
		decimals = 0
	}
	line := fmt.Sprintf("%-76s %8s %-4s %s", what, strconv.FormatFloat(value, 'f', decimals, 64), unit, t.judge(value))
	summary = append(summary, line)
	fmt.Println(line)
}

func printSummary() {
	if len(summary) > 0 {
		fmt.Println("\nAll figures:")
	}
	for _, line := range summary {
		fmt.Println(line)
	}
}

// percentile interpolates between the nearest two values.
func percentile(values []float64, percent float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	rank := percent / 100 * float64(len(sorted)-1)
	below, above := sorted[int(rank)], sorted[int(math.Ceil(rank))]
	return below + (above-below)*(rank-math.Floor(rank))
}
