package policy

import (
	"slices"
	"time"

	"github.com/tidegate/tidegate/internal/api/spec"
)

// Budget limits the nodes that all rollouts together may disrupt.
type Budget struct {
	// Name is what pauses and reports call the budget.
	Name string `json:"name" input:"required"`
	// NodeSelector is a label selector for the nodes that it covers. Without it, all are covered.
	NodeSelector Selector `json:"nodeSelector,omitzero"`
	// Kinds lists the node workflows that it limits. Without it, all are limited.
	Kinds []spec.Kind `json:"kinds,omitempty"`
	// MaxDisrupted is how many of its nodes may be out of service at once: a count or a percentage. 0 stops all work.
	MaxDisrupted spec.Amount `json:"maxDisrupted" input:"required"`
	// MaxSurge is how many replacements of its nodes may exist at once. Without it, this budget sets no limit.
	MaxSurge spec.Amount `json:"maxSurge,omitzero"`
	// Schedule is a cron expression for the start of each window in which it applies. Without it, it always does.
	Schedule string `json:"schedule,omitempty"`
	// Duration is the length of each window.
	Duration spec.Duration `json:"duration,omitempty"`
	// TimeZone is the IANA time zone of the schedule. The default is UTC.
	TimeZone string `json:"timeZone,omitempty"`

	windows *windows // nil without a schedule
}

// Selects reports whether the budget covers a node with these labels.
func (b Budget) Selects(nodeLabels map[string]string) bool {
	return b.NodeSelector.IsZero() || b.NodeSelector.Matches(nodeLabels)
}

// AppliesTo reports whether the budget limits rollouts of this kind.
func (b Budget) AppliesTo(kind spec.Kind) bool {
	return kind.OnNodes() && (len(b.Kinds) == 0 || slices.Contains(b.Kinds, kind))
}

// Active reports whether the budget applies at this time.
func (b Budget) Active(now time.Time) bool { return b.windows == nil || b.windows.open(now) }

// NextChange returns the first moment after now at which Active differs, in the budget's time zone.
// It reports false if there is none in the next five years.
func (b Budget) NextChange(now time.Time) (time.Time, bool) {
	if b.windows == nil {
		return time.Time{}, false
	}
	return b.windows.nextChange(now)
}
