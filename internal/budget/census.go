// Package budget counts disrupted nodes and surge, and decides whether one more may start.
package budget

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/mark"
	"github.com/tidegate/tidegate/internal/policy"
	"github.com/tidegate/tidegate/internal/pool"
	"github.com/tidegate/tidegate/internal/snapshot"
	"github.com/tidegate/tidegate/internal/spec"
)

// Facts are what budgets are counted from.
type Facts struct {
	Cluster *snapshot.Cluster
	Pools   map[pool.Ref]*pool.State
	Book    *hold.Book
	Policy  *policy.Policy
	// Impaired says, for each impaired zone, how we know.
	Impaired map[string]string
	Now      time.Time
}

// unit is a node together with its replacement, which count once even while neither exists.
type unit struct {
	name   string
	pool   pool.Ref
	zone   string
	labels map[string]string
	// trouble is how the node is disrupted apart from any hold, or "" if it is in service.
	trouble string

	rollout *hold.Rollout
	hold    *hold.Hold
}

func (u *unit) disrupted() bool { return u.trouble != "" || u.hold != nil && u.hold.HasSlot() }

// census lists the units of the whole cluster.
func census(f Facts) []*unit {
	held := map[string]*unit{}
	units, plain := make([]*unit, 0, f.Cluster.NodeCount()), make([]unit, f.Cluster.NodeCount())
	for r, h := range f.Book.Holds {
		if !h.Inert() {
			u := &unit{name: h.Node, pool: h.Member.Pool, zone: h.Zone, rollout: r, hold: h}
			if h.Revoked == "" {
				u.trouble = "gone" // Until its Node is found below.
			}
			held[h.Node], units = u, append(units, u)
		}
	}

	type membership struct {
		pool  pool.Ref
		phase pool.Phase
		spare bool
	}
	members := make(map[*corev1.Node]membership, f.Cluster.NodeCount())
	for _, state := range f.Pools {
		counted := countedMembers(f.Book, state)
		var sibling map[string]string
		var unjoined []*unit
		for _, m := range state.Members {
			spare, isCounted := counted[m.ID]
			if node := f.Cluster.NodeByProviderID(m.ProviderID); node != nil {
				members[node], sibling = membership{state.Ref, m.Phase, spare}, node.Labels
			} else if !isCounted && m.Phase != pool.Terminating {
				unjoined = append(unjoined, &unit{name: m.ID, pool: state.Ref, zone: m.Zone, trouble: "starting"})
			}
		}
		// A machine has no labels until it joins, so a selector sees those of another in its pool.
		for _, u := range unjoined {
			u.labels = sibling
		}
		units = append(units, unjoined...)
	}

	for i, node := range f.Cluster.Nodes() {
		m := members[node]
		u := held[node.Name]
		if u == nil {
			if s, marked := mark.SpareOf(node); m.spare || marked && replaces(held[s.Node], m.pool) || evacuated(f.Book, node) {
				continue
			}
			u = &plain[i]
			u.name, u.pool, u.zone = node.Name, m.pool, snapshot.Zone(node)
			units = append(units, u)
		}
		u.labels, u.trouble = node.Labels, Trouble(node, m.phase)
	}
	return units
}

// replaces covers a spare that the last reading of its pool does not list yet.
func replaces(old *unit, known pool.Ref) bool { return old != nil && known == "" }

// countedMembers returns the members that a hold stands for, and whether each is its spare.
func countedMembers(book *hold.Book, state *pool.State) map[string]bool {
	counted := map[string]bool{}
	for _, h := range book.Holds {
		if h.Member.Pool == state.Ref {
			counted[h.Member.ID] = false
		}
	}
	for _, h := range book.Holds {
		if h.Spare.Pool == state.Ref && h.Spare.ID != "" {
			counted[h.Spare.ID] = true
		}
	}
	for _, m := range book.Pair(state) {
		counted[m.ID] = true
	}
	return counted
}

// evacuated reports whether an evacuation is done with the node, which then counts as gone.
func evacuated(book *hold.Book, node *corev1.Node) bool {
	id := mark.FencedBy(node)
	if id == "" {
		return false
	}
	r := book.Rollout(id)
	return r != nil && r.Stage == hold.Active && r.Spec.Mode == spec.ModeDrain && node.Labels[mark.TargetKey(id)] == ""
}

// Trouble says how a node is out of service, or "" if it is not.
func Trouble(node *corev1.Node, phase pool.Phase) string {
	switch {
	case phase == pool.Terminating || node.DeletionTimestamp != nil:
		return "terminating"
	case phase == pool.Off || !snapshot.NodeReady(node):
		return "not Ready"
	case node.Spec.Unschedulable:
		return "cordoned"
	}
	return ""
}
