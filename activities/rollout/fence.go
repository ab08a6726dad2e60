package rollout

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/decide/budget"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

// errGuarding means that a pool has accepted a guard, and its reading does not show that yet.
var errGuarding = errors.New("the pool is being guarded")

// keepFence raises, repairs or lifts an evacuation's fence. It comes before any reading of a pool and
// needs only the Nodes and the ledger, so that trouble with the cloud cannot hold it up. It reports whether it
// has changed anything.
func (a *admitter) keepFence(ctx context.Context, l *ledger.Ledger, rollout *ledger.Rollout) (changed bool, err error) {
	sight, err := a.Look(ctx, l, observe.Scope{Spec: rollout.Spec, NodesOnly: true})
	if err != nil {
		return false, err
	}
	var marks []nodes.Marking
	decide := func(l *ledger.Ledger) error {
		current := l.Find(rollout.Key)
		if !current.At(rollout.Stage) {
			return wait.ErrChanged
		}
		return sight.Decide(l, func(f *nodes.Facts) { marks = f.KeepFence(current) })
	}
	rehearsal := l.Clone()
	if err := decide(rehearsal); err != nil {
		return false, err
	}
	if !reflect.DeepEqual(rehearsal, l) {
		_, err := a.LedgerStore.Update(ctx, decide)
		return true, err
	}
	return a.mark(ctx, rollout.Key, rollout.Stage, marks), nil
}

// reportEndOfFence tells the workflow that a restore, an abort or a cleanup has begun. The work that
// follows may wait for the cloud, and the status must not call an open zone fenced meanwhile.
// The new stage in the queue is what makes Admit return.
func reportEndOfFence(l *ledger.Ledger, rollout *ledger.Rollout) (wait.Verdict, *call.Queue, error) {
	queue := recordedQueue(rollout)
	if frozen := nodes.Frozen(l); frozen != nil {
		queue.Halted = true
		return wait.Blocked(*frozen), queue, nil
	}
	return wait.Blocked(), queue, nil
}

// listPools enters the cluster's pools in an evacuation's record. Those of one kind are entered even
// if another kind cannot be listed.
func (r *Steps) listPools(ctx context.Context, key ledger.Key) error {
	refs, listErr := r.AllPools(ctx)
	_, err := r.LedgerStore.Update(ctx, func(l *ledger.Ledger) error {
		if rollout := l.Find(key); rollout.At(ledger.Active) {
			all := slices.Concat(rollout.Pools, refs)
			slices.Sort(all)
			rollout.Pools = slices.Compact(all)
			rollout.Fence.PoolsUnlisted = listErr != nil
		}
		return nil
	})
	return errors.Join(listErr, err)
}

// preparePools finds and guards an evacuation's pools, and rules out in the sight those for which that
// fails or takes long. It reports whether the sight is still current.
func (r *Steps) preparePools(ctx context.Context, l *ledger.Ledger, rollout *ledger.Rollout, sight *observe.Sight) (current bool) {
	if rollout.Fence.PoolsUnlisted {
		list := func(ctx context.Context) error { return r.listPools(ctx, rollout.Key) }
		outcome := r.errands.run(ctx, errandKey{rollout.Key, budget.AnyPool}, list)
		err := outcome()
		if err == nil {
			return false
		}
		sight.RuleOut(budget.AnyPool, err)
	}
	if !rollout.Fencing() || !rollout.Moving() || l.Freeze != nil {
		return true
	}

	// A launch in a pool that is not guarded could make the cloud end a node to even its zones.
	outcomes := map[pool.Ref]func() error{}
	for _, ref := range rollout.Pools {
		if sight.RuledOut(ref) != nil {
			continue
		}
		onePool, ownSight := *rollout, sight.Copy()
		onePool.Pools = []pool.Ref{ref}
		outcomes[ref] = r.errands.run(ctx, errandKey{rollout.Key, ref}, func(ctx context.Context) error {
			safe, err := r.pools().Guard(ctx, l, &onePool, ownSight)
			if err == nil && !safe {
				return errGuarding
			}
			return err
		})
	}
	current = true
	for ref, outcome := range outcomes {
		err := outcome()
		if errors.Is(err, errGuarding) {
			current = false
		} else if err != nil {
			sight.RuleOut(ref, err)
		}
	}
	return current
}
