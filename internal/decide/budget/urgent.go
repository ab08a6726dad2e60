package budget

import (
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// Urgent reports whether a rollout evacuates a node that is dead, or is in an impaired zone. The node's
// pods serve nobody, so each budget then limits the evacuation's own holds and counts nothing else.
func (b *Board) Urgent(r *ledger.Rollout, node string) bool { return b.urgent(r, b.byName[node]) }

func (b *Board) urgent(r *ledger.Rollout, u *unit) bool {
	if u == nil || !drainsZone(r) || u.zone() != r.Fence.Zone {
		return false
	}
	node := b.facts.Cluster.Node(u.name)
	return b.facts.Impaired[r.Fence.Zone] != "" || node != nil && !snapshot.NodeReady(node)
}

func (b *Board) reserveUrgent(r *ledger.Rollout, u *unit, surge bool) *Denial {
	for _, a := range b.Accounts(r) {
		own := a.shares[r]
		limit, limited := a.SurgeLimit()
		var d *Denial
		switch {
		case !a.covers(u):
		case own.holds >= a.Limit:
			d = b.deny(Slots, a, r)
			d.Own = a.Limit > 0
		case surge && limited && own.surge >= limit:
			d = b.deny(Surge, a, r)
			d.Own = limit > 0
		}
		if d != nil {
			return d
		}
	}
	return nil
}
