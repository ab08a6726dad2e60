package nodes

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/budget"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

const web = pool.Ref("asg/web")

var zones = []string{"a", "b", "c"}

// scene is a cluster with one pool of drifted nodes, named n0, n1 and so on, in the zones in turn.
type scene struct {
	*snaptest.Builder
	t      require.TestingT
	pool   *pool.State
	ledger *ledger.Ledger
	policy *policy.Policy
	now    time.Time
}

func newScene(t require.TestingT, nodes int) *scene {
	s := &scene{
		Builder: snaptest.New(), t: t, ledger: ledger.New(), policy: &policy.Policy{}, now: snaptest.Epoch.Add(time.Hour),
		pool: &pool.State{Ref: web, Zones: zones, Size: nodes, Ceiling: pool.Bound{Room: nodes}, Floor: pool.Bound{Room: nodes}},
	}
	for i := range nodes {
		s.join(fmt.Sprintf("n%d", i), zones[i%3], "an old image")
	}
	return s
}

func (s *scene) join(name, zone, drift string) {
	node := s.Node(name, zone)
	s.pool.Machines = append(s.pool.Machines, pool.Machine{ID: name, ProviderID: node.Spec.ProviderID, Zone: zone, Phase: pool.Running, Drift: drift, Created: snaptest.Epoch})
}

func (s *scene) leave(name string) {
	if node := s.Cluster.Node(name); node != nil {
		s.Cluster.Delete(node)
	}
	s.pool.Machines = slices.DeleteFunc(s.pool.Machines, func(m pool.Machine) bool { return m.ID == name })
}

func (s *scene) edit(name string, edit func(*corev1.Node)) {
	snaptest.Edit(s.Builder, s.Cluster.Node(name), edit)
}

func (s *scene) setPolicy(text string) {
	var err error
	s.policy, err = policy.Parse([]byte(text))
	require.NoError(s.t, err)
}

func (s *scene) facts() *Facts {
	return &Facts{Facts: budget.Facts{Cluster: s.Cluster, Pools: map[pool.Ref]*pool.State{web: s.pool}, Ledger: s.ledger, Policy: s.policy, Now: s.now}}
}

func (s *scene) job(text string) Job {
	decoded, err := spec.Decode([]byte(text), "")
	require.NoError(s.t, err)
	return Job{Spec: decoded, Pools: []pool.Ref{web}, Zone: decoded.Zone}
}

func replaceSpec(more string) string { return "kind: ReplaceNodes\npools: [asg/web]\n" + more }

func (s *scene) build(text string) *Plan {
	p, err := s.facts().Build(s.job(text))
	require.NoError(s.t, err)
	return p
}

// open starts a rollout as the step of that name does.
func (s *scene) open(id, text string) *ledger.Rollout {
	f, job := s.facts(), s.job(text)
	r := f.NewRollout(ledger.Key{ID: id}, job)
	targets, err := f.Targets(r, job)
	require.NoError(s.t, err)
	for _, node := range targets {
		s.edit(node.Name, func(n *corev1.Node) { mark.Target(n, id) })
	}
	r.Stage, r.Tally.Total = ledger.Active, len(targets)
	s.ledger.Rollouts = append(s.ledger.Rollouts, r)
	return r
}

// draining gives a rollout a hold with a slot on a node, and cordons that.
func (s *scene) draining(r *ledger.Rollout, node string) *ledger.Hold {
	h := s.facts().NewHold(r, s.Cluster.Node(node))
	r.Add(h)
	s.facts().Grant(r, h)
	s.edit(node, func(n *corev1.Node) { mark.Cordon(n, mark.Owner{Rollout: r.ID, Hold: h.ID}, s.now) })
	return h
}

func (s *scene) next(r *ledger.Rollout, h *ledger.Hold) Batch {
	return s.facts().NextEvictions(Drain{Rollout: r, Hold: h, Node: s.Cluster.Node(h.Node)})
}

func podNames(pods []*corev1.Pod) []string {
	var names []string
	for _, pod := range pods {
		names = append(names, pod.Name)
	}
	return names
}

func heldNodes(r *ledger.Rollout) []string {
	var names []string
	for _, h := range r.Holds {
		names = append(names, h.Node)
	}
	return names
}

func requireOne(t *testing.T, blockers []status.Blocker, reason status.Reason) status.Blocker {
	t.Helper()
	require.Len(t, blockers, 1)
	require.Equal(t, reason, blockers[0].Reason, blockers[0].Message)
	return blockers[0]
}
