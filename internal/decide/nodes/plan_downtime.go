package nodes

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/placement"
)

// noteDowntime lists the workloads that a node's drain leaves without a ready pod.
func (b *builder) noteDowntime(a *assessment) {
	for _, pod := range a.pods {
		w, ok := eviction.WorkloadOf(b.Cluster, pod)
		if !ok || !b.rules.LastAvailable(w, pod) || !b.rules.Lone(w) {
			continue
		}
		why := b.rules.WhyNotTwo(pod)
		if b.repelling[pod.UID] && !b.rules.MustStartFirst(pod) {
			why = "its anti-affinity or spread leaves a successor no place while it runs"
		}
		if why != "" {
			b.remark(&b.Downtime, w.Object(), "its only ready pod, "+pod.Name+", has to stop first, because "+why)
		}
	}
	if a.route.Terminates() {
		b.noteStayingPods(a.node)
	}
	if a.route.AwaitsRefill() {
		waiting := map[types.UID]int{}
		for _, pod := range filter(a.needRoom, eviction.Serves) {
			w, ok := eviction.WorkloadOf(b.Cluster, pod)
			// A pod that the refill cannot take either is not evicted.
			if !ok || b.sim.NodeOf(pod) == "" && len(a.blockers) > 0 {
				continue
			}
			waiting[w.UID]++
			listed := slices.ContainsFunc(b.Downtime, func(r Remark) bool { return r.Object == w.Object() })
			if !listed && waiting[w.UID] == b.rules.Expected(w) {
				b.remark(&b.Downtime, w.Object(), "all of its pods wait for the refill of "+a.node.Name)
			}
		}
	}
}

// noteStayingPods lists the workloads whose last ready pod the policy lets end with a node.
func (b *builder) noteStayingPods(node *corev1.Node) {
	for _, pod := range b.Cluster.PodsOn(node.Name) {
		if b.Policy.DrainRuleFor(pod.Namespace, pod.Labels).Action != policy.Stay || !b.rules.Stays(pod) {
			continue
		}
		// A helper that can run nowhere else serves only its node, and is not missed.
		onlyHere := eviction.Pinned(b.Cluster, pod) || b.sim.Fits(b.successor(pod)).Outcome == placement.Nowhere
		if w, ok := eviction.WorkloadOf(b.Cluster, pod); ok && b.rules.LastAvailable(w, pod) && !onlyHere {
			b.remark(&b.Downtime, w.Object(), "a drain rule lets its only ready pod, "+pod.Name+", end with its node")
		}
	}
}

// noteRestarts lists the Jobs whose pods a node's drain evicts.
func (b *builder) noteRestarts(a *assessment) {
	for _, pod := range a.pods {
		if job := b.Cluster.JobOf(pod); job != nil && !b.rules.Unrepeatable(pod) && !b.rules.Awaited(pod) {
			b.remark(&b.Restarts, eviction.JobObject(job), "the work of each pod that is evicted starts again")
		}
	}
}
