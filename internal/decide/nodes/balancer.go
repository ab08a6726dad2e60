package nodes

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// defaultBalancerDelay is what EKS gives load balancers in its own node updates.
const defaultBalancerDelay = time.Minute

// LeavesBalancers reports whether a draining node is taken out of load balancers now. That is done at the cordon, so
// that the delay runs during the drain, unless it would cut off traffic that pods still serve.
func (f *Facts) LeavesBalancers(r *ledger.Rollout, node *corev1.Node) bool {
	if !f.Cluster.NodesTakeTraffic() {
		return true
	}
	pods := f.Cluster.PodsOn(node.Name)
	if len(f.Rules(r).Moving(node, pods)) == 0 {
		return true
	}
	// Under externalTrafficPolicy: Local the node's own pods would look ready, and get no traffic.
	local := slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return eviction.Serves(pod) && f.Cluster.ReachedThroughOwnNode(pod) })
	return !local && f.otherBalancerTarget(node)
}

// otherBalancerTarget reports whether load balancers have a node beside this one that no drain is about to take out.
func (f *Facts) otherBalancerTarget(node *corev1.Node) bool {
	draining := map[string]bool{node.Name: true}
	for _, h := range f.Ledger.Holds {
		draining[h.Node] = draining[h.Node] || h.HasSlot()
	}
	for i := range f.Cluster.NodeCount() {
		if other := f.Cluster.NodeAt(i); !draining[other.Name] && snapshot.NodeReady(other) && !mark.OutOfBalancers(other) {
			return true
		}
	}
	return false
}

// OutOfBalancers reports whether load balancers have had their time to drop a node. One that is not Ready takes
// no traffic anyway.
func (f *Facts) OutOfBalancers(node *corev1.Node) bool {
	held, _ := mark.Held(node)
	return mark.OutOfBalancers(node) && (!snapshot.NodeReady(node) || f.Now.Sub(held.Excluded) >= f.BalancerDelay())
}

// BalancerDelay is how long a node stays up after it has been taken out of load balancers.
func (f *Facts) BalancerDelay() time.Duration {
	switch delay := f.Policy.Drain.LoadBalancerDelay; {
	case delay != nil:
		return delay.Std()
	case f.Cluster.NodesTakeTraffic():
		return defaultBalancerDelay
	}
	return 0
}
