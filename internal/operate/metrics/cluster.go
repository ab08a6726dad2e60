package metrics

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/cluster/ledgerstore"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/decide/budget"
	"github.com/tidegate/tidegate/internal/decide/nodes"
	"github.com/tidegate/tidegate/internal/operate/render"
)

var (
	frozen      = gauge("frozen", "Whether every rollout is frozen.")
	targets     = gauge("rollout_targets", "The nodes or members that an open rollout has set out to change.", "rollout")
	targetsDone = gauge("rollout_targets_done", "The targets that an open rollout has finished.", "rollout")

	budgetActive         = gauge("budget_active", "Whether a budget applies now.", "scope", "budget")
	budgetNodes          = gauge("budget_nodes", "The nodes that a budget covers.", "scope", "budget")
	budgetDisrupted      = gauge("budget_disrupted_nodes", "The nodes of a budget that are disrupted, by anyone.", "scope", "budget")
	budgetDisruptedLimit = gauge("budget_disrupted_limit_nodes", "The nodes that a budget's maxDisrupted allows.", "scope", "budget")
	budgetSurge          = gauge("budget_surge_nodes", "The replacements that count against a budget.", "scope", "budget")
	budgetSurgeLimit     = gauge("budget_surge_limit_nodes", "The replacements that a budget's maxSurge allows, if it has one.", "scope", "budget")

	zoneImpaired = gauge("zone_impaired", "Whether a zone is under a zonal shift.", "zone")
	zoneFenced   = gauge("zone_fenced", "1 for a zone that an evacuation keeps closed.", "zone")
)

// cluster reads gauges from the worker's watches and pools.
type cluster struct{ *observe.World }

func (c cluster) readLedger(ctx context.Context, s *samples) error {
	l, err := ledgerstore.OrEmpty(c.Ledger(ctx))
	if err != nil {
		return err
	}
	s.flag(frozen, l.Freeze != nil)
	for _, r := range l.Rollouts[:min(len(l.Rollouts), maxNamed)] {
		if r.Spec.Kind.OnNodes() {
			s.count(targets, r.Tally.Total, r.ID)
			s.count(targetsDone, r.Tally.Done, r.ID)
		}
	}
	for _, r := range l.Rollouts {
		if l.Fenced(r.Fence.Zone) == r {
			s.flag(zoneFenced, true, r.Fence.Zone)
		}
	}
	return nil
}

func (c cluster) readPolicy(context.Context, *samples) error {
	_, err := c.Policy()
	return cmp.Or(c.Cache.Err(), err)
}

// readBudgets reads only the pools of open rollouts, so the scrapes of an idle worker call no cloud.
func (c cluster) readBudgets(ctx context.Context, s *samples) error {
	l, err := ledgerstore.OrEmpty(c.Ledger(ctx))
	if err != nil {
		return err
	}
	// A gauge decides nothing, so it need not wait for the cache to catch up with the ledger.
	lenient := *l
	lenient.NodeVersion = ""
	return c.see(ctx, &lenient, func(f *nodes.Facts) {
		budgets := render.CountBudgets(f.Facts, nil)
		for _, b := range budgets.Policy {
			s.account(b.Account, b.Active, "policy", b.Policy)
		}
		for _, b := range budgets.Rollouts[:min(len(budgets.Rollouts), maxNamed)] {
			s.account(b.Account, true, "rollout", b.ID)
		}
	})
}

func (s *samples) account(a *budget.Account, active bool, labels ...string) {
	s.flag(budgetActive, active, labels...)
	s.count(budgetNodes, a.Size, labels...)
	s.count(budgetDisrupted, a.Disrupted, labels...)
	s.count(budgetDisruptedLimit, a.Limit, labels...)
	s.count(budgetSurge, a.Surge, labels...)
	if limit, limited := a.SurgeLimit(); limited {
		s.count(budgetSurgeLimit, limit, labels...)
	}
}

func (c cluster) readZones(ctx context.Context, s *samples) error {
	var unknown error
	err := c.see(ctx, ledger.New(), func(f *nodes.Facts) {
		unknown = f.ZonesErr
		zones := slices.AppendSeq(slices.Collect(maps.Keys(f.Impaired)), f.Cluster.NodeLabelValues(corev1.LabelTopologyZone))
		slices.Sort(zones)
		for _, zone := range slices.Compact(zones) {
			// A zone whose state is unknown is never reported as well.
			if impaired := f.Impaired[zone] != ""; impaired || unknown == nil {
				s.flag(zoneImpaired, impaired, zone)
			}
		}
	})
	return cmp.Or(err, unknown)
}

// see calls use with the current facts. It ignores an unreadable policy, which readPolicy reports.
func (c cluster) see(ctx context.Context, l *ledger.Ledger, use func(*nodes.Facts)) error {
	sight, err := c.Look(ctx, l, observe.Scope{Pools: l.Pools(), Undoing: true})
	if err != nil {
		return err
	}
	return sight.Decide(l, use)
}
