//go:build bench

package bench_test

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// load is the time that the machine's cores have spent, in the kernel's ticks.
type load struct{ busy, idle float64 }

func readLoad(t testing.TB) load {
	stat, err := os.ReadFile("/proc/stat")
	require.NoError(t, err)
	var user, nice, system, idle, waiting float64
	_, err = fmt.Sscanf(string(stat), "cpu %f %f %f %f %f", &user, &nice, &system, &idle, &waiting)
	require.NoError(t, err)
	return load{user + nice + system, idle + waiting}
}

// since returns the share of the time that the cores were busy.
func (l load) since(before load) float64 {
	busy := l.busy - before.busy
	return busy / max(1, busy+l.idle-before.idle)
}

// cpuTime returns what a running process has used.
func cpuTime(t testing.TB, pid int) time.Duration {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	require.NoError(t, err)
	_, afterName, _ := strings.Cut(string(stat), ") ")
	const userAndSystem, tick = 11, 10 * time.Millisecond
	var spent time.Duration
	for _, field := range strings.Fields(afterName)[userAndSystem:][:2] {
		ticks, err := strconv.Atoi(field)
		require.NoError(t, err)
		spent += time.Duration(ticks) * tick
	}
	return spent
}

var highWater = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMiB returns a process's largest resident size so far, or 0 once it has ended. The figure that
// wait gives will not do, as it is never below the parent's.
func peakMiB(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := highWater.FindSubmatch(status)
	if match == nil {
		return 0
	}
	kib, _ := strconv.ParseFloat(string(match[1]), 64) // It is all digits.
	return kib / 1024
}

// traceGC makes a Go program log a line for each garbage collection.
const traceGC = "GODEBUG=gctrace=1"

// heapSizes matches the heap sizes in a gctrace line (start->end->live) and captures the live one. Go prints MB but means MiB.
var heapSizes = regexp.MustCompile(`\d+->\d+->(\d+) MB`)

// peakLiveHeapMiB returns the most that a collection has found live, from the log of a program that runs with traceGC.
func peakLiveHeapMiB(t testing.TB, log string) (peak float64) {
	text, err := os.ReadFile(log)
	require.NoError(t, err)
	for _, match := range heapSizes.FindAllSubmatch(text, -1) {
		live, _ := strconv.ParseFloat(string(match[1]), 64) // It is all digits.
		peak = max(peak, live)
	}
	require.Positive(t, peak, "the log shows no garbage collection")
	return peak
}
