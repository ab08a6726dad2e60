package rollout

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/cluster/marking"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

// Open checks a spec against the cluster, enters the rollout and its targets in the ledger, and
// marks them. A fault in the spec is an observe.SpecError, and comes before any change.
func (r *Steps) Open(ctx context.Context, req call.Request) (call.Result, error) {
	key := req.Rollout
	return r.Until(ctx, req.Memo, func(ctx context.Context) (wait.Verdict, error) {
		job, err := r.Resolve(ctx, *req.Spec)
		if err != nil {
			return wait.Verdict{}, err
		}
		if err := r.LedgerStore.Ensure(ctx); err != nil {
			return wait.Verdict{}, err
		}
		l, err := r.LedgerStore.Read(ctx)
		if err != nil {
			return wait.Verdict{}, err
		}
		switch entered := l.Rollout(key.ID); {
		case entered != nil && entered.Run != key.Run:
			return wait.Blocked(status.Blocker{
				Reason: status.CompetingController, Message: "an earlier rollout with this ID is still being undone",
				Remedies: []status.Remedy{status.Fix("run tidegate cleanup " + text.Shell(key.ID) + " to see what holds that up")},
			}), nil
		case entered != nil && entered.Stage != ledger.Opening:
			return wait.Done, nil
		}
		if job.Spec.Kind.OnSets() {
			return r.statefulSets().Open(ctx, key, job.Spec)
		}
		return wait.Done, r.open(ctx, l, key, job)
	})
}

// open enters a node rollout in the ledger, marks its targets and makes it Active.
func (r *Steps) open(ctx context.Context, l *ledger.Ledger, key ledger.Key, job nodes.Job) error {
	// Marks admit nothing, so a policy that cannot be read is left for admission to report.
	sight, err := r.Look(ctx, l, observe.Scope{Spec: job.Spec, Pools: job.Pools, Undoing: true, NodesOnly: job.Spec.Kind.LeavesZone()})
	if err != nil {
		return err
	}

	var toMark, marked []string
	_, err = r.LedgerStore.Update(ctx, func(l *ledger.Ledger) error {
		if entered := l.Rollout(key.ID); entered != nil && !l.Find(key).At(ledger.Opening) {
			return wait.ErrChanged
		}
		var fault error
		err := sight.Decide(l, func(f *nodes.Facts) {
			rollout := l.Find(key)
			if rollout == nil {
				rollout = f.NewRollout(key, job)
				rollout.Home = r.Home
				l.Rollouts = append(l.Rollouts, rollout)
			}
			var chosen []*corev1.Node
			chosen, fault = f.Targets(rollout, job)
			f.Record(rollout, chosen)
			rollout.Tally.Total = len(chosen)
			toMark = names(slices.DeleteFunc(chosen, func(node *corev1.Node) bool { return !f.MayMark(rollout, node) }))
			marked = names(slices.Collect(f.Cluster.NodesLabelled(mark.TargetKey(key.ID), "true")))
		})
		return errors.Join(err, observe.BadSpec(fault))
	})
	if err != nil {
		return err
	}

	version := ""
	if !job.Spec.Kind.LeavesZone() { // The fence marks its own targets.
		slices.Sort(toMark)
		// An attempt that died half way may have marked other nodes.
		affected := slices.Concat(marked, toMark)
		slices.Sort(affected)
		opening := func(l *ledger.Ledger) bool { return l.Find(key).At(ledger.Opening) }
		version, err = marking.EditNodes(ctx, r.Kube, r.LedgerStore, slices.Compact(affected), opening, func(node *corev1.Node) {
			_, wanted := slices.BinarySearch(toMark, node.Name)
			nodes.Marking{Target: wanted}.Apply(node, key.ID)
		})
	}
	return errors.Join(err, r.marked(ctx, key, version, func(rollout *ledger.Rollout) {
		if err == nil && rollout.Stage == ledger.Opening {
			rollout.Stage = ledger.Active
		}
	}))
}
