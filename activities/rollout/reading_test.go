package rollout_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/activities/rollout"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/lab/steptest"
)

// admit calls Admit once for the scene's rollout.
func admit(t *testing.T, s *steptest.Scene, req call.AdmitRequest) call.Admitted {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	req.Rollout = steptest.Key
	admitted, err := (&rollout.Steps{Loop: s.Loop}).Admit(ctx, req)
	require.NoError(t, err)
	return admitted
}

func TestAnOldReadingTakesNoScaleDownPastItsGoal(t *testing.T) {
	s := steptest.New(t, steptest.Node("a"), steptest.Node("b"), steptest.Node("c"))
	r := steptest.Rollout(t, spec.ScaleDownNodes, `{"pools": ["asg/web"], "to": 2}`)
	r.Work.Targets = r.Work.Targets.With(steptest.Machine("a").Entry())
	s.Store(r)

	s.Pool.Change(func(p *pool.State) { p.Size, p.Machines = 2, p.Machines[:2] })
	admit(t, s, call.AdmitRequest{})
	assert.Empty(t, s.Stored().Holds, "the pool is at its goal already")
}

func TestAnOldReadingMakesNoRestoreForgetAMachine(t *testing.T) {
	s := steptest.New(t, steptest.Node("a"), steptest.Node("added"))
	s.Pool.Change(func(p *pool.State) { p.Size, p.Machines = 1, p.Machines[:1] })
	r := steptest.Rollout(t, spec.EvacuateZone, `{"zone": "us-east-1b"}`)
	r.Stage, r.Fence = ledger.Restoring, ledger.Fence{Zone: "us-east-1b", Added: []ledger.Machine{steptest.Machine("added")}}
	s.Store(r)

	s.Pool.Change(func(p *pool.State) { p.Size, p.Machines = 2, append(p.Machines, steptest.Running("added", time.Now())) })
	admit(t, s, call.AdmitRequest{})
	assert.Equal(t, r.Fence.Added, s.Stored().Fence.Added)
}
