package nodes

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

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
	// Pools are the spec's. An evacuation finds its own once it has started.
	Pools []pool.Ref `json:"pools,omitempty"`
	// Zone is the name of the zone to evacuate.
	Zone string `json:"zone,omitempty"`
}

// NewRollout returns the ledger's record of a job that starts now.
func (f *Facts) NewRollout(key ledger.Key, job Job) *ledger.Rollout {
	r := &ledger.Rollout{
		Key: key, Spec: job.Spec, Pools: job.Pools, Opened: f.Now, Stage: ledger.Opening,
		Deficits: eviction.Deficits(f.Cluster), Replicated: eviction.Replicated(f.Cluster), Fence: ledger.Fence{Zone: job.Zone, PoolsUnlisted: job.Zone != "" && len(job.Pools) == 0},
	}
	r.Spec.Nodes = nil
	r.Work.Recorded = job.Zone != "" // An evacuation begins with no Node done.
	return r
}

// Targets returns the nodes that a job works on. An error is a fault in its spec.
func (f *Facts) Targets(r *ledger.Rollout, job Job) ([]*corev1.Node, error) {
	s := job.Spec
	if s.Kind == spec.EvacuateZone {
		return f.evacuationTargets(r)
	}

	nodes := f.poolNodes(job.Pools)
	if len(s.Nodes) > 0 {
		var err error
		if nodes, err = named(nodes, s); err != nil {
			return nil, err
		}
	}
	if s.Kind == spec.ScaleDownNodes {
		if s.To == nil {
			return nodes, nil
		}
		surplus, _ := f.surplus(r)
		return f.cheapest(r, nodes, surplus), nil
	}

	selector := s.Selector()
	if nodes = filter(nodes, func(n *corev1.Node) bool { return selector.Matches(labels.Set(n.Labels)) }); len(nodes) == 0 && s.NodeSelector != "" {
		return nil, fmt.Errorf("nodeSelector: %q matches no node of %s", s.NodeSelector, text.List(s.Pools, 3))
	}
	nodes = filter(nodes, func(n *corev1.Node) bool {
		return (s.Select == spec.SelectAll || f.machineOf(n).Drift != "") && (s.OlderThan == 0 || f.Now.Sub(n.CreationTimestamp.Time) >= s.OlderThan.Std())
	})
	if len(nodes) == 0 && s.ExpectWork {
		return nil, errors.New("expectWork is set, and no node of " + text.List(s.Pools, 3) + " is selected")
	}
	return nodes, nil
}

// poolNodes returns the pools' nodes, less those that are leaving or are some hold's replacement.
func (f *Facts) poolNodes(refs []pool.Ref) []*corev1.Node {
	replacements := map[ledger.Machine]bool{}
	for _, h := range f.Ledger.Holds {
		replacements[h.Replacement] = true
	}
	return filter(f.Cluster.Nodes(), func(n *corev1.Node) bool {
		m := f.machineOf(n)
		return m.alive() && slices.Contains(refs, m.state.Ref) && !replacements[ledger.Machine{Pool: m.state.Ref, ID: m.ID}]
	})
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
