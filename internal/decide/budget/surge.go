package budget

import "github.com/tidegate/tidegate/internal/api/ledger"

// lead is how many replacements may boot ahead of their nodes' slots: what the maxSurge of a rollout's
// own budget has beyond its maxDisrupted.
func (b *Board) lead(r *ledger.Rollout) int {
	own := b.Accounts(r)[0]
	surge, _ := own.SurgeLimit()
	return max(0, surge-own.Limit)
}

// holdLimit is how many holds a budget lets one rollout have while nothing else is disrupted.
func (a *Account) holdLimit(lead int) int { return a.Limit + lead }

// Peaks returns the most nodes that Reserve and Cordon let a rollout disrupt at once, and the most
// replacements that they let it have, under the budgets that cover these nodes. None may be Taken.
func (b *Board) Peaks(r *ledger.Rollout, nodes []string) (disrupted, surge int) {
	own, lead := b.Accounts(r)[0], b.lead(r)
	disrupted = own.Limit
	surge, _ = own.SurgeLimit()
	for _, node := range nodes {
		for _, a := range b.Covering(r, node) {
			disrupted = min(disrupted, a.Limit)
			surge = min(surge, a.holdLimit(lead))
			if limit, limited := a.SurgeLimit(); limited {
				surge = min(surge, limit)
			}
		}
	}
	return disrupted, surge
}
