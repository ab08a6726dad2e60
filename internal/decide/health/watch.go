package health

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pace"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

const (
	// minRecovery is the least time that a pod or node gets to come back from one failure.
	minRecovery = 5 * time.Second
	// probation is how long a pod or node stays Doubtful after a failure, even if it is ready again.
	probation = 10 * time.Second
	// reportingLag is how far apart nodes and pods may show a change that befell them together. By default kubelets report
	// every 10 s, and the node controller looks every 5 s.
	reportingLag = 20 * time.Second
	// startupGrace is the time after a pod's start in which one crash is common, as its network may not be up yet.
	startupGrace = 5 * time.Second
	// steadyAfter is how long a pod must have been ready on a new node to count as evidence that new nodes work.
	steadyAfter = 5 * time.Minute
	// maxLapses bounds the failures that the ledger counts. Pods and nodes beyond it raise an alarm only by staying down.
	maxLapses = 200
)

// Severity says how sure it is that something fails.
type Severity int

// The severities, in rising order.
const (
	Fine Severity = iota
	// Doubtful has failed once, just now.
	Doubtful
	// Stalled is a pod that has never been ready and should be by now, or a node whose whole zone seems to be down.
	Stalled
	// Failing has failed twice, or has stayed down.
	Failing
)

// Trouble is a workload or a new node that is not Fine.
type Trouble struct {
	ledger.Finding
	Severity Severity
	// Nodes are the new nodes whose image may be the cause.
	Nodes []string
}

// NewNode is a node that runs what the rollout brings in.
type NewNode struct {
	*corev1.Node
	// InService is set once the node has been usable. Before that, neither it nor its DaemonSet pods are judged.
	InService bool
	// Image is the ID of its machine image. It is empty where that is not known.
	Image string
}

// watcher holds the state of one call of Watch.
type watcher struct {
	eviction.Rules
	record *ledger.Health
	// newNodes are the new nodes by name.
	newNodes map[string]NewNode
	lapses   map[types.UID]ledger.Lapse
}

// Watch returns what fails on the new nodes and cannot be put down to another cause. It changes the rollout's
// Health: it counts the failures that it sees, and drops the revisions that fail on old nodes too.
func Watch(rules eviction.Rules, nodes []NewNode) []Trouble {
	w := &watcher{Rules: rules, record: &rules.Rollout.Health, newNodes: map[string]NewNode{}, lapses: map[types.UID]ledger.Lapse{}}
	for uid, lapse := range w.record.Lapses {
		if w.Now.Sub(lapse.Last) < failureWindow {
			w.lapses[uid] = lapse
		}
	}
	for _, node := range nodes {
		w.newNodes[node.Name] = node
	}
	w.followDeploys(nodes)

	var troubles []Trouble
	ailing := map[types.UID]*ailingWorkload{}
	for _, node := range nodes {
		if trouble := w.judgeNode(node); trouble.Severity != Fine {
			troubles = append(troubles, trouble)
		}
		// On a node that is not Ready every pod looks down.
		if snapshot.NodeReady(node.Node) {
			for _, pod := range w.Cluster.MatchingOn(node.Name, w.needsExamining) {
				w.examine(node, pod, ailing)
			}
		}
	}
	byName := func(a, b *ailingWorkload) int { return cmp.Compare(a.owner.Object(), b.owner.Object()) }
	for _, c := range slices.SortedFunc(maps.Values(ailing), byName) {
		if trouble := w.judgeWorkload(c); trouble.Severity != Fine {
			troubles = append(troubles, trouble)
		}
	}
	if !maps.Equal(w.lapses, w.record.Lapses) {
		w.record.Lapses = w.lapses
	}
	return troubles
}

func (w *watcher) isNew(node string) bool {
	_, found := w.newNodes[node]
	return found
}

// needsExamining reports whether a pod may have a symptom. The status of one that has flapped without a restart shows none.
func (w *watcher) needsExamining(pod *corev1.Pod) bool {
	return snapshot.Ailing(pod) || w.onProbation(pod.UID)
}

// onProbation reports whether a pod's or node's last counted failure is too recent to trust it again.
func (w *watcher) onProbation(uid types.UID) bool {
	lapse, known := w.lapses[uid]
	return known && w.Now.Sub(lapse.Last) < probation
}

// countLapse notes a failure of a pod or node at a time, unless that is known or too old, and returns its record.
func (w *watcher) countLapse(uid types.UID, at time.Time) ledger.Lapse {
	lapse, known := w.lapses[uid]
	// One crash shows as a container's end and, a moment later, as a change of readiness.
	uncounted := at.After(lapse.Last.Add(2 * clockSlack))
	recent := at.After(w.record.Resumed) && w.Now.Sub(at) < failureWindow
	hasRoom := known || len(w.lapses) < maxLapses
	if uncounted && recent && hasRoom {
		lapse = ledger.Lapse{Count: lapse.Count + 1, Last: at.UTC()}
		w.lapses[uid] = lapse
	}
	return lapse
}

// stayedDown reports whether something that began at one time and went down at another has had its chance to recover. The
// longer it had worked, the less likely the node is the cause, so it gets a twentieth of that time, up to pauseAfter.
func (w *watcher) stayedDown(began, down time.Time) bool {
	recovery := max(minRecovery, min(down.Sub(began)/20, w.Rollout.Spec.PauseAfter.Std()))
	return w.Now.Sub(pace.Later(down, w.record.Resumed)) >= recovery
}
