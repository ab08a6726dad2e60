package nodes

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/placement"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// assessment is what it would take to empty one node, and what stands in the way.
type assessment struct {
	node    *corev1.Node
	machine machine
	route   ledger.Route
	pods    []*corev1.Pod

	// sites are where new nodes come from, the first of them under this hold.
	sites []site
	// needRoom are the pods that only those new nodes can take.
	needRoom []*corev1.Pod
	blockers []status.Blocker
	// unknown are the pods whose placement could not be evaluated.
	unknown []stranded
}

// surges reports whether a replacement is launched before the drain.
func (a *assessment) surges() bool { return len(a.sites) > 0 && a.route != ledger.Refill }

func (a *assessment) block(b *status.Blocker) {
	if b != nil {
		a.blockers = append(a.blockers, *b)
	}
}

func (a *assessment) noteUnknown(pod *corev1.Pod, verdict placement.Verdict) {
	a.unknown = append(a.unknown, stranded{pod, verdict})
}

func routeOf(r *ledger.Rollout) ledger.Route {
	switch {
	case evacuating(r):
		return ledger.Evacuate
	case r.Spec.Kind != spec.ReplaceNodes:
		return ledger.Remove
	case r.Spec.Strategy == spec.TerminateOnly:
		return ledger.Refill
	}
	return ledger.Replace
}

// assess judges a node, and leaves the trial as it would be once the node's pods have moved.
// With a hold it judges by the replacement that the hold has, or has decided to do without.
func (t *trial) assess(node *corev1.Node, h *ledger.Hold) *assessment {
	a := &assessment{node: node, machine: t.machineOf(node), route: routeOf(t.rollout), pods: t.leaving(node)}
	if a.machine.state != nil {
		a.block(t.Contested(t.rollout, a.machine.state.Ref, snapshot.Zone(node)))
	}
	if len(a.blockers) == 0 {
		a.blockers = append(t.obstacles(a), t.Checks(t.rollout.Spec, node.Labels)...)
	}
	if len(a.blockers) > 0 {
		return a
	}

	t.shut(node.Name)
	var left []stranded
	switch {
	case a.route == ledger.Refill:
		left = t.fitRefill(a)
	case a.route == ledger.Remove:
		a.block(t.floor(a, h))
		left = t.moveAll(a.pods, placement.Preference{Avoid: mark.Targeted}, a.noteUnknown)
	case h != nil && (h.Replacement.ID != "" || !h.Surges()):
		left = t.fitHeldReplacement(a, h)
	case a.route == ledger.Evacuate:
		left = t.fitElsewhere(a)
	default:
		left = t.fitReplacement(a, h)
	}
	// The pods of a machine that is off are down already, and lose nothing by staying Pending.
	if len(left) > 0 && len(a.blockers) == 0 && a.machine.Phase != pool.Off && !AcceptsPending(t.rollout, node.Name) {
		a.blockers = append(a.blockers, t.nowhere(node.Name, left))
	}
	return a
}

// obstacles returns what keeps the node's pods in place, less what a person has chosen to start on.
func (t *trial) obstacles(a *assessment) []status.Blocker {
	var blockers []status.Blocker
	for _, b := range []*status.Blocker{t.rules.NodeObstacle(a.node), t.rules.IdleData(a.node)} {
		if b != nil {
			blockers = append(blockers, *b)
		}
	}
	retries := maps.Clone(t.retries)
	for _, pod := range a.pods {
		var b *status.Blocker
		if a.machine.Phase == pool.Off {
			b = t.rules.Loss(a.node.Name, pod)
		} else {
			b = cmp.Or(t.rules.Obstacle(a.node.Name, pod), t.rules.OutOfRetries(a.node.Name, pod, retries))
			retries.Spend(t.Cluster, pod)
		}
		if b == nil {
			if b = t.leansOnShifted(a.node.Name, pod); b != nil {
				return append(blockers, *b)
			}
			continue
		}
		if b.Consent == "" {
			// One pause, and one consent, stand for all the node's pods that the same PDBs hold.
			b.Consent = "start:" + string(b.Reason) + ":" + b.Node + ":" + strings.Join(b.Objects[min(1, len(b.Objects)-1):], ",")
			if b.Wait {
				b.Consent = "start:" + b.Key() // Its other objects are the causes of the moment.
			}
			b.Remedies = append(b.Remedies, status.Approve("start on the node anyway; this pod is still not evicted"))
		}
		if !t.rollout.Approved(b.Consent) && !slices.ContainsFunc(blockers, func(o status.Blocker) bool { return o.Consent == b.Consent }) {
			blockers = append(blockers, *b)
		}
	}
	return blockers
}

// fitReplacement judges a replacement from the node's own pool that does not exist yet.
func (t *trial) fitReplacement(a *assessment, h *ledger.Hold) []stranded {
	state, pods := a.machine.state, a.pods
	if state.OnDemand && h == nil {
		upToDate := func(n *corev1.Node) bool { return !mark.Targeted(n) && t.machineOf(n).Drift == "" }
		if pods = podsOf(t.moveAll(pods, placement.Preference{Only: upToDate}, a.noteUnknown)); len(pods) == 0 {
			return nil
		}
	}
	s := site{state, launchZone(state, snapshot.Zone(a.node))}
	if h != nil {
		s.zone = h.ReplacementZone
	} else if b := t.refusal(s); b != nil {
		a.block(b)
		return nil
	}
	a.sites, a.needRoom = []site{s}, pods
	return t.moveAll(pods, placement.Preference{First: []string{t.add(a.node, s.zone)}, Avoid: mark.Targeted}, a.noteUnknown)
}

// fitHeldReplacement judges by the replacement that a hold has, if any.
func (t *trial) fitHeldReplacement(a *assessment, h *ledger.Hold) []stranded {
	var prefer placement.Preference
	if replacement := t.Node(h.Replacement); replacement != nil && t.Unusable(replacement) == "" {
		prefer.First = []string{replacement.Name}
	} else if h.Surges() {
		prefer.First = []string{t.add(a.node, h.ReplacementZone)}
	}
	return t.moveAll(a.pods, prefer, a.noteUnknown)
}

// fitElsewhere finds room outside a fenced zone, adding as few nodes as it can.
func (t *trial) fitElsewhere(a *assessment) []stranded {
	left := t.moveAll(slices.Concat(a.pods, t.displaced(a.pods)), placement.Preference{}, a.noteUnknown)
	a.needRoom = podsOf(left)
	var refused *status.Blocker
	for progress := true; progress && len(left) > 0; {
		progress = false
		for _, s := range t.sitesFor(a.machine.state) {
			template := t.template(s.pool, a)
			if template == nil {
				continue
			}
			before := t.sim.Checkpoint()
			rest := t.moveAll(podsOf(left), placement.Preference{First: []string{t.add(template, s.zone)}}, a.noteUnknown)
			b := t.refusal(s)
			if len(rest) < len(left) && b == nil {
				a.sites, left, progress = append(a.sites, s), rest, true
				t.added[s.zone]++
				break
			}
			if t.sim.Rollback(before); len(rest) < len(left) && refused == nil {
				refused = b
			} else if len(rest) == len(left) {
				left = rest // What still stops them beside a new node is the cause worth naming.
			}
		}
	}
	if len(left) > 0 {
		a.block(cmp.Or(refused, t.unreadPool(left)))
	}
	// Pods that are Pending already lose nothing by the drain, so they do not hold it up.
	return filter(left, func(s stranded) bool { return !unscheduled(s.pod) })
}

// template returns a node that shows what a pool launches, or nil if it has none.
func (t *trial) template(state *pool.State, a *assessment) *corev1.Node {
	if state == a.machine.state {
		return a.node
	}
	for _, m := range state.Machines {
		if node := t.Cluster.NodeByProviderID(m.ProviderID); node != nil {
			return node
		}
	}
	return nil
}

// slow reports whether one of the node's pods cannot be spared for a reason that no drain explains: its PDB has no
// room, or it is its workload's last. Such a node may hold a slot for long, so it goes after the others.
func (t *trial) slow(a *assessment) bool {
	return len(t.rollout.Deficits) > 0 && slices.ContainsFunc(a.pods, func(pod *corev1.Pod) bool {
		w, ok := eviction.WorkloadOf(t.Cluster, pod)
		if !ok || t.rules.Deficit(w) == 0 {
			return false
		}
		pdb := t.rules.PDB(pod)
		return pdb != nil && eviction.Room(pdb) == 0 || t.rules.LastAvailable(w, pod)
	})
}
