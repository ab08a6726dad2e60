// Package heap keeps a large cluster's caches from costing twice their size.
//
// Go collects once the garbage is as large as what is live. That suits a small heap, where it saves
// CPU, but most of a large one is caches that never shrink.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// slack is how much garbage may pile up, unless that is outside the two shares of the live heap.
	slack                  = 200 << 20
	minPercent, maxPercent = 25, 100
)

// Restrain sets the collector's pace after each collection, unless GOGC or GOMEMLIMIT does.
func Restrain() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		pace(struct{}{})
	}
}

func pace(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(percent(live[0].Value.Uint64()))
	// The next collection frees this. It holds a pointer, or it might share its memory with others.
	runtime.AddCleanup(new(*byte), pace, struct{}{})
}

func percent(live uint64) int {
	return int(min(max(100*slack/max(live, 1), minPercent), maxPercent))
}
