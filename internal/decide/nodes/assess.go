package nodes

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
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
	// lastOut are the pods that fit only once the node has gone.
	lastOut  []*corev1.Pod
	blockers []status.Blocker
	// provisional is set if the blockers may clear when the nodes in flight are done.
	provisional bool
	// jobs are the waits for pods that will finish by themselves. They delay the node, and do not block it.
	jobs []status.Blocker
	// unknown are the pods whose placement could not be evaluated.
	unknown []stranded
}

// surges reports whether a replacement is launched before the drain.
func (a *assessment) surges() bool { return len(a.sites) > 0 && !a.route.AwaitsRefill() }

func (a *assessment) block(b *status.Blocker) {
	if b != nil {
		a.blockers = append(a.blockers, *b)
	}
}

// onlyWait turns the blockers into waits, which become pauses only if they last.
func (a *assessment) onlyWait() {
	for i := range a.blockers {
		a.blockers[i].Wait = true
	}
}

func (a *assessment) noteUnknown(pod *corev1.Pod, verdict placement.Verdict) {
	a.unknown = append(a.unknown, stranded{pod, verdict})
}

// assess judges a node, and leaves the trial as it would be once the node's pods have moved.
// With a hold it judges by the replacement that the hold has, or has decided to do without.
func (t *trial) assess(node *corev1.Node, h *ledger.Hold) *assessment {
	a := &assessment{node: node, machine: t.machineOf(node), route: routeOf(t.rollout), pods: t.leaving(node)}
	if a.route.ReturnsNode() {
		a.machine = machine{} // The facts have its pool only if another rollout works there, which must not change the answer.
	}
	if a.machine.state != nil {
		a.block(t.Contested(t.rollout, a.machine.state.Ref, snapshot.Zone(node)))
	}
	if len(a.blockers) == 0 {
		a.blockers = append(t.obstacles(a), t.Checks(t.rollout.Spec, node.Labels)...)
	}
	if len(a.blockers) == 0 && a.machine.Phase != pool.Off {
		a.block(t.awaitsRestore(node.Name, a.pods))
	}
	t.blockCompanions(a)
	if len(a.blockers) == 0 {
		t.judgeRoom(a, h)
	}
	return a
}

// judgeRoom moves the pods of a node that nothing else blocks, and blocks it if some have nowhere to go.
func (t *trial) judgeRoom(a *assessment, h *ledger.Hold) {
	node := a.node
	t.shut(node.Name)
	left := t.fitLastOut(a, t.mustFit(kindOf(t.rollout).fit(t, a, h)))
	// The pods of a machine that is off are down already, and lose nothing by staying Pending.
	mayStayPending := a.machine.Phase == pool.Off || AcceptsPending(t.rollout, node.Name)
	if len(left) > 0 && len(a.blockers) == 0 && !mayStayPending {
		a.blockers = append(a.blockers, t.blame(a, left))
	}
	// A node in flight and its replacement have few pods, which skews a hard topology spread until that node is done.
	hasOtherCause := func(s stranded) bool { return !s.verdict.SpreadOnly }
	strandedBySpread := len(left) > 0 && !slices.ContainsFunc(left, hasOtherCause)
	bySpread := len(a.lastOut) > 0 || strandedBySpread
	if bySpread && len(a.blockers) > 0 && (t.othersUnderWay(h) || t.someNodeIsStarting()) {
		a.provisional = true
		a.onlyWait()
	}
}

// blame returns the blocker of a node's pods that have nowhere to go.
func (t *trial) blame(a *assessment, left []stranded) status.Blocker {
	if a.route.ChangesPool() {
		return t.blameDestination(a, left)
	}
	return t.blameLostLabel(a, left, t.nowhere(a.node.Name, left))
}

// offerStart lets a person approve a start on the node, if a pod's obstacle has nothing else to approve.
func offerStart(b *status.Blocker) {
	if b.Consent == "" {
		b.Consent = startConsent(b)
		b.Remedies = append(b.Remedies, status.Approve("start on the node anyway; this pod is still not evicted"))
	}
}

// obstacles returns what keeps the node's pods in place, less what a person has chosen to start on. It notes the node's jobs.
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
			if shifted := t.leansOnShifted(a.node.Name, pod); shifted != nil {
				return append(blockers, *shifted)
			}
			continue
		}
		offerStart(b)
		sameConsent := func(o status.Blocker) bool { return o.Consent == b.Consent }
		switch {
		case t.rollout.Approved(b.Consent) || slices.ContainsFunc(blockers, sameConsent) || slices.ContainsFunc(a.jobs, sameConsent):
		case t.rules.EndsByItself(a.node, pod, b):
			b.Wait = true
			a.jobs = append(a.jobs, *b)
		default:
			blockers = append(blockers, *b)
		}
	}
	return blockers
}

// startConsent names the consent to start on a node in spite of a pod's blocker.
func startConsent(b *status.Blocker) string {
	if b.Wait {
		return "start:" + b.Key() // A wait's other objects change from moment to moment.
	}
	// The first object is the pod. Without it, one consent covers all the pods that the same PDBs hold.
	causes := b.Objects
	if len(causes) > 1 {
		causes = causes[1:]
	}
	return "start:" + string(b.Reason) + ":" + b.Node + ":" + strings.Join(causes, ",")
}

// replacementSettled reports whether there is a hold, and it has its replacement or does without one.
func replacementSettled(h *ledger.Hold) bool {
	return h != nil && (h.Replacement.ID != "" || !h.Surges())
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

// slow reports whether one of the node's pods must wait because its workload was already short of pods:
// its PDB has no room, or it is the last one. Such a node may hold a slot for long, so it goes after the others.
func (t *trial) slow(a *assessment) bool {
	return len(t.rollout.Deficits)+len(t.rollout.Backlog) > 0 && slices.ContainsFunc(a.pods, func(pod *corev1.Pod) bool {
		w, ok := eviction.WorkloadOf(t.Cluster, pod)
		if !ok || t.rules.Deficit(w) == 0 {
			return false
		}
		pdb := t.rules.PDB(pod)
		return pdb != nil && eviction.Room(pdb) == 0 || t.rules.LastAvailable(w, pod)
	})
}
