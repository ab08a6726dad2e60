package starter

import (
	"context"
	"errors"

	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/cluster/ledgerstore"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/decide/statefulsets"
	"github.com/tidegate/tidegate/internal/operate/render"
)

// previewSets is preview for StatefulSets. The cache must have been started.
func (k cluster) previewSets(ctx context.Context, id string, s spec.Spec) (preview, error) {
	p, err := k.PlanSets(ctx, s)
	if errors.Is(err, observe.ErrPolicy) || errors.Is(err, ledgerstore.ErrDamaged) {
		p = statefulsets.NewPlan(s)
		p.Blockers, err = misconfigured(s, err).Blockers, nil
	}
	if err != nil {
		return preview{}, err
	}
	return preview{p, render.SetPlan(id, p), len(p.Blockers) > 0}, nil
}
