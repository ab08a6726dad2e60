// Package budget counts disrupted nodes and surge, and decides whether one more may start.
package budget

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// AnyPool stands for the pools that could not be listed.
const AnyPool = pool.Ref("the cluster's pools")

// Facts are what budgets are counted from.
type Facts struct {
	Cluster *snapshot.Cluster
	Pools   map[pool.Ref]*pool.State
	Ledger  *ledger.Ledger
	// Unreadable has the errors of the pools that an evacuation does without. Pools has their last
	// reading, if there was one. The key AnyPool means that not all pools are known.
	Unreadable map[pool.Ref]error
	Policy     *policy.Policy
	// Impaired says, for each impaired zone, how we know.
	Impaired map[string]string
	Now      time.Time
}

// unit is a node together with its replacement, which count once even while neither exists.
type unit struct {
	name string
	pool pool.Ref
	// placed is the zone of a hold or of a machine that has not joined. Other units have node set.
	placed string
	node   *corev1.Node
	labels map[string]string
	// trouble is how the node is disrupted apart from any hold, or "" if it is in service.
	trouble string

	rollout *ledger.Rollout
	hold    *ledger.Hold
	// overtaken marks a hold whose node another rollout is evacuating (see overtakenNode). The hold waits and keeps
	// its slot and its surge. The evacuation counts that node as a separate unit.
	overtaken bool
	// stalled marks a hold whose replacement is in a pool that cannot be read, and which takes no slot meanwhile.
	stalled bool
}

func (u *unit) disrupted() bool { return u.trouble != "" || u.usesSlot() }

func (u *unit) usesSlot() bool { return u.hold != nil && u.hold.HasSlot() && !u.hold.Superseded() }

// zone reads the node's labels on demand, since few decisions need every node's zone.
func (u *unit) zone() string {
	if u.node != nil {
		return snapshot.Zone(u.node)
	}
	return u.placed
}

// census lists the units of the whole cluster.
func census(f Facts) []*unit {
	held := map[string]*unit{}
	units, plain := make([]*unit, 0, f.Cluster.NodeCount()), make([]unit, f.Cluster.NodeCount())
	for r, h := range f.Ledger.Holds {
		if !h.Inert() {
			u := &unit{name: h.Node, pool: h.Machine.Pool, placed: h.Zone, rollout: r, hold: h}
			if h.Revoked == "" {
				u.trouble = "gone" // Until its Node is found below.
			}
			u.stalled = h.Surges() && !h.HasSlot() && f.Unreadable[h.Replacement.Pool] != nil
			units = append(units, u)
			if node := overtakenNode(f, r, h); node != nil {
				u.overtaken, u.labels, u.trouble = true, node.Labels, ""
			} else {
				held[h.Node] = u
			}
		}
	}

	type membership struct {
		pool        pool.Ref
		phase       pool.Phase
		replacement bool
	}
	machines := make(map[*corev1.Node]membership, f.Cluster.NodeCount())
	for _, state := range f.Pools {
		counted := countedMachines(f.Ledger, state)
		var sibling map[string]string
		var unjoined []*unit
		for _, m := range state.Machines {
			replacement, isCounted := counted[m.ID]
			if node := f.Cluster.NodeByProviderID(m.ProviderID); node != nil {
				machines[node], sibling = membership{state.Ref, m.Phase, replacement}, node.Labels
			} else if !isCounted && m.Phase != pool.Terminating {
				unjoined = append(unjoined, &unit{name: m.ID, pool: state.Ref, placed: m.Zone, trouble: "starting"})
			}
		}
		// A machine has no labels until it joins, so a selector sees those of another in its pool.
		for _, u := range unjoined {
			u.labels = sibling
		}
		units = append(units, unjoined...)
	}

	evacuating := slices.ContainsFunc(f.Ledger.Rollouts, drainsZone)
	for i := range plain {
		node := f.Cluster.NodeAt(i)
		m, u := machines[node], held[node.Name]
		if u == nil && snapshot.Fargate(node) {
			continue // It is no capacity: it comes and goes with its one pod.
		}
		if u == nil {
			var by *ledger.Rollout
			if evacuating {
				by = evacuation(f.Ledger, snapshot.Zone(node))
			}
			// A replacement counts with its node, unless it has to be evacuated itself.
			replacement := m.replacement || m.pool == "" && replaces(node, held)
			if by == nil && replacement || by != nil && evacuated(by, node) {
				continue
			}
			u = &plain[i]
			u.name, u.pool, u.node = node.Name, m.pool, node
			units = append(units, u)
		}
		// A hold that needs no pool does not name one, but its node still counts for the rollouts of its pool.
		u.pool = cmp.Or(u.pool, m.pool)
		u.labels, u.trouble = node.Labels, Trouble(node, m.phase)
	}
	for _, u := range held {
		if u.hold.Superseded() {
			u.trouble = replacementTrouble(f, u.hold)
		}
	}
	return units
}

// overtakenNode returns a hold's node if another rollout is evacuating its zone, and otherwise nil. Once that node has gone
// it returns the replacement, if that is in the same zone.
func overtakenNode(f Facts, r *ledger.Rollout, h *ledger.Hold) *corev1.Node {
	if by := evacuation(f.Ledger, h.Zone); by == nil || by == r {
		return nil
	}
	if node := f.Cluster.Node(h.Node); node != nil {
		return node
	}
	if state := f.Pools[h.Replacement.Pool]; state != nil {
		if m, listed := state.Machine(h.Replacement.ID); listed && m.Zone == h.Zone {
			return f.Cluster.NodeByProviderID(m.ProviderID)
		}
	}
	return nil
}

// replacementTrouble says how the replacement of a kept node is out of service, or "" if it is not.
func replacementTrouble(f Facts, h *ledger.Hold) string {
	state := f.Pools[h.Replacement.Pool]
	if state == nil {
		return ""
	}
	m, _ := state.Machine(h.Replacement.ID)
	if node := f.Cluster.NodeByProviderID(m.ProviderID); node != nil {
		return Trouble(node, m.Phase)
	}
	return "gone"
}

// replaces reports whether a node is marked as a hold's replacement. Its pool's last reading may not list it yet.
func replaces(node *corev1.Node, held map[string]*unit) bool {
	replacement, marked := mark.ReplacementOf(node)
	return marked && held[replacement.Node] != nil
}

// countedMachines returns the machines that are counted through a hold, and whether each is a replacement.
func countedMachines(l *ledger.Ledger, state *pool.State) map[string]bool {
	counted := map[string]bool{}
	for _, h := range l.Holds {
		if h.Machine.Pool == state.Ref {
			counted[h.Machine.ID] = false
		}
	}
	for _, h := range l.Holds {
		for _, m := range h.Replacements() {
			if m.Pool == state.Ref {
				counted[m.ID] = true
			}
		}
	}
	for _, m := range l.Pair(state) {
		counted[m.ID] = true
	}
	// A launch whose reply is not recorded yet stands for one new machine, whichever that is.
	for _, h := range l.Holds {
		if h.Replacement.Pool != state.Ref || h.Replacement.ID != "" || h.Order == nil || h.Order.Blind {
			continue
		}
		for _, m := range l.Newcomers(state, h) {
			if !counted[m.ID] {
				counted[m.ID] = true
				break
			}
		}
	}
	return counted
}

// evacuation returns the rollout that is moving pods out of a zone, or nil.
func evacuation(l *ledger.Ledger, zone string) *ledger.Rollout {
	if r := l.Fenced(zone); r != nil && drainsZone(r) {
		return r
	}
	return nil
}

// evacuated reports whether an evacuation is done with the node, which then counts as gone.
func evacuated(r *ledger.Rollout, node *corev1.Node) bool {
	if r.Work.Recorded {
		return r.Work.Evacuated(node.UID)
	}
	return mark.FencedBy(node) == r.ID && node.Labels[mark.TargetKey(r.ID)] == ""
}

func drainsZone(r *ledger.Rollout) bool {
	return r.Stage == ledger.Active && r.Spec.Mode == spec.ModeDrain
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
