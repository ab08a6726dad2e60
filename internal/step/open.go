package step

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/mark"
	"github.com/tidegate/tidegate/internal/observe"
	"github.com/tidegate/tidegate/internal/plan"
	"github.com/tidegate/tidegate/internal/spec"
	"github.com/tidegate/tidegate/internal/status"
	"github.com/tidegate/tidegate/internal/text"
)

// Request asks for a step of a whole rollout.
type Request struct {
	Rollout hold.Key `json:"rollout"`
	// Spec is for Open alone.
	Spec *spec.Spec `json:"spec,omitempty"`
	Memo Memo       `json:"memo"`
}

// Open checks a spec against the cluster, enters the rollout and its targets in the ledger, and
// marks them. A fault in the spec is an observe.SpecError, and comes before any change.
func (r *Runner) Open(ctx context.Context, req Request) (Result, error) {
	key := req.Rollout
	return r.wait(ctx, req.Memo, func(ctx context.Context) (verdict, error) {
		job, err := r.Resolve(ctx, *req.Spec)
		if err != nil {
			return verdict{}, err
		}
		if err := r.Ledger.Ensure(ctx); err != nil {
			return verdict{}, err
		}
		book, err := r.Ledger.Read(ctx)
		if err != nil {
			return verdict{}, err
		}
		switch entered := book.Rollout(key.ID); {
		case entered != nil && entered.Run != key.Run:
			return blocked(status.Blocker{
				Reason: status.CompetingController, Message: "an earlier rollout with this ID is still being undone",
				Remedies: []status.Remedy{status.Fix("run tidegate cleanup " + text.Shell(key.ID) + " to see what holds that up")},
			}), nil
		case entered != nil && entered.Stage != hold.Opening:
			return done, nil
		}
		if job.Spec.Kind == spec.ScaleStatefulSets {
			return r.openSets(ctx, key, job.Spec)
		}
		return done, r.open(ctx, book, key, job)
	})
}

func (r *Runner) open(ctx context.Context, book *hold.Book, key hold.Key, job plan.Job) error {
	// Marks admit nothing, so a policy that cannot be read is left for admission to report.
	sight, err := r.Look(ctx, book, observe.Scope{Spec: job.Spec, Pools: job.Pools, Undoing: true, NodesOnly: job.Zone != ""})
	if err != nil {
		return err
	}

	var targets, marked []string
	_, err = r.Ledger.Update(ctx, func(book *hold.Book) error {
		if entered := book.Rollout(key.ID); entered != nil && !book.Find(key).At(hold.Opening) {
			return errChanged
		}
		var fault error
		err := sight.Decide(book, func(f *plan.Facts) {
			rollout := book.Find(key)
			if rollout == nil {
				rollout = f.NewRollout(key, job)
				rollout.Home = r.Home
				book.Rollouts = append(book.Rollouts, rollout)
			}
			var nodes []*corev1.Node
			nodes, fault = f.Targets(rollout, job)
			f.Record(rollout, nodes)
			targets = names(nodes)
			marked = names(slices.Collect(f.Cluster.NodesLabelled(mark.TargetKey(key.ID), "true")))
			rollout.Tally.Total = len(targets)
		})
		return errors.Join(err, observe.BadSpec(fault))
	})
	if err != nil {
		return err
	}

	version := ""
	if job.Zone == "" { // An evacuation marks its targets as it fences them.
		// An attempt that died half way may have chosen differently.
		slices.Sort(targets)
		opening := func(book *hold.Book) bool { return book.Find(key).At(hold.Opening) }
		version, err = r.editNodes(ctx, slices.Compact(slices.Sorted(slices.Values(append(marked, targets...)))), opening, func(node *corev1.Node) {
			_, wanted := slices.BinarySearch(targets, node.Name)
			plan.Marking{Target: wanted}.Apply(node, key.ID)
		})
	}
	return errors.Join(err, r.marked(ctx, key, version, func(rollout *hold.Rollout) {
		if err == nil && rollout.Stage == hold.Opening {
			rollout.Stage = hold.Active
		}
	}))
}

// marked records that nodes have been marked for a rollout. If it has closed meanwhile, this was an
// attempt that Temporal had given up on, and it takes its marks back.
func (r *Runner) marked(ctx context.Context, key hold.Key, version string, change func(*hold.Rollout)) error {
	ctx, cancel := finishing(ctx)
	defer cancel()
	book, err := r.Ledger.Update(ctx, func(book *hold.Book) error {
		if rollout := book.Find(key); rollout != nil {
			book.Rely(version)
			change(rollout)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("record the marks on nodes: %w", err)
	}
	if book.Ended(key.ID) {
		return r.unmark(ctx, key.ID)
	}
	return nil
}

func names(nodes []*corev1.Node) []string {
	list := make([]string, len(nodes))
	for i, node := range nodes {
		list[i] = node.Name
	}
	return list
}
