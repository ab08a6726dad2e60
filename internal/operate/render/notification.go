package render

import (
	"time"

	"github.com/tidegate/tidegate/internal/api/status"
)

// Notification shows a notification as a short message, with its causes and their remedies.
func Notification(n status.Notification) Page {
	news := "needs a person"
	switch n.Occasion {
	case status.Stuck:
		news = "is stuck"
	case status.Ended:
		news = "has ended as " + string(n.Phase)
	}
	var p Page
	p.add(0, strong, "The rollout %s %s (%s, %s)", n.Rollout, news, n.Kind, progress(n.Progress))
	if n.Message != "" {
		p.add(0, plain, "%s", n.Message)
	}
	brief := detail{groups: 5, causes: 5, remarks: 5, message: 600}
	p.pauses(n.Rollout, n.Pauses, brief, time.Time{})
	if len(n.Pauses) > brief.causes && n.Pauses[0].Reason == status.ApprovalRequired {
		p.add(0, plain, "To see and approve them all: %s", Command("approve", []string{n.Rollout}, "--all"))
	}
	p.left(status.Status{Left: n.Left, Progress: n.Progress}, brief)
	p.list(notice, "Warnings", n.Warnings, 0, brief)
	if n.Phase != status.Completed {
		p.add(0, plain, "For the whole status: %s", Command("status", []string{n.Rollout}))
	}
	return p
}
