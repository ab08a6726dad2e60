//go:build long

package test_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/lab/proxy"
)

// playAll plays a small rollout that makes the faults' kind of write, and sees that each of them strikes.
func playAll(t *testing.T, faults ...fault) {
	s := scene{job: replaceFirst, budget: 2, bySize: faults[0].write == proxy.Resize, faults: faults}
	if faults[0].write == proxy.Scale {
		s.job = renameSet
	}
	assert.Equal(t, faults, play(t, s))
}

func TestAWorkerMayBeKilledJustBeforeAndJustAfterEachKindOfWrite(t *testing.T) {
	t.Parallel()
	for _, write := range []proxy.Write{
		proxy.Ledger, proxy.Mark, proxy.Cordon, proxy.PodPatch, proxy.Eviction, proxy.Scale,
		proxy.Launch, proxy.Resize, proxy.Terminate, proxy.Tag, proxy.Suspend, proxy.Resume, proxy.Untag,
		proxy.Protect, proxy.ProtectNew,
	} {
		t.Run(string(write), func(t *testing.T) {
			playAll(t, fault{write: write, nth: 1, blow: killBefore, upset: nothingElse}, fault{write: write, nth: 2, blow: killAfter, upset: nothingElse})
		})
	}
}

func TestAMinutesOutageInMidDrainOnlyDelaysARollout(t *testing.T) {
	t.Parallel()
	for _, outage := range []upset{crashTemporal, crashAPIServer, throttleAWS} {
		t.Run(string(outage), func(t *testing.T) {
			playAll(t, fault{write: proxy.Eviction, nth: 1, blow: unharmed, upset: outage, outage: time.Minute})
		})
	}
}

func TestTerminateLeavesNothingAtAnyStepThoughAnOldAttemptRunsOn(t *testing.T) {
	t.Parallel()
	for _, write := range []proxy.Write{proxy.Mark, proxy.Suspend, proxy.Launch, proxy.Resize, proxy.Cordon, proxy.PodPatch, proxy.Eviction, proxy.Terminate, proxy.Scale} {
		for _, end := range []upset{terminateRollout, terminateNodes} {
			if end == terminateNodes && (write == proxy.Mark || write == proxy.Suspend || write == proxy.Scale) {
				continue // These are the rollout's own writes.
			}
			t.Run(fmt.Sprint(end, " at ", write), func(t *testing.T) {
				f := fault{write: write, nth: 1, blow: freezeBefore, upset: end}
				if write.ToAWS() {
					f.blow = landLate
				}
				playAll(t, f)
			})
		}
	}
}

func TestAnEvacuationEndedDuringRestoreNamesTheNodeThatItKeeps(t *testing.T) {
	t.Parallel()
	for _, end := range []upset{terminateRollout, abortRollout} {
		t.Run(string(end), func(t *testing.T) {
			// The evacuation's first cordon comes during the restore, when it removes the node that it added.
			faults := []fault{{write: proxy.Cordon, nth: 1, blow: killAfter, upset: end}}
			assert.Equal(t, faults, play(t, scene{job: evacuation, budget: 1, faults: faults}))
		})
	}
}

func TestAWriteThatLandsLateIsNotLeftBehind(t *testing.T) {
	t.Parallel()
	for name, f := range map[string]fault{
		"a size, after its repeat has been used":           {write: proxy.Resize, nth: 3, blow: landLate, upset: nothingElse},
		"a suspension, after its rollout has been undone":  {write: proxy.Suspend, nth: 1, blow: outliveKill, upset: terminateRollout},
		"a pod's patch, after its rollout has been undone": {write: proxy.PodPatch, nth: 1, blow: outliveKill, upset: terminateRollout},
		"a mark, after its rollout has been recovered":     {write: proxy.Mark, nth: 1, blow: outliveKill, upset: terminateRollout},
	} {
		t.Run(name, func(t *testing.T) { playAll(t, f) })
	}
}
