package nodes

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/workload"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/placement"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// A pod that starts first leaves in two moves. It is taken out of its ReplicaSet, which makes it outgoing and starts a
// successor. It is evicted once its workload has enough available pods without it.

// TakeOut is a pod to make outgoing.
type TakeOut struct {
	Pod        *corev1.Pod
	Deployment workload.Owner
}

// startsFirst reports whether the drain has to start a successor before this pod may go.
func (b *batcher) startsFirst(pod *corev1.Pod) bool {
	return b.rules.StartsFirst(pod) && (b.rules.MustStartFirst(pod) || !b.enoughWithout(pod))
}

// enoughWithout reports whether a pod's workload has all the available pods that it should without this one, and keeps
// at least one when the pods that go first have gone.
func (b *batcher) enoughWithout(pod *corev1.Pod) bool {
	w, _ := eviction.WorkloadOf(b.Cluster, pod)
	available, staying := 0, -b.rules.AboutToRemove(w)
	for other := range b.Cluster.Owned(w.UID) {
		if other.UID == pod.UID || b.going[other.UID] || !b.rules.Available(other) {
			continue
		}
		available++
		if !b.goesBefore(other, pod) {
			staying++
		}
	}
	return available >= b.rules.Expected(w) && staying >= 1
}

// behindOutgoing returns the wait of a pod whose workload is starting a successor for another pod. The pod that waits may
// itself be that successor.
func (b *batcher) behindOutgoing(pod *corev1.Pod) *status.Blocker {
	w, _ := eviction.WorkloadOf(b.Cluster, pod)
	first := b.starting[w.UID]
	for other := range b.Cluster.OutgoingOf(w.UID) {
		if other.DeletionTimestamp == nil && !b.going[other.UID] && (other.Spec.NodeName == b.Node.Name || b.goesFirst(other)) {
			first = other
		}
	}
	if first == nil {
		return nil
	}
	return new(b.rules.AwaitsSuccessor(b.Node.Name, w, first))
}

// turnToStart returns the wait of a pod whose successor may not be started yet. A workload gets one extra pod at a time.
func (b *batcher) turnToStart(pod *corev1.Pod) *status.Blocker {
	w, _ := eviction.WorkloadOf(b.Cluster, pod)
	if words, refused := b.Refused[pod.UID]; refused {
		b.starting[w.UID] = pod
		if words == "" {
			return new(b.rules.AwaitsSuccessor(b.Node.Name, w, pod)) // The pod had changed, perhaps by our own patch.
		}
		return new(b.rules.NotTakenOut(b.Node.Name, w, pod, words))
	}
	if pdb := b.rules.PDB(pod); pdb != nil && pdb.Status.CurrentHealthy < pdb.Status.DesiredHealthy {
		return new(b.rules.NoRoom(b.Node.Name, pod, pdb)) // One more pod would not meet it.
	}
	ahead := func(other *corev1.Pod) bool {
		return other.UID != pod.UID && eviction.Serves(other) && b.goesBefore(other, pod)
	}
	if b.rules.AboutToRemove(w) > 0 || slices.ContainsFunc(b.Cluster.PodsOwnedBy(w.UID), ahead) {
		return b.awaitTurn(w, pod)
	}
	return nil
}

// startOrTake makes a pod outgoing, so that its successor starts. If the trial has found that no successor fits while
// the pod runs, it evicts the pod in its turn instead.
func (b *batcher) startOrTake(pod *corev1.Pod) {
	if b.repelling[pod.UID] || b.leftPending[pod.UID] {
		if wait := b.turnToGo(pod); wait != nil {
			b.Blockers = append(b.Blockers, *wait)
		} else {
			b.take(pod)
		}
		return
	}
	w, _ := eviction.WorkloadOf(b.Cluster, pod)
	b.starting[w.UID] = pod
	b.TakeOut = append(b.TakeOut, TakeOut{pod, w})
	b.Blockers = append(b.Blockers, b.rules.AwaitsSuccessor(b.Node.Name, w, pod))
}

// considerOutgoing evicts an outgoing pod, puts it back, or records what it waits for.
func (b *batcher) considerOutgoing(pod *corev1.Pod) {
	w, _ := eviction.WorkloadOf(b.Cluster, pod)
	// Until the ReplicaSet has let the pod go, it still counts it, and may delete another pod as one too many.
	released := metav1.GetControllerOfNoCopy(pod) == nil
	var wait *status.Blocker
	switch {
	case released && b.enoughWithout(pod):
		wait = b.noRoom(pod)
	case eviction.Replicas(b.Cluster, w) == 0 || b.rules.WhyNotTwo(pod) != "" || b.placeholderLacksRoom(w, pod):
		b.PutBack = append(b.PutBack, pod)
		wait = new(b.rules.AwaitsSuccessor(b.Node.Name, w, pod))
	case b.rules.Excused(w) || !snapshot.PodReady(pod):
		if b.noRoom(pod) != nil {
			wait = new(b.rules.AwaitsSuccessor(b.Node.Name, w, pod)) // Only a successor will meet its PDB.
		}
	default:
		wait = new(b.rules.AwaitsSuccessor(b.Node.Name, w, pod))
	}
	if wait != nil {
		b.Blockers = append(b.Blockers, *wait)
		return
	}
	b.take(pod)
}

// Disowned returns the outgoing pods on a node that would have ended by now had they stayed in their ReplicaSets: their
// Deployment has been scaled to zero, has finished deploying another version, or no longer lets two run.
func (f *Facts) Disowned(r *ledger.Rollout, node string) []*corev1.Pod {
	rules := f.Rules(r)
	return filter(f.Cluster.PodsOn(node), func(pod *corev1.Pod) bool {
		if !mark.IsOutgoing(pod) || pod.DeletionTimestamp != nil {
			return false
		}
		w, _ := eviction.WorkloadOf(f.Cluster, pod)
		available := len(filter(f.Cluster.PodsOwnedBy(w.UID), rules.Available))
		for set := range f.Cluster.ReplicaSetsOf(w.UID) {
			if set.Name == snapshot.MadeBy(pod) {
				superseded := ptr.Deref(set.Spec.Replicas, 1) == 0 && available >= eviction.Replicas(f.Cluster, w)
				return superseded || rules.WhyNotTwo(pod) != ""
			}
		}
		return false
	})
}

// placeBeside finds out where a pod's successor can run while the pod still does. It returns false if the pod's presence
// makes no difference.
func (t *trial) placeBeside(pod *corev1.Pod, prefer placement.Preference) (placement.Verdict, bool) {
	if !keepsApartFromSuccessor(pod) || !t.rules.StartsFirst(pod) {
		return placement.Verdict{}, false
	}
	defer t.sim.Rollback(t.sim.Checkpoint())
	twin := *t.successor(pod)
	twin.Name, twin.UID = pod.Name+" (successor)", pod.UID+" (successor)"
	return t.sim.Place(&twin, prefer), true
}

// keepsApartFromSuccessor reports whether a pod, once outgoing, counts in its successor's anti-affinity or hard spread.
func keepsApartFromSuccessor(pod *corev1.Pod) bool {
	counts := func(selector *metav1.LabelSelector, matchLabelKeys []string) bool {
		return !slices.Contains(matchLabelKeys, mark.HashLabel) && snapshot.Selects(selector, eviction.LabelsWhenOutgoing(pod))
	}
	for _, spread := range pod.Spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable == corev1.DoNotSchedule && counts(spread.LabelSelector, spread.MatchLabelKeys) {
			return true
		}
	}
	return slices.ContainsFunc(snapshot.AntiAffinity(pod), func(term corev1.PodAffinityTerm) bool {
		return counts(term.LabelSelector, term.MatchLabelKeys)
	})
}

// webhookWithoutRoom asks for consent if a pod that has no place to go is all that a fail-closed webhook has.
func (t *trial) webhookWithoutRoom(node string, pod *corev1.Pod) *status.Blocker {
	b := t.rules.WebhookOutage(pod, "there is no room for one")
	if b != nil {
		b.Node, b.Remedies = node, append(b.Remedies, status.Skip(node))
	}
	return b
}
