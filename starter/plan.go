package starter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidegate/tidegate/internal/api/input"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/cluster/ledgerstore"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/decide/nodes"
	"github.com/tidegate/tidegate/internal/decide/statefulsets"
	"github.com/tidegate/tidegate/internal/operate/render"
)

func (c *cli) planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show what a rollout would do, and what would stop it",
		Long: `Show what a rollout would do, and what would stop it. This changes nothing and needs no Temporal.
If start would attach to an open rollout, the plan is of what that has left to do.
The text fits one screen, and -o json has everything. The exit code is 2 if there are blockers.`,
		Example: `  tidegate plan replace --pool asg/web
  tidegate plan replace --node ip-10-0-4-7.ec2.internal
  tidegate plan evacuate us-east-1c
  tidegate plan -f spec.yaml --max-surge 3 -o json`,
	}
	(&specSource{cli: c, use: c.plan}).attach(cmd)
	return c.withOutput(cmd)
}

func (c *cli) plan(ctx context.Context, id string, s spec.Spec) error {
	k, err := c.clusterFor(ctx, s)
	if err != nil {
		return err
	}
	p, err := previewOf(ctx, k, id, id, s)
	if err != nil {
		return err
	}
	if p.blocked {
		c.code = exitPaused
	}
	return c.show(p.plan, p.page)
}

// clusterFor reaches the cluster, and refuses a spec that is meant for another.
func (c *cli) clusterFor(ctx context.Context, s spec.Spec) (*observe.World, error) {
	k, err := c.reachLedger(ctx)
	if err == nil && s.Cluster != "" && s.Cluster != k.ID {
		return k, fmt.Errorf("the spec is for the cluster %s, but the kubeconfig points at %s (the UID of kube-system)", input.Quote(s.Cluster), k.ID)
	}
	return k, err
}

// preview is the plan of any kind of rollout.
type preview struct {
	// plan is what -o json prints.
	plan    any
	page    render.Page
	blocked bool
}

// previewOf reads the cluster and plans a rollout. Its remedies name id. If attachTo names an open rollout with this spec,
// the plan is of what that has left to do. start passes "", as it knows that none is running.
func previewOf(ctx context.Context, k *observe.World, id, attachTo string, s spec.Spec) (preview, error) {
	// The cache would otherwise follow the whole cluster for as long as the rollout is watched.
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if err := k.Cache.Start(ctx); err != nil {
		return preview{}, err
	}
	if s.Kind.OnSets() {
		return previewOfSets(ctx, k, id, attachTo, s)
	}
	p, err := k.Plan(ctx, s, attachTo)
	if errors.Is(err, observe.ErrPolicy) || errors.Is(err, ledgerstore.ErrDamaged) {
		p, err = misconfigured(s, err), nil
	}
	if err != nil {
		return preview{}, err
	}
	return preview{p, render.Plan(id, p), len(p.Blockers) > 0}, nil
}

// previewOfSets is previewOf for StatefulSets. The cache must have been started.
func previewOfSets(ctx context.Context, k *observe.World, id, attachTo string, s spec.Spec) (preview, error) {
	p, err := k.PlanSets(ctx, s, attachTo)
	if errors.Is(err, observe.ErrPolicy) || errors.Is(err, ledgerstore.ErrDamaged) {
		p = statefulsets.NewPlan(s)
		p.Blockers, err = misconfigured(s, err).Blockers, nil
	}
	if err != nil {
		return preview{}, err
	}
	return preview{p, render.SetPlan(id, p), len(p.Blockers) > 0}, nil
}

// misconfigured is the plan of a rollout that would pause before it could choose a node.
func misconfigured(s spec.Spec, cause error) *nodes.Plan {
	blocker := status.Blocker{Reason: status.Misconfigured, Message: cause.Error(), Remedies: []status.Remedy{status.Fix("mend it")}}
	p := nodes.NewPlan(s)
	p.Blockers = []status.Pause{blocker.Pause("", time.Now().UTC())}
	return p
}
