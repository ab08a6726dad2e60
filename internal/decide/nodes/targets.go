package nodes

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/input"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/decide/eviction"
)

// Job is a spec with its names resolved against the cluster and the cloud.
type Job struct {
	Spec spec.Spec `json:"spec"`
	// Into is the destination of a move, with any alias resolved.
	Into pool.Ref `json:"into,omitempty"`
	// Pools are the spec's, resolved likewise, and then Into. An evacuation finds its own once it has started.
	Pools []pool.Ref `json:"pools,omitempty"`
	// Zone is the name of the zone to evacuate.
	Zone string `json:"zone,omitempty"`
}

// NewRollout returns the ledger's record of a job that starts now.
func (f *Facts) NewRollout(key ledger.Key, job Job) *ledger.Rollout {
	r := &ledger.Rollout{
		Key: key, Spec: job.Spec, Pools: job.Pools, Into: destinationOf(job), Opened: f.Now, Stage: ledger.Opening,
		Backlog: f.currentBacklog(nil), Replicated: eviction.Replicated(f.Cluster),
	}
	r.Deficits = eviction.Recovered(f.Cluster, eviction.Deficits(f.Cluster), r.Backlog)
	r.Spec.Nodes = nil
	if job.Zone != "" {
		r.Fence = ledger.Fence{Zone: job.Zone, PoolsUnlisted: len(job.Pools) == 0}
		r.Work.Recorded = true // Every node behind a fence is a target, so there is no list to make.
	}
	return r
}

// Targets returns the nodes that a job works on. An error is a fault in its spec.
func (f *Facts) Targets(r *ledger.Rollout, job Job) ([]*corev1.Node, error) {
	targets, err := kindOf(r).targets(f, r, job)
	if err != nil {
		return nil, err
	}
	return targets, job.Spec.Canary.CheckGrowth(len(targets))
}

// narrowToNamed returns the candidates that a job's spec names, or all of them if it names none.
func (f *Facts) narrowToNamed(job Job, candidates []*corev1.Node) ([]*corev1.Node, error) {
	if len(job.Spec.Nodes) == 0 {
		return candidates, nil
	}
	for _, name := range job.Spec.Nodes {
		if node := f.Cluster.Node(name); node != nil && WhyNoPool(node) != "" {
			return nil, fmt.Errorf("nodes: %s %s", name, WhyNoPool(node))
		}
	}
	return named(candidates, job.Spec)
}

// liveNodes returns the pools' nodes, less those that are leaving.
func (f *Facts) liveNodes(refs []pool.Ref) []*corev1.Node {
	return filter(f.Cluster.Nodes(), func(n *corev1.Node) bool {
		m := f.machineOf(n)
		return m.alive() && slices.Contains(refs, m.state.Ref)
	})
}

// poolNodes is liveNodes, less those that are some hold's replacement.
func (f *Facts) poolNodes(refs []pool.Ref) []*corev1.Node {
	replacements := map[ledger.Machine]bool{}
	for _, h := range f.Ledger.Holds {
		for _, m := range h.Replacements() {
			replacements[m] = true
		}
	}
	return filter(f.liveNodes(refs), func(n *corev1.Node) bool { return !replacements[f.machineOf(n).key()] })
}

// countedOnce leaves out each target that another rollout has launched to take the place of another target. Only one of
// the two will be there to work on.
func (f *Facts) countedOnce(r *ledger.Rollout, targets []*corev1.Node) []*corev1.Node {
	return filter(targets, func(node *corev1.Node) bool {
		_, h := f.otherHoldReplacedBy(r, node)
		return h == nil || !h.Route.Terminates() || !slices.ContainsFunc(targets, func(old *corev1.Node) bool { return old.Name == h.Node })
	})
}

// otherHoldReplacedBy returns the hold that has node as its replacement, and its rollout. It leaves out r's own holds.
func (f *Facts) otherHoldReplacedBy(r *ledger.Rollout, node *corev1.Node) (*ledger.Rollout, *ledger.Hold) {
	for _, other := range f.Ledger.Rollouts {
		if other == r {
			continue
		}
		m := f.machineOf(node).key()
		for _, h := range other.Holds {
			if h.ReplacedBy(m) {
				return other, h
			}
		}
	}
	return nil, nil
}

func named(nodes []*corev1.Node, s spec.Spec) ([]*corev1.Node, error) {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
	}
	wanted := map[string]bool{}
	for _, name := range s.Nodes {
		if _, found := slices.BinarySearch(names, name); !found {
			return nil, fmt.Errorf("nodes: %q is not a node of %s; %s", name, text.List(s.Pools, 3), input.Hint(name, names))
		}
		wanted[name] = true
	}
	return filter(nodes, func(n *corev1.Node) bool { return wanted[n.Name] }), nil
}
