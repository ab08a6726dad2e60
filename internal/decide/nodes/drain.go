package nodes

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/workload"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/placement"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// Drain is one node's drain, with what its caller knows ahead of the cache.
type Drain struct {
	Rollout *ledger.Rollout
	Hold    *ledger.Hold
	// Node is the hold's node or, when the hold is being undone, its replacement.
	Node *corev1.Node
	// Workloads are those that served from the node when it was cordoned.
	Workloads []workload.Owner
	// Evicted are the pods whose eviction has been accepted.
	Evicted map[types.UID]bool
	// Refused are the pods that must not be tried again yet, with the webhook's words if one denied it.
	Refused map[types.UID]string
	// Asked are the pods whose PDB has refused them lately.
	Asked map[types.UID]bool
}

// Batch is what a drain does now.
type Batch struct {
	Evict []*corev1.Pod
	// Delete are the pods that a person has forced.
	Delete []*corev1.Pod
	// TakeOut are the pods whose successors are to start, and PutBack the outgoing pods that may no longer have one.
	TakeOut []TakeOut
	PutBack []*corev1.Pod
	// TakesDown has the workloads whose last available pod is among Removed, by that pod.
	TakesDown map[types.UID]workload.Owner
	// Seal are the nodes to close first, so that no successor of a pod that tolerates taints lands on them.
	Seal     []string
	Blockers []status.Blocker
	// Left counts the pods that the drain still waits to see gone.
	Left int
	// Outgoing counts the node's pods whose successors have been started. One that is terminating still counts.
	Outgoing int
	// Stranded means that pods remain which have nowhere to go, and that nothing under way will change that.
	Stranded bool
	// Denied are the pods that the hold should record as such.
	Denied []types.UID
	// again are those of Evict and TakeOut that have come back to the node.
	again []*corev1.Pod
}

// Removed returns the pods that the batch evicts, and the forced ones that are not terminating yet.
func (b Batch) Removed() []*corev1.Pod {
	forced := filter(b.Delete, notTerminating)
	return slices.Concat(b.Evict, forced)
}

// batcher works out one Batch.
type batcher struct {
	*trial
	Drain
	Batch

	// going are the pods evicted earlier or in this batch.
	going map[types.UID]bool
	// starting has, by workload, the pod that this batch takes out or is about to.
	starting map[types.UID]*corev1.Pod
	// considered are the pods whose order has come, and denials remembers the answers of denied.
	considered, denials map[types.UID]bool
	// drawn counts the evictions of this batch under each PDB.
	drawn map[*policyv1.PodDisruptionBudget]int
	// pending is the number of Pending pods that will find room, or -1 until they have been placed.
	pending  int
	stranded []stranded
	// yield is the wait of pods that must let zone-bound ones go first, once it has been worked out.
	yield      *status.Blocker
	yieldKnown bool
	// services and ahead remember the answers of serviceOf and drainsAhead.
	services map[serviceKey]service
	ahead    map[string]*ledger.Hold
	// awaitsJobs reports whether the node has pods that are left to finish.
	awaitsJobs func() bool
}

func (f *Facts) newBatcher(d Drain) *batcher {
	b := &batcher{
		trial: f.newTrial(d.Rollout), Drain: d, pending: -1,
		going: map[types.UID]bool{}, drawn: map[*policyv1.PodDisruptionBudget]int{}, services: map[serviceKey]service{},
		starting: map[types.UID]*corev1.Pod{},
	}
	b.evicted, b.considered = d.Evicted, map[types.UID]bool{}
	b.awaitsJobs = sync.OnceValue(func() bool { return b.hasJobs(d.Node) })
	maps.Copy(b.going, d.Evicted)
	return b
}

// NextEvictions decides which of a draining node's pods may go now, and says why the others may not.
func (f *Facts) NextEvictions(d Drain) Batch {
	b := f.newBatcher(d)
	b.shut(d.Node.Name)
	if protected := b.rules.NodeObstacle(d.Node); protected != nil {
		return Batch{Blockers: []status.Blocker{*protected}, Left: 1}
	}

	var waiting []*corev1.Pod
	leaving := b.leaving(d.Node)
	for _, pod := range leaving {
		if pod.DeletionTimestamp == nil && !d.Evicted[pod.UID] {
			waiting = append(waiting, pod)
		} else {
			b.linger(pod)
		}
	}
	lingering := len(b.Blockers)
	b.Left += len(waiting)
	b.Outgoing = len(filter(leaving, mark.IsOutgoing))
	if data := b.rules.IdleData(d.Node); data != nil {
		b.Blockers = append(b.Blockers, *data)
		b.Left++
	}

	b.considerInOrder(leaving, waiting)
	b.keepTogether(waiting)
	b.revivePeers(waiting)
	b.Denied = b.deniedPods(waiting)
	if len(b.stranded) > 0 {
		b.strand(len(b.Blockers) > lingering, lingering > 0)
	}
	if len(b.Blockers) > 0 {
		b.nameOutages()
	}
	b.TakesDown = b.takenDown()
	b.again, b.Seal = filter(b.movedNow(), b.cameBack), b.toSeal(leaving)
	for _, pod := range b.unsteered(leaving) {
		if _, refused := d.Refused[pod.UID]; !refused && !d.Evicted[pod.UID] {
			b.Evict = append(b.Evict, pod)
		}
	}
	return b.Batch
}

// nameOutages puts first the workloads that have left the node and have not come back. Settling would name them, but a
// drain that is held up does not get there.
func (b *batcher) nameOutages() {
	for _, w := range b.Workloads {
		named := slices.ContainsFunc(b.Blockers, func(shown status.Blocker) bool { return slices.Contains(shown.Objects, w.Object()) })
		if down := b.rules.KeptDown(b.Node.Name, w); down != nil && !named {
			b.Blockers = slices.Insert(b.Blockers, 0, *down)
		}
	}
}

// linger deals with a pod that has been evicted or deleted, and is still there.
func (b *batcher) linger(pod *corev1.Pod) {
	unreachable := !snapshot.NodeReady(b.Node)
	if unreachable && b.Hold.Route.KeepsNode() && b.Hold.Revoked == "" {
		return // No machine is ended, so an accepted eviction is all that is needed.
	}
	if b.rules.Forced(pod) && b.rules.Overdue(b.Node, pod) {
		b.Delete = append(b.Delete, pod)
	}
	b.Left++
	b.Blockers = append(b.Blockers, b.rules.Lingering(b.Node, pod))
}

// consider adds a pod to the batch, or records why it must wait.
func (b *batcher) consider(pod *corev1.Pod) {
	b.considered[pod.UID] = true
	if obstacle := cmp.Or(b.rules.Obstacle(b.Node.Name, pod), b.leansOnShifted(b.Node.Name, pod)); obstacle != nil {
		obstacle.Wait = obstacle.Wait || b.rules.EndsByItself(b.Node, pod, obstacle)
		b.Blockers = append(b.Blockers, *obstacle)
		return
	}
	if b.rules.Forced(pod) {
		b.Delete = append(b.Delete, pod)
		return
	}
	if mark.IsOutgoing(pod) {
		b.considerOutgoing(pod)
		return
	}
	if b.trapped(pod) && b.keepsReturning(pod) == nil {
		b.Blockers = append(b.Blockers, b.revive(pod))
		return
	}
	// The node stays a domain of the spread until its jobs end. If that were empty, no other node could take more pods.
	if hasHardSpread(pod) && b.awaitsJobs() {
		return
	}
	startsFirst := b.startsFirst(pod)
	wait := cmp.Or(b.keepsReturning(pod), b.outOfRetries(pod), b.behindOutgoing(pod))
	if wait == nil && startsFirst {
		wait = b.turnToStart(pod)
	} else if wait == nil {
		wait = b.turnToGo(pod)
	}
	if wait == nil && !b.bound(pod) {
		wait = b.boundFirst()
	}
	if wait != nil {
		b.Blockers = append(b.Blockers, *wait)
		return
	}
	if b.pending < 0 {
		b.pending = b.placePending()
		getsSuccessor := b.Hold.Route.ReplacesFirst() || b.Hold.Route.AwaitsRefill()
		if getsSuccessor && !b.Hold.Route.ChangesPool() && provisions(b.Pools[b.Hold.Machine.Pool]) {
			b.add(b.Node, snapshot.Zone(b.Node))
		}
	}
	if b.needsPlace(pod) {
		verdict := b.move(pod, placement.Preference{})
		if verdict.Outcome == placement.Nowhere {
			if left := b.mustFit([]stranded{{pod, verdict}}); len(left) > 0 {
				b.stranded = append(b.stranded, left...)
				return
			}
		}
	}
	if startsFirst {
		b.startOrTake(pod)
	} else {
		b.take(pod)
	}
}

// turnToGo returns the wait of a pod that its PDB or its workload cannot do without now. If only a restore can end
// that wait, it names the fence.
func (b *batcher) turnToGo(pod *corev1.Pod) *status.Blocker {
	wait := b.noRoom(pod)
	if wait == nil {
		wait = b.turn(pod)
	}
	if wait == nil || wait.Reason == status.EvictionDenied {
		return wait
	}
	return cmp.Or(b.awaitsRestore(b.Node.Name, []*corev1.Pod{pod}), wait)
}

// movedNow returns the pods that get a successor by this batch.
func (b Batch) movedNow() []*corev1.Pod {
	pods := slices.DeleteFunc(slices.Clone(b.Evict), mark.IsOutgoing)
	for _, out := range b.TakeOut {
		pods = append(pods, out.Pod)
	}
	return pods
}

// noRoom returns the wait of a pod whose eviction would be refused. The cache is only a hint here.
func (b *batcher) noRoom(pod *corev1.Pod) *status.Blocker {
	pdb := b.rules.PDB(pod)
	words, refused := b.Refused[pod.UID]
	exhausted := pdb != nil && b.room(pdb) <= b.drawn[pdb]
	var wait status.Blocker
	switch {
	case refused && (words != "" || pdb == nil):
		wait = b.rules.Denied(b.Node.Name, pod, cmp.Or(words, "the pod or its PDB has just changed"))
	// A handover pod is tried now and then regardless, since the refusal is what tells its operator to act.
	case refused, exhausted && (b.Asked[pod.UID] || !b.rules.Handover(pod)):
		wait = b.rules.NoRoom(b.Node.Name, pod, pdb)
	default:
		return nil
	}
	return &wait
}

// room is what a PDB allows, less the health that it owes to pods in an impaired zone.
func (b *batcher) room(pdb *policyv1.PodDisruptionBudget) int {
	if len(b.Impaired) == 0 {
		return eviction.Room(pdb)
	}
	shifted, _ := b.shifted(b.Cluster.PodsUnder(pdb))
	return eviction.Room(pdb) - shifted
}

func (b *batcher) take(pod *corev1.Pod) {
	b.going[pod.UID] = true
	b.drawn[b.rules.PDB(pod)]++
	b.Evict = append(b.Evict, pod)
}

// strand deals with the pods that have nowhere to go now. They are evicted only for a refill, for the node's
// removal or return, or by consent, last and together, so that they are not left Pending beside a node that cannot finish.
func (b *batcher) strand(othersWait, othersLeave bool) {
	node := b.Node
	pods, left := podsOf(b.stranded), b.stranded
	accepted := AcceptsPending(b.Rollout, node.Name) || b.stoppedAndBeyondHelp()
	if m := b.machineOf(node); b.Hold.Route.AwaitsRefill() && b.Hold.Revoked == "" && m.state != nil {
		left = b.refill(node, refillZone(m), pods)
	} else if b.Hold.Route.ReturnsNode() {
		left = b.mayNotWaitForReturn()
	} else if b.mayWaitForRemoval() {
		left = nil
	}
	if len(left) > 0 && !accepted {
		blocker := b.nowhere(node.Name, left)
		waitsForOwnPods := othersWait && !b.deadAndNeedsLaunch()
		blocker.Wait = waitsForOwnPods || othersLeave || len(b.Evict) > 0 || b.pending > 0 || b.otherHoldsMayBringRoom()
		b.Blockers = append(b.Blockers, blocker)
		b.Stranded = !blocker.Wait
		return
	}
	if othersWait || len(b.Evict) > 0 {
		return
	}
	for _, pod := range pods {
		wait := cmp.Or(b.noRoom(pod), b.webhookWithoutRoom(node.Name, pod))
		if w, ok := b.takesTurns(pod); wait == nil && ok && eviction.Ordered(b.Cluster, w) {
			wait = b.turn(pod) // Each had its turn alone, which says nothing of both together.
		}
		if wait != nil {
			b.Blockers = append(b.Blockers, *wait)
			if !accepted {
				b.Evict = nil
				return
			}
			continue
		}
		b.take(pod)
	}
}

// otherHoldsMayBringRoom reports whether pods with nowhere to go should wait. An evacuation can launch a node itself, so it
// waits only for a hold whose replacement is not usable yet. The rest may be waiting for these very pods to come back.
func (b *batcher) otherHoldsMayBringRoom() bool {
	canLaunch := b.Hold.Route.UnderFence() && b.Hold.Revoked == ""
	for _, h := range b.reliableHolds {
		inFlight := h != b.Hold && h.Revoked == "" && h.Queued.IsZero() && h.State != ledger.Reserved && !h.IsKept()
		replacementNotUsable := h.State == ledger.Launched && b.Unusable(b.Facts.Node(h.Replacement)) != ""
		if inFlight && (replacementNotUsable || !canLaunch) {
			return true
		}
	}
	return false
}
