package starter

import (
	"context"
	"errors"

	"github.com/tidegate/tidegate/internal/ledger"
	"github.com/tidegate/tidegate/internal/observe"
	"github.com/tidegate/tidegate/internal/render"
	"github.com/tidegate/tidegate/internal/resize"
	"github.com/tidegate/tidegate/internal/spec"
)

// previewSets is preview for StatefulSets. The cache must have been started.
func (k cluster) previewSets(ctx context.Context, id string, s spec.Spec) (preview, error) {
	p, err := k.PlanSets(ctx, s)
	if errors.Is(err, observe.ErrPolicy) || errors.Is(err, ledger.ErrDamaged) {
		p = resize.NewPlan(s)
		p.Blockers, err = misconfigured(s, err).Blockers, nil
	}
	if err != nil {
		return preview{}, err
	}
	return preview{p, render.SetPlan(id, p), len(p.Blockers) > 0}, nil
}
