package render

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/api/status"
)

func TestWhatWasLeftIsInTheStatusTheReportAndTheNotification(t *testing.T) {
	st := status.Status{ID: "web", Phase: status.Partial, Left: []status.Left{{Node: "n1", Cause: "skipped by ops"}}}
	for _, page := range []Page{
		Screen{}.Status(st, time.Time{}),
		Report(status.Report{Status: st}, time.Time{}),
		Notification(status.Notification{Occasion: status.Ended, Left: st.Left}),
	} {
		assert.Contains(t, Screen{}.Text(page), "n1: skipped by ops")
	}
}

func TestAReportSaysWhoStartedTheRolloutAndWhy(t *testing.T) {
	st := status.Status{Spec: []byte(`{"by": "ops", "reason": "a new kernel"}`)}
	assert.Contains(t, Screen{}.Text(Report(status.Report{Status: st}, time.Time{})), "Started by ops. Reason: a new kernel")
}

func TestANotificationWithTooManyApprovalsOffersThemAll(t *testing.T) {
	n := status.Notification{Rollout: "web", Pauses: slices.Repeat([]status.Pause{{Reason: status.ApprovalRequired}}, 6)}
	assert.Contains(t, Screen{}.Text(Notification(n)), "tidegate approve web --all")
}
