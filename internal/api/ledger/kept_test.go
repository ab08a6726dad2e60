package ledger

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAMachineThatStaysIsNoTargetOnceItsHoldIsReleased(t *testing.T) {
	h := &Hold{Machine: Machine{Pool: "asg/web", ID: "i-1"}, Route: Evacuate}
	r := &Rollout{Work: Work{Targets: NewEntries([]Entry{h.Machine.Entry()})}}
	r.Add(h)
	r.Release(h, time.Time{})
	assert.False(t, r.Removes(h.Machine))
}
