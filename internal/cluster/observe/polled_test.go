package observe

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/decide/nodes"
)

func TestAReadingThatHangsIsWaitedForOnceAndBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := polled[int]{renewed: func() {}, read: func(ctx context.Context) (int, error) {
			<-ctx.Done()
			return 0, ctx.Err()
		}}
		began := time.Now()
		for range 3 {
			_, err := p.getWithin(t.Context(), time.Second, Patience)
			assert.ErrorIs(t, err, nodes.ErrNoAnswerYet)
		}
		assert.Equal(t, Patience, time.Since(began))

		time.Sleep(readTimeout)
		_, err := p.getWithin(t.Context(), time.Second, Patience)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		time.Sleep(readTimeout)
	})
}
