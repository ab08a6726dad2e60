package statefulsets

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/decide/nodes"
)

func TestAPlanDoesNotTakeItsOwnRolloutForARival(t *testing.T) {
	s := newScene()
	s.set("db", "abc", 6)
	open := *s.r
	open.ID = "grow"
	s.Ledger.Rollouts = append(s.Ledger.Rollouts, &open)

	own := s.BuildAs("grow", s.r)
	assert.Equal(t, "grow", own.AttachesTo)
	assert.Empty(t, own.Blockers)
	assert.Len(t, s.BuildAs("other", s.r).Blockers, 1)

	s.r.Spec.PauseAfter++
	changed := s.BuildAs("grow", s.r)
	assert.Empty(t, changed.AttachesTo)
	assert.Contains(t, changed.Warnings, nodes.IDTaken("grow"))
}
