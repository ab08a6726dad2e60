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

// workloadCase is a workload with those of its pods on new nodes that are not Fine.
type workloadCase struct {
	owner    workload.Owner
	symptoms []symptom
}

// symptom is what is wrong with one pod.
type symptom struct {
	pod      *corev1.Pod
	severity Severity
	lapses   int
	// crashedAtWork says that it has just crashed, and not merely as it started.
	crashedAtWork bool
}

// examine adds a pod's symptom, if it has one that counts, to its workload's case.
func (w *watcher) examine(node NewNode, pod *corev1.Pod, cases map[types.UID]*workloadCase) {
	cameBefore := pod.CreationTimestamp.Time.Before(w.Rollout.Opened.Add(-sameMoment))
	if cameBefore || pod.DeletionTimestamp != nil || snapshot.DaemonPod(pod) && !node.InService {
		return
	}
	owner, ok := eviction.WorkloadOf(w.Cluster, pod)
	if !ok || !w.record.Revisions.Has(revisionOf(pod)) || w.Excused(owner) {
		return
	}
	s := w.symptomOf(pod)
	if s.severity == Fine {
		return
	}
	if cases[owner.UID] == nil {
		cases[owner.UID] = &workloadCase{owner: owner}
	}
	cases[owner.UID].symptoms = append(cases[owner.UID].symptoms, s)
}

func (w *watcher) symptomOf(pod *corev1.Pod) symptom {
	failed := lastFailure(pod)
	lapse := w.countLapse(pod.UID, failed)
	s := symptom{pod: pod, lapses: lapse.Count}
	crashed, lastCrash := crashes(pod)
	s.crashedAtWork = crashed > 0 && lapse.Count > 0 && !snapshot.DaemonPod(pod) && lastCrash.Sub(started(pod)) >= startUp
	// A DaemonSet's pods often restart while their node boots, so only the failures that we have seen count.
	crashesAgain := crashed >= 2 && !snapshot.DaemonPod(pod) && lapse.Count > 0
	switch {
	case snapshot.Finished(pod):
		// The kubelet has given it up, and its controller has made another.
		if pod.Status.Phase == corev1.PodFailed && lapse.Count > 0 {
			s.severity = Doubtful
		}
	case lapse.Count >= 2, crashesAgain, wentDown(pod) && w.stayedDown(started(pod), readinessChanged(pod)):
		s.severity = Failing
	case !snapshot.PodReady(pod) && !wentDown(pod) && slowToStart(w.Rules, later(started(pod), w.record.Resumed)):
		s.severity = Stalled
	case wentDown(pod), w.Now.Sub(lapse.Last) < probation:
		s.severity = Doubtful
	}
	return s
}

// peers counts how the rest of a workload fares.
type peers struct {
	old, oldReady, oldTroubled int
	// restartOnOld says that some pod on an old node has restarted too, however long ago.
	restartOnOld bool
	// steady have been ready on new nodes for a good while.
	steady int
}

func (w *watcher) peersOf(owner workload.Owner) peers {
	var p peers
	for pod := range w.Cluster.Owned(owner.UID) {
		node := w.Cluster.Node(pod.Spec.NodeName)
		switch {
		case node == nil || !present(pod) || !snapshot.NodeReady(node):
		case w.isNew[node.Name]:
			if snapshot.PodReady(pod) && w.Now.Sub(readinessChanged(pod)) >= steadyAfter {
				p.steady++
			}
		// The pods of a bad deploy say nothing about the revisions that worked.
		case w.record.Revisions.Has(revisionOf(pod)):
			p.old++
			p.restartOnOld = p.restartOnOld || snapshot.Restarts(pod) > 0
			if snapshot.PodReady(pod) {
				p.oldReady++
			}
			if troubled(w.Rules, pod) {
				p.oldTroubled++
			}
		}
	}
	return p
}

func (w *watcher) judgeWorkload(c *workloadCase) Trouble {
	symptoms := weighLostPods(c.symptoms)
	if len(symptoms) <= w.Deficit(c.owner) {
		return Trouble{}
	}
	p := w.peersOf(c.owner)
	if p.oldTroubled >= len(symptoms) || substantial(p.oldTroubled, p.old) {
		// It is forgotten for good, since the drains are about to remove the pods that show this.
		for _, s := range symptoms {
			w.record.Revisions = w.record.Revisions.Without(revisionOf(s.pod))
		}
		return Trouble{}
	}
	if !substantial(len(symptoms), len(symptoms)+p.steady) {
		return Trouble{}
	}
	if !p.restartOnOld {
		weighCrashes(symptoms)
	}
	slices.SortStableFunc(symptoms, func(a, b symptom) int { return cmp.Compare(b.severity, a.severity) })
	return describeWorkload(c.owner, symptoms, p)
}

// weighLostPods judges the pods that a kubelet has given up. One is bad luck, and a second is a pattern.
func weighLostPods(symptoms []symptom) []symptom {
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

// weighCrashes does not wait for a pod's second crash if a sibling has just had its first.
func weighCrashes(symptoms []symptom) {
	var crashed []*symptom
	for i := range symptoms {
		if symptoms[i].crashedAtWork {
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
