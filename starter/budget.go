package starter

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/decide/nodes"
	"github.com/tidegate/tidegate/internal/operate/render"
)

func (c *cli) budgetCommand() *cobra.Command {
	return c.withOutput(&cobra.Command{
		Use:   "budget",
		Short: "Show each budget's arithmetic, and who holds its slots",
		Long: `Show the arithmetic of each of the policy's budgets and of each open rollout's own, who holds their slots,
when each window next opens or closes, and any freeze. The exit code is 2 if the policy cannot be read.`,
		Example: `  tidegate budget
  tidegate budget -o json`,
		Args: operands,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.budget(cmd.Context()) },
	})
}

func (c *cli) budget(ctx context.Context) error {
	k, err := c.readCluster(ctx)
	if err != nil {
		return err
	}
	// Machines that have not joined yet count too, and only their pools know of them.
	pools, err := k.AllPools(ctx)
	if err != nil {
		c.warn("machines that have not joined are not counted, as not all pools can be listed: %v", err)
	}
	l, err := k.LedgerOrEmpty(ctx)
	if err != nil {
		return err
	}
	_, policyErr := k.Policy()
	sight, err := k.Look(ctx, l, observe.Scope{Pools: slices.Concat(pools, l.Pools()), Undoing: policyErr != nil})
	if err != nil {
		return err
	}
	var budgets render.Budgets
	if err := sight.Decide(l, func(f *nodes.Facts) { budgets = render.CountBudgets(f.Facts, policyErr) }); err != nil {
		return err
	}
	if policyErr != nil {
		c.code = exitPaused
	}
	return c.show(budgets, budgets.Page(k.Namespace+"/"+policy.ConfigMapName))
}
