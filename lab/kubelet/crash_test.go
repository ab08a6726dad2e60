package kubelet

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestACrashedContainerRestartsAtOnceAndThenBacksOff(t *testing.T) {
	const s = time.Second
	for age, want := range map[time.Duration]crashLoop{
		5 * s:  {sinceStart: 5 * s, next: s},
		7 * s:  {crashes: 1, sinceCrash: s, sinceStart: s, next: 5 * s},
		13 * s: {crashes: 2, backingOff: true, sinceCrash: s, sinceStart: 7 * s, next: 9 * s},
		23 * s: {crashes: 2, sinceCrash: 11 * s, sinceStart: s, next: 5 * s},
		29 * s: {crashes: 3, backingOff: true, sinceCrash: s, sinceStart: 7 * s, next: 19 * s},
	} {
		assert.Equal(t, want, crashLoopAt(age, 6*s), "at %s", age)
	}
}
