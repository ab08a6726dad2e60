package nodes

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/workload"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/layout"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// takesTurns reports whether a pod's workload always needs more care than a PDB gives it: one that has no
// PDB, or an OrderedReady StatefulSet, in which two members that go together can wait for each other.
func (t *trial) takesTurns(pod *corev1.Pod) (workload.Owner, bool) {
	w, ok := eviction.WorkloadOf(t.Cluster, pod)
	return w, ok && snapshot.PodReady(pod) && (len(t.Cluster.PDBsFor(pod)) == 0 || eviction.Ordered(t.Cluster, w))
}

// allowance is how many pods of such a workload may be away at once. A quarter is what a
// Deployment's own rolling update allows by default.
func (t *trial) allowance(w workload.Owner) int {
	if eviction.Ordered(t.Cluster, w) {
		return 1
	}
	return max(1, t.rules.Expected(w)/4)
}

// service is how many available pods a workload must keep through an eviction.
type service struct {
	workload workload.Owner
	// keep is 0 if the workload needs no care from us: it has one pod, a person has excused it, or its PDB is enough.
	keep int
	// aboutToRemove is how many pods its own controller may take meanwhile.
	aboutToRemove int
}

// serviceOf works out once a batch what a ready pod's workload must keep.
func (b *batcher) serviceOf(pod *corev1.Pod) service {
	w, ok := eviction.WorkloadOf(b.Cluster, pod)
	if !ok || !snapshot.PodReady(pod) {
		return service{}
	}
	key := serviceKey{w.UID, b.rules.PDB(pod)}
	if known, found := b.services[key]; found {
		return known
	}
	// What was noted at the cordon has the count from before the drain.
	if i := slices.IndexFunc(b.Workloads, func(noted workload.Owner) bool { return noted.UID == w.UID }); i >= 0 {
		w = b.Workloads[i]
	}
	s := service{workload: w, aboutToRemove: b.rules.AboutToRemove(w)}
	s.keep = b.mustKeep(w, pod, s.aboutToRemove)
	b.services[key] = s
	return s
}

// mustKeep returns how many of a workload's other pods must be available before this one is evicted. It returns 0 if the
// workload is excused, no other pod could become ready, or its PDB is enough.
func (t *trial) mustKeep(w workload.Owner, pod *corev1.Pod, aboutToRemove int) int {
	pdb := t.rules.PDB(pod)
	switch {
	case t.rules.Excused(w) || t.awaitsNoSibling(w, pod):
		return 0
	case pdb == nil || eviction.Ordered(t.Cluster, w):
		return max(1, t.rules.Expected(w)-t.allowance(w))
	// A PDB knows nothing of minReadySeconds, or of what the workload's controller is about to do.
	case t.rules.MinReady(pod) > 0 || aboutToRemove > 0 || !t.keepsOnePod(pdb, w):
		return max(1, eviction.Replicas(t.Cluster, w)-max(1, t.rules.Capacity(pdb)))
	}
	return 0
}

// awaitsNoSibling reports whether a pod may go although no other of its workload is ready, because none could become so.
func (t *trial) awaitsNoSibling(w workload.Owner, pod *corev1.Pod) bool {
	othersHaveNoRoom := eviction.Placeholder(t.Cluster, pod) && t.rules.Expected(w) <= 1
	return t.rules.Lone(w) || othersHaveNoRoom || t.sharesOneNode(w, pod)
}

type serviceKey struct {
	workload types.UID
	pdb      *policyv1.PodDisruptionBudget
}

// keepsOnePod reports whether a PDB would refuse the eviction of a workload's last ready pod. One that allows every
// pod to go would not, and nor would one that other workloads' pods can satisfy.
func (t *trial) keepsOnePod(pdb *policyv1.PodDisruptionBudget, w workload.Owner) bool {
	others := int(pdb.Status.CurrentHealthy)
	for pod := range t.Cluster.Owned(w.UID) {
		if eviction.Serves(pod) {
			others--
		}
	}
	return int(pdb.Status.DesiredHealthy) > max(0, others)
}

// turn returns the wait of a pod whose workload cannot do without it now.
func (b *batcher) turn(pod *corev1.Pod) *status.Blocker {
	s := b.serviceOf(pod)
	if s.keep == 0 {
		return nil
	}
	w := s.workload
	staying, below := -s.aboutToRemove, 0
	for sibling := range b.Cluster.Owned(w.UID) {
		if sibling.UID == pod.UID || b.going[sibling.UID] || !b.rules.Available(sibling) {
			continue
		}
		if ordinal(sibling) < ordinal(pod) {
			below++
		}
		if !b.goesBefore(sibling, pod) {
			staying++
		}
	}
	// An ordered set recreates a member only once all below it are ready, even ones that were down before the rollout.
	gap := eviction.Ordered(b.Cluster, w) && below < ordinal(pod)-layout.FirstOrdinal(b.Cluster.StatefulSet(w.Namespace, w.Name))
	if staying >= s.keep && !gap {
		return nil
	}
	return b.awaitTurn(w, pod)
}

// awaitTurn describes the wait of a pod whose turn has not come. If nothing is wrong with its workload, it names
// the node whose drain goes first.
func (b *batcher) awaitTurn(w workload.Owner, pod *corev1.Pod) *status.Blocker {
	available := filter(b.Cluster.PodsOwnedBy(w.UID), b.rules.Available)
	if len(available) >= eviction.Replicas(b.Cluster, w) && b.rules.AboutToRemove(w) == 0 {
		for _, sibling := range available {
			node := b.Cluster.Node(sibling.Spec.NodeName)
			if node != nil && node.Name != b.Node.Name && b.goesBefore(sibling, pod) {
				return new(eviction.BehindNode(b.Node.Name, w, pod, node.Name))
			}
		}
	}
	return new(b.rules.Unhealthy(b.Node.Name, w, eviction.Name(pod)+" waits for its turn"))
}

// outOfRetries returns the wait of a Job's pod if the pods that go before it use up the Job's retries.
func (b *batcher) outOfRetries(pod *corev1.Pod) *status.Blocker {
	job := b.Cluster.JobOf(pod)
	if job == nil {
		return nil
	}
	spent := eviction.RetryBudget{}
	for sibling := range b.Cluster.Controlled(job.UID) {
		if b.going[sibling.UID] || b.goesBefore(sibling, pod) {
			spent.Spend(b.Cluster, sibling)
		}
	}
	return b.rules.OutOfRetries(b.Node.Name, pod, spent)
}

// spendRetriesOfHolds counts what the nodes in flight will cost the Jobs that have a pod on this node.
func (t *trial) spendRetriesOfHolds(node *corev1.Node) {
	if !slices.ContainsFunc(t.Cluster.PodsOn(node.Name), func(pod *corev1.Pod) bool { return t.Cluster.JobOf(pod) != nil }) {
		return
	}
	for _, h := range t.reliableHolds {
		// A hold that waits for its node's jobs evicts none of them.
		if h.Revoked != "" || h.JobsFirst && h.State == ledger.Reserved {
			continue
		}
		for _, pod := range t.Cluster.PodsOn(h.Node) {
			t.retries.Spend(t.Cluster, pod)
		}
	}
}

// goesBefore reports whether a pod on another node may go without regard to one of this drain's. Pods whose eviction has been
// denied take their turns after all others, so they hold up no sibling and still cannot go at the same time as one.
func (b *batcher) goesBefore(sibling, pod *corev1.Pod) bool {
	siblingDenied, podDenied := b.denied(sibling), b.denied(pod)
	switch {
	case siblingDenied == podDenied:
		return b.goesFirst(sibling)
	case siblingDenied:
		return b.Cluster.Node(sibling.Spec.NodeName) == nil
	}
	return b.goesFirst(sibling) || b.drainedByOther(sibling.Spec.NodeName) && b.aboutToGo(sibling)
}

// denied reports whether some drain has recorded that the pod's eviction was denied.
func (b *batcher) denied(pod *corev1.Pod) bool {
	if b.denials == nil {
		b.denials = map[types.UID]bool{}
		for _, h := range b.Ledger.Holds {
			for _, uid := range h.Denied {
				b.denials[uid] = true
			}
		}
	}
	return b.denials[pod.UID]
}

// drainedByOther reports whether another hold is draining a node, as its own or as a replacement that it gives up.
func (b *batcher) drainedByOther(name string) bool {
	node := b.Cluster.Node(name)
	for r, h := range b.reliableHolds {
		working := r.Moving() || h.Revoked != ""
		if h != b.Hold && working && (h.Draining() && h.Node == name || mark.HeldBy(node, mark.Owner{Rollout: r.ID, Hold: h.ID})) {
			return true
		}
	}
	return false
}

// deniedPods returns the pods whose last eviction was denied. An operator that denies one in order to move the pod itself does not count.
func (b *batcher) deniedPods(pods []*corev1.Pod) []types.UID {
	var denied []types.UID
	for _, pod := range pods {
		if b.Refused[pod.UID] != "" && !b.rules.Handover(pod) {
			denied = append(denied, pod.UID)
		}
	}
	return denied
}

// goesFirst reports whether a pod on another node may go without regard to this drain.
func (b *batcher) goesFirst(pod *corev1.Pod) bool {
	node := b.Cluster.Node(pod.Spec.NodeName)
	if node == nil {
		return true // Its node has gone, and it only looks ready.
	}
	if node.Spec.Unschedulable && b.machineOf(node).Phase == pool.Terminating {
		return true
	}
	h := b.drainsAhead()[node.Name]
	if h == nil {
		return false
	}
	stopsNode := !h.Route.UnderFence() || h.Revoked != ""
	return b.aboutToGo(pod) || stopsNode && b.rules.EndsWithNode(node, pod)
}

// drainsAhead returns, by node, the holds whose drains come before this one. Drains on different workers agree on the
// order without talking: it is that of their slots, and then that of the undone holds, which drain their replacements.
func (b *batcher) drainsAhead() map[string]*ledger.Hold {
	if b.ahead != nil {
		return b.ahead
	}
	b.ahead = map[string]*ledger.Hold{}
	undoing, passedSelf := b.Hold.Revoked != "", false
	for r, h := range b.reliableHolds {
		switch {
		case h == b.Hold:
			passedSelf = true
		case h.State == ledger.Committed, h.Draining() && r.Moving() && (undoing || h.Slot < b.Hold.Slot):
			b.ahead[h.Node] = h
		case undoing && !passedSelf && h.Revoked != "" && !h.Abandoned:
			if replacement := b.Facts.Node(h.Replacement); replacement != nil {
				b.ahead[replacement.Name] = h
			}
		}
	}
	return b.ahead
}

// aboutToGo reports whether the drain of the pod's node will evict it.
func (t *trial) aboutToGo(pod *corev1.Pod) bool {
	node := t.Cluster.Node(pod.Spec.NodeName)
	return node != nil && len(t.rules.Moving(node, []*corev1.Pod{pod})) == 1 && t.rules.Obstacle(node.Name, pod) == nil
}

func ordinal(pod *corev1.Pod) int {
	n, _ := strconv.Atoi(pod.Name[strings.LastIndexByte(pod.Name, '-')+1:])
	return n
}

// takenDown returns the workloads that the batch leaves without an available pod, each under the last pod that it removes.
func (b *batcher) takenDown() map[types.UID]workload.Owner {
	removed := b.Removed()
	if len(removed) == 0 {
		return nil
	}
	down, judged := map[types.UID]workload.Owner{}, map[types.UID]bool{}
	remains := func(pod *corev1.Pod) bool {
		return !b.going[pod.UID] && !slices.Contains(b.Delete, pod) && b.rules.Available(pod)
	}
	for _, pod := range slices.Backward(removed) {
		w, ok := eviction.WorkloadOf(b.Cluster, pod)
		if !ok || judged[w.UID] || !eviction.Serves(pod) {
			continue
		}
		judged[w.UID] = true
		if !slices.ContainsFunc(slices.AppendSeq(slices.Collect(b.Cluster.Owned(w.UID)), b.Cluster.OutgoingOf(w.UID)), remains) {
			down[pod.UID] = w
		}
	}
	return down
}
