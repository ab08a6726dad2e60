package ledger

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/api/status"
)

func TestOnlyNodesThatEndSkippedAreLeft(t *testing.T) {
	r := &Rollout{}
	skipped, late := &Hold{Node: "skipped", Revoked: Skipped}, &Hold{Node: "late"}
	r.NoteLeft("skipped", "first")
	r.NoteLeft("skipped", "second")
	r.NoteLeft("late", "too late")

	r.Release(skipped, time.Time{})
	r.Release(late, time.Time{})

	assert.Equal(t, []status.Left{{Node: "skipped", Cause: "first"}}, r.Left)
}

func TestTheListOfLeftNodesIsBounded(t *testing.T) {
	r := &Rollout{}
	for i := range 2 * maxLeft {
		r.NoteLeft(fmt.Sprint(i), strings.Repeat("x", 10*maxLeftCause))
	}
	assert.Len(t, r.Left, maxLeft)
	assert.Len(t, []rune(r.Left[0].Cause), maxLeftCause)
}
