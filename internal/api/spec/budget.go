package spec

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/tidegate/tidegate/internal/api/input"
	"github.com/tidegate/tidegate/internal/api/status"
)

// Budget limits how much a rollout changes at once. Once decoded, every Amount of its kind is given.
type Budget struct {
	// MaxDisrupted is how many nodes may be out of service at once: a count or a percentage. The default is 10%.
	MaxDisrupted Amount `json:"maxDisrupted,omitzero" kinds:"OnNodes"`
	// MaxSurge is how many extra nodes or pods may exist at once. For nodes it is a count or a
	// percentage, by default maxDisrupted. For StatefulSets it is a count, by default -1: negative means unlimited.
	MaxSurge Amount `json:"maxSurge,omitzero"`
	// MaxZones is how many zones may have nodes in flight at once. Without it, all may.
	MaxZones int `json:"maxZones,omitempty" kinds:"OnNodes"`
	// MaxUnavailable is how far the ready pods may fall below the target: a count, by default 1. Negative means unlimited.
	MaxUnavailable Amount `json:"maxUnavailable,omitzero" kinds:"ScaleStatefulSets"`
	// RaiseSurge lets a rollout that would otherwise be stuck use the smallest surge that finishes.
	RaiseSurge bool `json:"raiseSurge,omitempty" kinds:"ScaleStatefulSets"`
}

// WithBudget returns s with a resume's change applied, which is validated as a spec's budget is.
// Fields that the change leaves out keep their values, maxSurge too.
func (s Spec) WithBudget(change status.BudgetChange) (Spec, error) {
	data, err := json.Marshal(status.Payload{Budget: &change})
	if err != nil {
		return Spec{}, fmt.Errorf("encode the budget: %w", err)
	}
	doc, err := input.Decode(data, &s)
	if err == nil {
		err = cmp.Or(checkScope[Budget](doc, "budget.", string(s.Kind)), s.Budget.validate(doc, s.Kind))
	}
	if err != nil {
		return Spec{}, input.WithoutLine(err)
	}
	return s, nil
}

// validate refuses an impossible budget. With kind "", it refuses only what no kind allows.
func (b Budget) validate(doc input.Doc, kind Kind) error {
	const podCount = "must be a count of pods, not a percentage"
	switch {
	case !b.MaxDisrupted.IsZero() && b.MaxDisrupted.value < 1:
		return doc.Errorf("budget.maxDisrupted", "with %s no node could ever be disrupted; it must be at least 1 or 1%%", b.MaxDisrupted)
	case b.MaxUnavailable.percent:
		return doc.Errorf("budget.maxUnavailable", podCount)
	case kind.OnSets() && b.MaxSurge.percent:
		return doc.Errorf("budget.maxSurge", podCount)
	case kind.OnNodes() && b.MaxSurge.Unlimited():
		return doc.Errorf("budget.maxSurge", "must not be negative; only StatefulSets can have an unlimited surge")
	}
	return atLeast(doc, "budget.maxZones", b.MaxZones, 1)
}

func (b *Budget) applyDefaults(kind Kind) {
	if kind.OnSets() {
		b.MaxUnavailable = cmp.Or(b.MaxUnavailable, Count(1))
		b.MaxSurge = cmp.Or(b.MaxSurge, Count(-1))
		return
	}
	b.MaxDisrupted = cmp.Or(b.MaxDisrupted, Percent(10))
	b.MaxSurge = cmp.Or(b.MaxSurge, b.MaxDisrupted)
}
