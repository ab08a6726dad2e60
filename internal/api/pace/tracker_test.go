package pace

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/api/status"
)

var began = time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC)

func minute(n int) time.Time { return began.Add(time.Duration(n) * time.Minute) }

// inWaves forecasts waves of ten minutes each.
func inWaves(nodes, wave int) *Forecast {
	var finishes []time.Duration
	for i := range nodes {
		finishes = append(finishes, time.Duration(i/wave+1)*10*time.Minute)
	}
	f := NewForecast(finishes)
	f.Basis, f.Wave = "first", wave
	return &f
}

func running(done int) status.Status {
	return status.Status{Phase: status.Running, Progress: status.Progress{Done: done}}
}

func tracking(f *Forecast) *Tracker {
	tracker := &Tracker{}
	tracker.Observe(began, running(0), f, Soaks{})
	return tracker
}

// at observes a status at a minute, and returns the estimated end.
func (t *Tracker) at(n int, s status.Status) time.Time {
	t.Observe(minute(n), s, nil, Soaks{})
	return t.End(s)
}

func TestTheEndFollowsThePace(t *testing.T) {
	tracker := tracking(inWaves(8, 2))

	assert.Equal(t, minute(40), tracker.at(5, running(0)))
	assert.Equal(t, minute(50), tracker.at(20, running(0)), "the first wave is overdue, and three follow")
	assert.Equal(t, minute(65), tracker.at(20, running(1)), "half a wave has half the weight")
	assert.Equal(t, minute(80), tracker.at(20, running(2)))
	assert.Equal(t, minute(80), tracker.at(30, running(2)))
}

func TestAPauseMovesTheEndAndLeavesThePace(t *testing.T) {
	tracker := tracking(inWaves(8, 2))

	assert.Zero(t, tracker.at(5, status.Status{Phase: status.Paused}))
	assert.Equal(t, minute(140), tracker.at(105, running(0)))
	assert.Equal(t, minute(140), tracker.at(110, running(2)))
}

func TestASoakIsAddedAndLeavesThePace(t *testing.T) {
	tracker := tracking(inWaves(8, 2))

	tracker.Observe(minute(5), running(0), nil, Soaks{Ahead: time.Hour})
	assert.Equal(t, minute(100), tracker.End(running(0)))
	tracker.Observe(minute(10), running(0), nil, Soaks{Ends: minute(70)})
	assert.Equal(t, minute(100), tracker.End(running(0)))
	assert.Equal(t, minute(100), tracker.at(70, running(2)))
}

func TestSkippedNodesTakeNoTime(t *testing.T) {
	s := running(0)
	s.Progress.Skipped = 4
	assert.Equal(t, minute(20), tracking(inWaves(8, 2)).at(0, s))
}

func TestANewForecastStartsAfresh(t *testing.T) {
	tracker, wider := tracking(inWaves(8, 2)), inWaves(6, 6)
	wider.Basis = "second"

	tracker.Observe(minute(30), running(2), wider, Soaks{})
	tracker.Observe(minute(35), running(2), wider, Soaks{})

	assert.Equal(t, minute(40), tracker.End(running(2)))
}

func TestWithNoBootTimeTheFirstNodeSetsThePace(t *testing.T) {
	forecast := inWaves(8, 2)
	forecast.BootUnknown = true
	tracker := tracking(forecast)

	assert.Zero(t, tracker.at(5, running(0)))
	assert.Equal(t, minute(120), tracker.at(30, running(1)))
}

func TestNoEndIsGivenThatCannotBeKnown(t *testing.T) {
	for _, phase := range status.Phases {
		end := tracking(inWaves(8, 2)).at(1, status.Status{Phase: phase})
		assert.Equal(t, phase != status.Running, end.IsZero(), phase)
	}
	s := running(0)
	s.Pauses = []status.Pause{{AutoResume: true}}
	assert.NotZero(t, tracking(inWaves(8, 2)).at(1, s))
	s.Pauses = append(s.Pauses, status.Pause{})
	assert.Zero(t, tracking(inWaves(8, 2)).at(1, s), "a pause waits for a person")
	assert.Zero(t, tracking(nil).at(1, running(0)), "there is no forecast")
}

func TestALargeForecastStaysSmall(t *testing.T) {
	forecast := inWaves(5000, 500)

	assert.Len(t, forecast.Milestones, maxMilestones)
	assert.Equal(t, minute(200), tracking(forecast).at(20, running(500)))
}
