// Package events tells, in Kubernetes Events, which rollout holds a node and why it waits, and tells the owners of what it waits for.
//
// Events are a view of the ledger and of Temporal, taken every few seconds. No step writes one, so
// none can hold a step up, and a worker that has just started says what the last one would have.
package events

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/cluster/ledgerstore"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
	"github.com/tidegate/tidegate/internal/operate/roster"
)

// Run keeps the Events up to date until ctx ends. Every worker may do so at once.
func Run(ctx context.Context, world *observe.World, temporal *roster.Inquirer, log *zap.Logger) {
	w := newWriter(world.Kube.CoreV1())
	var s state
	failing := false
	wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
		if world.Cache.ConfigMap(ledgerstore.Name) == nil {
			return
		}
		l, err := world.Ledger(ctx)
		if err != nil {
			return // The rollouts show this as a pause.
		}
		readErr := s.read(ctx, l, temporal)
		var due []entry
		world.Cache.Read(func(c *snapshot.Cluster) { due = w.due(s, c, time.Now()) })
		err = errors.Join(readErr, w.write(ctx, due))
		if err != nil && !failing && ctx.Err() == nil {
			log.Warn("cannot keep the Events up to date", zap.Error(err))
		}
		failing = err != nil
	}, 2*world.Interval, 0.2, true)
}

// read keeps the pauses that it had while Temporal is down, as no rollout moves meanwhile.
func (s *state) read(ctx context.Context, l *ledger.Ledger, temporal *roster.Inquirer) error {
	s.ledger = l
	if len(l.Rollouts) == 0 {
		s.rollouts, s.pausedNodes = nil, nil
		return nil
	}
	rollouts, err := temporal.Rollouts(ctx, 0, time.Time{})
	if err != nil {
		return err
	}
	pausedNodes, err := temporal.PausedNodes(ctx)
	if err == nil {
		s.rollouts, s.pausedNodes = rollouts, pausedNodes
	}
	return err
}
