package status

// Occasion is why a notification is sent.
type Occasion string

// The occasions.
const (
	// NeedsPerson is a pause that only a signal ends.
	NeedsPerson Occasion = "NeedsPerson"
	// Stuck is a pause that could end by itself, and has lasted for long.
	Stuck Occasion = "Stuck"
	Ended Occasion = "Ended"
)

// Notification is the body that a receiver in the format JSON gets.
type Notification struct {
	// Key is the same if a notification arrives twice.
	Key      string   `json:"key"`
	Occasion Occasion `json:"occasion"`
	Rollout  string   `json:"rollout"`
	Kind     string   `json:"kind"`
	Cluster  string   `json:"cluster"`
	Phase    Phase    `json:"phase"`
	Progress Progress `json:"progress"`
	// Message says why a rollout failed.
	Message  string   `json:"message,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	Left     []Left   `json:"left,omitempty"`
	// Pauses are those that the notification is about. They have one reason, and began together.
	Pauses []Pause `json:"pauses"`
}
