package call

import (
	"github.com/tidegate/tidegate/internal/api/status"
)

// NotifyWorkflow delivers one notification. Its ID holds the notification's key, so that only one worker can start it.
const NotifyWorkflow = "Notify"

// Deliver sends a notification to its receiver.
var Deliver = Activity[Delivery, struct{}]{Name: "Deliver", Waits: true}

// Delivery is a notification with the name that the policy gives its receiver.
type Delivery struct {
	Receiver     string              `json:"receiver"`
	Notification status.Notification `json:"notification"`
}
