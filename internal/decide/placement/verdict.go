package placement

import corev1 "k8s.io/api/core/v1"

// Outcome is whether a pod has somewhere to go.
type Outcome string

// The outcomes. Unknown must not block anything.
const (
	Fits Outcome = "Fits"
	// Preempts means that the pod fits only in place of pods of lower priority.
	Preempts Outcome = "Preempts"
	Nowhere  Outcome = "Nowhere"
	Unknown  Outcome = "Unknown"
)

// Cause is the kind of rule that keeps a pod off a node.
type Cause string

// The causes.
const (
	// CauseNoNodes means that there was no node to judge.
	CauseNoNodes   Cause = "no nodes"
	CauseResources Cause = "resources"
	// CauseTaints includes a cordon.
	CauseTaints       Cause = "taints"
	CauseNodeAffinity Cause = "node affinity"
	// CausePodAffinity includes anti-affinity, the pod's own or another's.
	CausePodAffinity Cause = "pod affinity"
	CauseHostPort    Cause = "host port"
	CauseVolume      Cause = "volume"
	CauseSpread      Cause = "spread"
)

// Verdict is what the scheduler is expected to do with a pod.
type Verdict struct {
	Outcome Outcome
	// Node is where the pod fits. For Unknown it is a node that passes every rule that could be evaluated, if any does.
	Node string
	// Victims are the pods that it preempts there.
	Victims []*corev1.Pod
	// Message says why the outcome is not Fits: "0 of 9 nodes fit: 6 lack cpu, 3 are cordoned".
	Message string
	// Cause is what stops the nodes that come closest to fitting. It is set for Nowhere and Preempts.
	Cause Cause
	// Field is the part of the pod's manifest behind Cause, or behind Unknown.
	Field string
	// SpreadOnly reports that some node is ruled out by hard topology spread and nothing else.
	SpreadOnly bool
}

// Preference steers the choice among the nodes that fit. The zero value allows any.
type Preference struct {
	// First names the nodes to try before all others, in order. Avoid does not apply to them.
	First []string
	// Avoid marks nodes to use only when no other fits. Like the scheduler, the search gives up on finding another
	// once it has seen 500 of them with room, so name in First the nodes that must not be missed.
	Avoid func(*corev1.Node) bool
	// Only limits the nodes that are judged. The others still count as domains.
	Only func(*corev1.Node) bool
}
