package policy

import (
	"cmp"
	"time"

	"github.com/tidegate/tidegate/internal/api/input"
	"github.com/tidegate/tidegate/internal/api/spec"
)

// Notification is a receiver that is told when a rollout needs a person, has been stuck for long, or has ended.
type Notification struct {
	// Name tells the receivers apart.
	Name string `json:"name" input:"required"`
	// Format is that of the request's body.
	Format Format `json:"format" input:"required"`
	// Secret names the Secret whose key url holds the receiver's address.
	Secret string `json:"secret" input:"required"`
	// StuckAfter is how long a pause that could end by itself lasts before it is sent. The default is 15m.
	StuckAfter *spec.Duration `json:"stuckAfter,omitempty"`
}

// Format is how a notification is written.
type Format string

// The formats.
const (
	Slack Format = "Slack"
	JSON  Format = "JSON"
)

// Choices lists every format.
func (Format) Choices() []Format { return []Format{Slack, JSON} }

func (n Notification) name() string { return n.Name }

// Notification returns the receiver with this name, or false if there is none.
func (p *Policy) Notification(name string) (Notification, bool) {
	receiver, err := find("notification", name, p.Notifications)
	return receiver, err == nil
}

// complete validates the receiver and fills in its default.
func (n *Notification) complete(doc input.Doc, path string) error {
	n.StuckAfter = cmp.Or(n.StuckAfter, new(spec.Duration(15*time.Minute)))
	if input.CheckName(n.Secret) != nil {
		// The value is not repeated, as it may be the URL itself.
		return doc.Errorf(path+".secret", "expected the name of a Secret, without its namespace; the URL goes into that Secret's key url")
	}
	return nil
}
