package budget

import (
	"cmp"
	"slices"
	"time"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/policy"
)

// Board answers who may start, from one set of facts.
type Board struct {
	facts  Facts
	units  []*unit
	byName map[string]*unit
	// overtaken has the units of overtaken holds. For their nodes, byName has the evacuation's unit.
	overtaken map[*ledger.Hold]*unit
	accounts  map[*ledger.Rollout][]*Account
}

// NewBoard counts the cluster.
func NewBoard(f Facts) *Board {
	b := &Board{facts: f, units: census(f), accounts: map[*ledger.Rollout][]*Account{}}
	b.byName = make(map[string]*unit, len(b.units))
	b.overtaken = map[*ledger.Hold]*unit{}
	for _, u := range b.units {
		if u.overtaken {
			b.overtaken[u.hold] = u
		} else {
			b.byName[u.name] = u
		}
	}
	return b
}

func (b *Board) unitOf(h *ledger.Hold) *unit { return cmp.Or(b.overtaken[h], b.byName[h.Node]) }

// Account returns the arithmetic of one of the policy's budgets, whether or not it is active.
func (b *Board) Account(budget policy.Budget) *Account { return policyAccount(budget).count(b.units) }

// Accounts returns the budgets that limit a rollout now, its own first.
func (b *Board) Accounts(r *ledger.Rollout) []*Account {
	if accounts, ok := b.accounts[r]; ok {
		return accounts
	}
	units := b.units
	if len(b.facts.Impaired) > 0 && b.facts.Policy.Zones.OnImpaired == policy.PauseAffected && !r.Spec.Kind.LeavesZone() {
		units = slices.DeleteFunc(slices.Clone(units), func(u *unit) bool { return b.facts.Impaired[u.zone()] != "" })
	}
	if drainsZone(r) {
		// Those holds wait for the zone to open, so the evacuation must not wait for them.
		units = slices.DeleteFunc(slices.Clone(units), func(u *unit) bool { return u.overtaken })
	}
	accounts := []*Account{ownAccount(r).count(units)}
	for _, budget := range b.facts.Policy.Budgets {
		if budget.AppliesTo(r.Spec.Kind) && budget.Active(b.facts.Now) {
			accounts = append(accounts, policyAccount(budget).count(units))
		}
	}
	b.accounts[r] = accounts
	return accounts
}

// Covering returns those of a rollout's budgets that count a node which is not Taken.
func (b *Board) Covering(r *ledger.Rollout, node string) []*Account {
	return slices.DeleteFunc(slices.Clone(b.Accounts(r)), func(a *Account) bool { return !a.covers(b.byName[node]) })
}

// Disrupted reports whether a node already counts against the budgets.
func (b *Board) Disrupted(node string) bool {
	u := b.byName[node]
	return u != nil && u.disrupted()
}

// Taken reports whether a hold has the node, as its target or as its replacement.
func (b *Board) Taken(node string) bool {
	u := b.byName[node]
	return u == nil || u.hold != nil
}

// Holder returns the rollout whose hold has the node, or nil.
func (b *Board) Holder(node string) *ledger.Rollout {
	if u := b.byName[node]; u != nil {
		return u.rollout
	}
	return nil
}

// Request is a node that a rollout would like to hold.
type Request struct {
	Node string
	// Surge is set when it needs a replacement first.
	Surge bool
	// Early lets the replacement launch before the node is next to be drained, if maxSurge leaves room.
	Early bool
}

// Reserve says why the rollout may not hold the node now, or nil if it may. The node must not be Taken.
func (b *Board) Reserve(r *ledger.Rollout, req Request) *Denial {
	u := b.byName[req.Node]
	if d := zoneDenial(r, u); d != nil {
		return d
	}
	if b.urgent(r, u) {
		return b.reserveUrgent(r, u, req.Surge)
	}
	accounts := b.Accounts(r)
	lead := 0
	if req.Surge && req.Early {
		lead = b.lead(r)
	}
	for _, a := range accounts {
		if a.covers(u) && !a.admits(r, u, lead) {
			return b.deny(Slots, a, r)
		}
	}
	if !req.Surge {
		return nil
	}
	for _, a := range accounts {
		if a.covers(u) && !a.surgeRoom() {
			return b.deny(Surge, a, r)
		}
	}
	if !u.disrupted() && b.surgePromised(r, u) {
		return &Denial{Lack: Surge, account: accounts[0]}
	}
	return nil
}

// admits reports whether the rollout may take another hold. It limits holds to those that will get a
// slot next, plus lead, so that no replacement is launched only to stand idle.
func (a *Account) admits(r *ledger.Rollout, u *unit, lead int) bool {
	if u.disrupted() {
		return a.slots+a.rescues < a.Limit
	}
	return a.foreign < a.Limit && a.foreign+a.shares[r].holds < a.holdLimit(lead)
}

// surgePromised reports whether another rollout has waited longer for surge that it can now use.
func (b *Board) surgePromised(r *ledger.Rollout, u *unit) bool {
	return slices.ContainsFunc(b.facts.Ledger.Rollouts, func(o *ledger.Rollout) bool {
		if o == r || !o.Moving() || !queuedBefore(o.Queued, r.Queued) {
			return false
		}
		accounts := b.Accounts(o)
		return accounts[0].covers(u) && !slices.ContainsFunc(accounts, func(a *Account) bool { return !a.surgeRoom() })
	})
}

// queuedBefore reports whether a has waited longer than b. The zero time means not waiting.
func queuedBefore(a, b time.Time) bool { return !a.IsZero() && (b.IsZero() || a.Before(b)) }

// ShutOut reports whether maxZones keeps the rollout out of a node's zone for now.
func (b *Board) ShutOut(r *ledger.Rollout, node string) bool {
	u := b.byName[node]
	return u != nil && zoneDenial(r, u) != nil
}

func zoneDenial(r *ledger.Rollout, u *unit) *Denial {
	limit := r.Spec.Budget.MaxZones
	if limit == 0 {
		return nil
	}
	var zones []string
	for _, h := range r.Holds {
		if !h.Inert() && !h.Superseded() && !slices.Contains(zones, h.Zone) {
			zones = append(zones, h.Zone)
		}
	}
	if len(zones) < limit || slices.Contains(zones, u.zone()) {
		return nil
	}
	return &Denial{Lack: Zones, Own: true}
}

// Overdrawn reports whether a budget has tightened so that a hold's launch would now pass it.
func (b *Board) Overdrawn(r *ledger.Rollout, h *ledger.Hold) bool {
	u := b.unitOf(h)
	return slices.ContainsFunc(b.Accounts(r), func(a *Account) bool {
		limit, limited := a.SurgeLimit()
		surge := a.Surge
		if b.urgent(r, u) {
			surge = a.shares[r].surge
		}
		return a.covers(u) && (a.Limit == 0 || limited && surge > limit)
	})
}

// Add counts a hold that Reserve has just allowed.
func (b *Board) Add(r *ledger.Rollout, h *ledger.Hold) {
	u := b.byName[h.Node]
	u.rollout, u.hold = r, h
	clear(b.accounts)
}

// Cordon says why a hold may not have a slot now, or nil if it may.
func (b *Board) Cordon(r *ledger.Rollout, h *ledger.Hold) *Denial {
	u := b.unitOf(h)
	if a := b.full(r, u); a != nil {
		return b.deny(Slots, a, r)
	}
	if u.disrupted() || b.urgent(r, u) {
		return nil
	}
	// Slots go to whoever has waited longest, so that a busy rollout cannot starve another.
	var ahead []*unit
	for o, q := range b.facts.Ledger.Holds {
		waitedLonger := queuedBefore(q.Queued, h.Queued)
		if v := b.unitOf(q); waitedLonger && o.Moving() && !v.overtaken && !v.disrupted() && b.full(o, v) == nil {
			ahead = append(ahead, v)
		}
	}
	for _, a := range b.Accounts(r) {
		promised := 0
		for _, v := range ahead {
			if a.covers(v) {
				promised++
			}
		}
		if a.covers(u) && a.Free <= promised {
			return b.deny(Slots, a, r)
		}
	}
	return nil
}

// full returns the first of a rollout's budgets that has no slot for the node.
func (b *Board) full(r *ledger.Rollout, u *unit) *Account {
	for _, a := range b.Accounts(r) {
		// A node that is already disrupted needs no free room, but still needs a slot.
		full := a.slots >= a.Limit || a.Free == 0 && !u.disrupted()
		if b.urgent(r, u) {
			full = a.shares[r].slots >= a.Limit
		}
		if a.covers(u) && full {
			return a
		}
	}
	return nil
}
