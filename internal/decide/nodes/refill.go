package nodes

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/api/workload"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/placement"
	"github.com/tidegate/tidegate/internal/decide/steer"
)

// fitRefill judges terminating first. Pods that fit nowhere now stay Pending until the refill, all
// at once, so their PDBs must allow that.
func (t *trial) fitRefill(a *assessment) []stranded {
	state := a.machine.state
	zone := refillZone(a.machine)
	for _, possible := range refillZones(a.machine) {
		if b := t.Closed(possible); b != nil {
			b.Message += fmt.Sprintf("; %s may refill there", state.Ref)
			a.block(b)
			return nil
		}
	}
	if provisions(state) {
		t.add(a.node, zone)
	}
	if !state.OnDemand {
		a.sites = []site{{state, zone}}
	}

	// Such room as there is goes to the pods that could not all wait.
	groups := t.groups(a.pods)
	tight := func(pod *corev1.Pod) bool {
		overLimit := func(g *group) bool { return g.strict && len(g.pods) > g.capacity && slices.Contains(g.pods, pod) }
		return slices.ContainsFunc(groups, overLimit) || t.rules.StartsFirst(pod)
	}
	pods := slices.Concat(filter(a.pods, tight), slices.DeleteFunc(slices.Clone(a.pods), tight))
	a.needRoom = podsOf(t.moveAll(pods, placement.Preference{Avoid: mark.Targeted}, a.noteUnknown))

	if a.machine.Phase != pool.Off {
		for _, pod := range a.needRoom {
			a.block(t.webhookWithoutRoom(a.node.Name, pod))
		}
		for _, g := range t.groups(a.needRoom) {
			t.blockDeadlock(a, g, "have no room until the node is terminated and refilled",
				status.Fix("make room for them, or let more be away at once"),
				status.Abort("end the rollout, and start one with strategy: ReplaceThenTerminate"))
		}
	}
	return t.refill(a.node, zone, a.needRoom)
}

// provisions reports whether Pending pods bring a new node before any is terminated.
func provisions(state *pool.State) bool {
	return state != nil && state.OnDemand && state.Ceiling.Room > 0
}

// refill swaps a node for the one that its pool will launch, and returns the pods still without a place.
func (t *trial) refill(node *corev1.Node, zone string, pods []*corev1.Pod) []stranded {
	fresh := t.add(node, zone)
	t.sim.RemoveNode(node.Name)
	return t.moveAll(pods, placement.Preference{First: []string{fresh}}, nil)
}

// refillZone returns where a pool is likeliest to launch once it has lost this machine.
func refillZone(m machine) string { return nearest(m.Zone, refillZones(m)) }

// refillZones returns every zone in which the pool may launch once it has lost this machine.
func refillZones(m machine) []string {
	switch {
	case m.state.OnDemand:
		return []string{m.Zone}
	case m.state.Unbalanced:
		return m.state.Zones
	}
	return m.state.Without(m.ID).EmptiestZones()
}

// group is some pods of which only so many may be away at once: a PDB's, or a workload's.
type group struct {
	pdb      *policyv1.PodDisruptionBudget
	workload workload.Owner
	pods     []*corev1.Pod
	capacity int
	// strict is unset for the courtesy limit on a workload that has no PDB.
	strict bool
}

func (t *trial) groups(pods []*corev1.Pod) []*group {
	var groups []*group
	join := func(pod *corev1.Pod, pdb *policyv1.PodDisruptionBudget, w workload.Owner) {
		i := slices.IndexFunc(groups, func(g *group) bool { return g.pdb == pdb && g.workload.UID == w.UID })
		if i < 0 {
			g := &group{pdb: pdb, workload: w, strict: pdb != nil || eviction.Ordered(t.Cluster, w)}
			switch {
			case pdb == nil:
				g.capacity = t.allowance(w)
			case t.rules.StartsFirst(pod):
				g.capacity = t.rules.Capacity(pdb)
			default:
				g.capacity = max(1, t.rules.Capacity(pdb)) // One that allows none is an obstacle already.
			}
			i = len(groups)
			groups = append(groups, g)
		}
		groups[i].pods = append(groups[i].pods, pod)
	}
	for _, pod := range pods {
		if pdb := t.rules.PDB(pod); pdb != nil {
			join(pod, pdb, workload.Owner{})
		}
		if w, ok := t.takesTurns(pod); ok {
			join(pod, nil, w)
		}
	}
	return groups
}

// peers returns all the pods that count against a group's limit, on any node or none.
func (t *trial) peers(g *group) []*corev1.Pod {
	if g.pdb != nil {
		return t.Cluster.PodsUnder(g.pdb)
	}
	return t.Cluster.PodsOwnedBy(g.workload.UID)
}

func (g *group) String() string {
	if g.pdb != nil {
		return "PDB " + eviction.Name(g.pdb)
	}
	return g.workload.String()
}

// awaitOthers is a node's wait for other nodes, on account of this group.
func (g *group) awaitOthers(node, why string) *status.Blocker {
	b := awaitOthers(node, why)
	b.Objects = []string{g.workload.Object()}
	if g.pdb != nil {
		b.Objects[0] = eviction.PDBObject(g.pdb)
	}
	return b
}

// blockDeadlock blocks a node if a group whose pods must all be away at once has more than may be, unless a person has
// chosen to start on it. In the message, why follows the names of the pods.
func (t *trial) blockDeadlock(a *assessment, g *group, why string, remedies ...status.Remedy) {
	if !g.strict || len(g.pods) <= g.capacity {
		return
	}
	node := a.node.Name
	b := &status.Blocker{Reason: status.PodsUnschedulable, Node: node, Consent: "start:" + node + ":" + g.String()}
	names := make([]string, len(g.pods))
	for i, pod := range g.pods {
		names[i] = eviction.Name(pod)
	}
	b.Objects = []string{eviction.PodObject(g.pods[0]), g.workload.Object()}
	if g.pdb != nil {
		b.Reason, b.Objects[1] = status.PDBBlocked, eviction.PDBObject(g.pdb)
	}
	b.Message = fmt.Sprintf("this drain can never finish: %s %s, and %s lets only %s be away at once",
		text.List(names, 3), why, g, text.Count(g.capacity, "pod"))
	b.Remedies = append(remedies, status.Skip(node), status.Approve("start on the node anyway; that limit still holds"))
	if !t.rollout.Approved(b.Consent) {
		a.block(b)
	}
}

// crowded returns a wait if the node's pods have to stay Pending, until a refill or the node's return, and share a limit
// with those of another node in flight. Each node would take part of the limit, and neither could finish.
func (t *trial) crowded(a *assessment, self *ledger.Hold) *status.Blocker {
	if !a.route.AwaitsRefill() && !a.route.ReturnsNode() {
		return nil
	}
	inFlight := map[string]bool{}
	for _, h := range t.Ledger.Holds {
		if h != self && hasBegunDrain(h) {
			inFlight[h.Node] = true
		}
	}
	if len(inFlight) == 0 {
		return nil
	}
	if b := t.rivalRefill(a, self); b != nil {
		return b
	}
	for _, g := range t.groups(a.needRoom) {
		pods, expected := t.Cluster.PodsOwnedBy(g.workload.UID), t.rules.Expected(g.workload)
		if g.pdb != nil {
			pods, expected = t.Cluster.PodsUnder(g.pdb), g.capacity+int(g.pdb.Status.DesiredHealthy)
		}
		staying := filter(pods, func(p *corev1.Pod) bool {
			return eviction.Serves(p) && !inFlight[p.Spec.NodeName]
		})
		if away := expected - len(staying); away > 0 && away+len(g.pods) > g.capacity {
			need := "a refill"
			if a.route.ReturnsNode() {
				need = "this very node"
			}
			return g.awaitOthers(a.node.Name, fmt.Sprintf("its pods need %s and share %s with another node in flight", need, g))
		}
	}
	return nil
}

func hasBegunDrain(h *ledger.Hold) bool { return h.HasSlot() && !h.ClosedForJobs() && h.Revoked == "" }

// rivalRefill returns a wait if this node and one in another zone would both have pods Pending, those
// of one tied to its zone and those of the other free to take that zone's refill first.
func (t *trial) rivalRefill(a *assessment, self *ledger.Hold) *status.Blocker {
	if !a.route.AwaitsRefill() || a.machine.state.OnDemand {
		return nil // An OnDemand pool launches again for whatever is left.
	}
	free := func(pod *corev1.Pod) bool { return !t.bound(pod) }
	pending := t.backlog()
	for _, h := range t.Ledger.Holds {
		if h == self || !hasBegunDrain(h) || !h.Route.AwaitsRefill() || h.Zone == a.machine.Zone {
			continue
		}
		theirs := filter(pending, func(p *corev1.Pod) bool {
			return free(p) || placement.BoundZones(t.Cluster, steer.Undo(p))[0] == h.Zone
		})
		tied, loose := h.Tied || slices.ContainsFunc(theirs, t.bound), h.Loose || slices.ContainsFunc(theirs, free)
		if tied && slices.ContainsFunc(a.needRoom, free) || loose && slices.ContainsFunc(a.needRoom, t.bound) {
			return awaitOthers(a.node.Name, "its pods and those of "+h.Node+" need refills in two zones, and some of them could take the only room of the others")
		}
	}
	return nil
}

func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
