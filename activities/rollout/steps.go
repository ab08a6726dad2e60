// Package rollout holds the steps of a whole rollout: it opens one, admits its nodes, applies signals and closes it.
package rollout

import (
	"github.com/tidegate/tidegate/activities/pools"
	"github.com/tidegate/tidegate/activities/statefulset"
	"github.com/tidegate/tidegate/activities/wait"
)

// Steps runs the steps of rollouts in one cluster.
type Steps struct {
	*wait.Loop
	errands errands
}

func (r *Steps) pools() pools.Keeper { return pools.Keeper{Loop: r.Loop} }

func (r *Steps) statefulSets() *statefulset.Steps { return &statefulset.Steps{Loop: r.Loop} }
