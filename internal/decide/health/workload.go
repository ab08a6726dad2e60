package health

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/workload"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// ailingWorkload is a workload with those of its pods on new nodes that are not Fine.
type ailingWorkload struct {
	owner    workload.Owner
	symptoms []symptom
}

// symptom is what is wrong with one pod.
type symptom struct {
	pod      *corev1.Pod
	severity Severity
	lapses   int
	// crashedAfterStartup is set if the pod has crashed lately, and later than startupGrace after its start.
	crashedAfterStartup bool
	// onlyFlaps is set if the pod has gone down repeatedly, but has neither crashed nor stayed down.
	onlyFlaps bool
}

// examine adds a pod's symptom, if it has one that counts, to its workload's entry in ailing.
func (w *watcher) examine(node NewNode, pod *corev1.Pod, ailing map[types.UID]*ailingWorkload) {
	startsWithNode := snapshot.DaemonPod(pod) && !node.InService
	owner, watched := watchedOwner(w.Rules, pod)
	if startsWithNode || !watched {
		return
	}
	s := w.symptomOf(pod)
	if s.severity == Fine {
		return
	}
	if ailing[owner.UID] == nil {
		ailing[owner.UID] = &ailingWorkload{owner: owner}
	}
	ailing[owner.UID].symptoms = append(ailing[owner.UID].symptoms, s)
}

// watchedOwner returns a pod's workload, and whether the pod says anything about the new node that it is on.
func watchedOwner(rules eviction.Rules, pod *corev1.Pod) (owner workload.Owner, watched bool) {
	predatesRollout := pod.CreationTimestamp.Time.Before(rules.Rollout.Opened.Add(-clockSlack))
	if predatesRollout || pod.DeletionTimestamp != nil {
		return owner, false
	}
	owner, hasOwner := eviction.WorkloadOf(rules.Cluster, pod)
	return owner, hasOwner && rules.Rollout.Health.Revisions.Has(revisionOf(pod)) && !rules.Excused(owner)
}

// symptomOf counts a pod's latest failure, and judges the pod.
func (w *watcher) symptomOf(pod *corev1.Pod) symptom {
	lapse := w.countLapse(pod.UID, lastFailure(pod))
	failedLately := lapse.Count > 0
	crashed, lastCrash := crashes(pod)
	// A DaemonSet's pods often restart while their node boots, so only the failures that we have seen count for them.
	trustRestarts := failedLately && !snapshot.DaemonPod(pod)

	failedTwice := lapse.Count >= 2 || trustRestarts && crashed >= 2
	staysDown := wentDown(pod) && w.stayedDown(startedAt(pod), snapshot.ReadinessChangedAt(pod)) && !w.awaitsKubelet(pod)

	s := symptom{pod: pod, lapses: lapse.Count}
	s.crashedAfterStartup = trustRestarts && crashed > 0 && lastCrash.Sub(startedAt(pod)) >= startupGrace
	s.onlyFlaps = failedTwice && crashed == 0 && !staysDown
	switch {
	case snapshot.Finished(pod):
		// The kubelet has given it up, and its controller has made another.
		if pod.Status.Phase == corev1.PodFailed && failedLately {
			s.severity = Doubtful
		}
	case failedTwice || staysDown:
		s.severity = Failing
	case neverReady(pod) && isOverdue(w.Rules, pod):
		s.severity = Stalled
	case wentDown(pod) || w.onProbation(pod.UID):
		s.severity = Doubtful
	}
	return s
}

// peers counts how the rest of a workload fares.
type peers struct {
	// old counts the pods of watched revisions on old nodes, and the other two count some of those.
	old, oldReady, oldTroubled int
	// oldFailing counts those of oldTroubled that are down, or have crashed more than once.
	oldFailing int
	// anyOldRestarted says that some pod on an old node has restarted too, however long ago.
	anyOldRestarted bool
	// steady counts the pods that have been ready on new nodes for steadyAfter.
	steady int
}

func (w *watcher) peersOf(owner workload.Owner) peers {
	var p peers
	// An outgoing pod has lost the mark of its revision, so it counts only if it serves.
	for pod := range w.Cluster.OutgoingOf(owner.UID) {
		if eviction.Serves(pod) && !w.isNew(pod.Spec.NodeName) {
			p.old++
			p.oldReady++
		}
	}
	for pod := range w.Cluster.Owned(owner.UID) {
		node := w.Cluster.Node(pod.Spec.NodeName)
		switch {
		case node == nil || !active(pod) || !snapshot.NodeReady(node):
		case w.isNew(node.Name):
			if snapshot.PodReady(pod) && w.Now.Sub(snapshot.ReadinessChangedAt(pod)) >= steadyAfter {
				p.steady++
			}
		// The pods of a bad deploy say nothing about the revisions that worked.
		case w.record.Revisions.Has(revisionOf(pod)):
			p.old++
			p.anyOldRestarted = p.anyOldRestarted || snapshot.Restarts(pod) > 0
			if snapshot.PodReady(pod) {
				p.oldReady++
			}
			if troubled(w.Rules, pod) {
				p.oldTroubled++
				if !snapshot.PodReady(pod) || snapshot.Restarts(pod) >= 2 {
					p.oldFailing++
				}
			}
		}
	}
	return p
}

// explain reports whether as many pods fail on old nodes as on new ones, and as badly. A single restart explains no crash
// loop. A pod's status does not show how often it has flapped, so any trouble explains that.
func (p peers) explain(symptoms []symptom) bool {
	failing := 0
	for _, s := range symptoms {
		if s.severity > Doubtful && !s.onlyFlaps {
			failing++
		}
	}
	return p.oldTroubled >= len(symptoms) && p.oldFailing >= failing
}

// judgeWorkload returns a workload's trouble, or the zero Trouble if something other than the new nodes explains it.
func (w *watcher) judgeWorkload(c *ailingWorkload) Trouble {
	symptoms := escalateLostPods(c.symptoms)
	if len(symptoms) <= w.Deficit(c.owner) {
		return Trouble{} // It lacked that many pods before the rollout.
	}
	p := w.peersOf(c.owner)
	if atLeastQuarter(p.oldTroubled, p.old) {
		// The drains are about to remove the pods that show this, so the revisions are no longer watched. Only
		// NoteBaseline can bring them back.
		w.record.Revisions = w.record.Revisions.Without(workloadEntry(c.owner))
		for _, s := range symptoms {
			w.record.Revisions = w.record.Revisions.Without(revisionOf(s.pod))
		}
		return Trouble{}
	}
	if p.explain(symptoms) {
		return Trouble{} // It stays watched, since more may yet fail on the new nodes.
	}
	if !atLeastQuarter(len(symptoms), len(symptoms)+p.steady) {
		return Trouble{} // Most of its pods on new nodes are fine.
	}
	if !p.anyOldRestarted {
		escalateSiblingCrashes(symptoms)
	}
	slices.SortStableFunc(symptoms, func(a, b symptom) int { return cmp.Compare(b.severity, a.severity) })
	return describeWorkload(c.owner, symptoms, p)
}

// escalateLostPods judges the pods in phase Failed. It drops a single one from the symptoms, and makes two or more Failing.
func escalateLostPods(symptoms []symptom) []symptom {
	lost := func(s symptom) bool { return snapshot.Finished(s.pod) }
	others := slices.DeleteFunc(slices.Clone(symptoms), lost)
	if len(symptoms)-len(others) < 2 {
		return others
	}
	for i := range symptoms {
		if lost(symptoms[i]) {
			symptoms[i].severity = Failing
		}
	}
	return symptoms
}

// escalateSiblingCrashes makes pods Failing at their first crash, if two or more of them have crashed after their startup.
func escalateSiblingCrashes(symptoms []symptom) {
	var crashed []*symptom
	for i := range symptoms {
		if symptoms[i].crashedAfterStartup {
			crashed = append(crashed, &symptoms[i])
		}
	}
	if len(crashed) < 2 {
		return
	}
	for _, s := range crashed {
		s.severity = Failing
	}
}
