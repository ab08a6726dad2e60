package step

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/observe"
	"github.com/tidegate/tidegate/internal/plan"
	"github.com/tidegate/tidegate/internal/status"
)

func TestACallThatHangsHoldsAnEvacuationUpOnceAndBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var e errands
		calls := make(chan bool, 10)
		hang := func(ctx context.Context) error {
			calls <- true
			<-ctx.Done()
			return ctx.Err()
		}
		began := time.Now()
		for range 3 {
			assert.ErrorIs(t, e.run(t.Context(), errandKey{}, hang)(), plan.ErrNoAnswerYet)
		}
		assert.Equal(t, observe.Patience, time.Since(began))
		assert.Len(t, calls, 1)

		time.Sleep(errandTimeout)
		began = time.Now()
		assert.ErrorIs(t, e.run(t.Context(), errandKey{}, hang)(), context.DeadlineExceeded, "the failure stands while it is tried again")
		assert.Zero(t, time.Since(began))

		time.Sleep(errandTimeout + errandRest)
		works := func(context.Context) error { return nil }
		e.run(t.Context(), errandKey{}, works)
		synctest.Wait()
		assert.NoError(t, e.run(t.Context(), errandKey{}, works)())
	})
}

func TestPodsThatComeAndGoInAFencedZoneAreReportedTwiceAMinute(t *testing.T) {
	queueAt := func(second int) *Queue { return &Queue{Staying: []status.Staying{{Pod: fmt.Sprint("job-", second)}}} }
	var details Details
	reports, last := 0, 0
	for second := 1; second <= 3600; second++ {
		elapsed := time.Duration(second-last) * time.Second
		if details.due(queueAt(second), elapsed) {
			details, last, reports = details.reported(queueAt(second), elapsed), second, reports+1
		}
	}
	assert.InDelta(t, 120, reports, 6)

	assert.False(t, details.due(queueAt(last), time.Hour), "nothing has changed")
	details = details.reported(queueAt(0), time.Hour)
	assert.True(t, details.due(queueAt(1), 0), "a quiet spell ends the backing off")
}
