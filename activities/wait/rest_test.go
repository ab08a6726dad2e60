package wait

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/status"
)

func TestOnlyAStepThatStandsStillRests(t *testing.T) {
	pause := Blocked(status.Blocker{Reason: status.PDBBlocked})
	moving := pause
	moving.Progressed = true
	other := Blocked(status.Blocker{Reason: status.DoNotDisrupt})
	mereWait := Blocked(status.Blocker{Reason: status.PodsNotReady, Wait: true})

	for name, c := range map[string]struct {
		// verdicts are three minutes apart.
		verdicts []Verdict
		resting  []bool
	}{
		"a pause":                     {[]Verdict{pause, pause, pause, pause}, []bool{false, false, true, true}},
		"a wait for other steps":      {[]Verdict{{Idle: true}, {Idle: true}, {Idle: true}}, []bool{false, false, true}},
		"a wait that is no pause yet": {[]Verdict{mereWait, mereWait, mereWait}, []bool{false, false, false}},
		"progress beside the pause":   {[]Verdict{pause, pause, pause, moving, pause}, []bool{false, false, true, false, false}},
		"another pause":               {[]Verdict{pause, pause, pause, other, other, other}, []bool{false, false, true, false, false, true}},
	} {
		t.Run(name, func(t *testing.T) {
			now := time.Date(2026, 1, 5, 8, 0, 0, 0, time.UTC)
			memo := call.Memo{PauseAfter: time.Hour, Stalled: now}
			var resting []bool
			for _, v := range c.verdicts {
				memo = noteRest(v, memo, show(v, memo, now), now)
				resting, now = append(resting, memo.Resting), now.Add(3*time.Minute)
			}
			assert.Equal(t, c.resting, resting)
		})
	}
}
