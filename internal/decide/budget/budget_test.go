package budget_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/decide/budget"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

const web = pool.Ref("asg/web")

// scene is one pool of nodes named n0, n1 and so on, with one rollout.
type scene struct {
	*snaptest.Builder
	pool    *pool.State
	ledger  *ledger.Ledger
	rollout *ledger.Rollout
	policy  *policy.Policy
}

func newScene(t *testing.T, nodes int, maxDisrupted, policyText string) *scene {
	s := &scene{Builder: snaptest.New(), pool: &pool.State{Ref: web}, ledger: ledger.New()}
	var err error
	s.policy, err = policy.Parse([]byte(policyText))
	require.NoError(t, err)
	s.rollout = s.open(t, "r", maxDisrupted)
	for i := range nodes {
		s.launch(fmt.Sprint("n", i), snaptest.Epoch)
		s.Node(fmt.Sprint("n", i), "a")
	}
	return s
}

func (s *scene) open(t *testing.T, id, maxDisrupted string) *ledger.Rollout {
	decoded, err := spec.Decode([]byte("pools: [asg/web]\nbudget: {maxDisrupted: "+maxDisrupted+"}"), spec.ReplaceNodes)
	require.NoError(t, err)
	r := &ledger.Rollout{Key: ledger.Key{ID: id}, Spec: decoded, Pools: decoded.Pools, Stage: ledger.Active}
	s.ledger.Rollouts = append(s.ledger.Rollouts, r)
	return r
}

func (s *scene) launch(name string, at time.Time) {
	s.pool.Machines = append(s.pool.Machines, pool.Machine{ID: name, ProviderID: "aws:///a/i-" + name, Zone: "a", Phase: pool.Running, Created: at})
}

func (s *scene) edit(edit func(*corev1.Node), nodes ...string) {
	for _, name := range nodes {
		snaptest.Edit(s.Builder, s.Cluster.Node(name), edit)
	}
}

func (s *scene) reserve(r *ledger.Rollout, node string, route ledger.Route) *ledger.Hold {
	h := &ledger.Hold{Node: node, Machine: ledger.Machine{Pool: web, ID: node}, Route: route, State: ledger.Reserved, Replacement: ledger.Machine{Pool: web}, Newest: snaptest.Epoch}
	r.Add(h)
	return h
}

// terminated is a hold whose node is gone, and whose refill is due.
func (s *scene) terminated(node string) *ledger.Hold {
	h := s.reserve(s.rollout, node, ledger.Refill)
	s.ledger.GrantSlot(h)
	h.State, h.Outside = ledger.Committed, budget.Outside(s.policy, s.Cluster.Node(node).Labels)
	s.Cluster.Delete(s.Cluster.Node(node))
	s.pool.Machines = slices.DeleteFunc(s.pool.Machines, func(m pool.Machine) bool { return m.ID == node })
	return h
}

func (s *scene) board() *budget.Board {
	return budget.NewBoard(budget.Facts{Cluster: s.Cluster, Pools: map[pool.Ref]*pool.State{web: s.pool}, Ledger: s.ledger, Policy: s.policy, Now: snaptest.Epoch})
}

func (s *scene) free() int {
	return slices.MinFunc(s.board().Accounts(s.rollout), func(a, b *budget.Account) int { return a.Free - b.Free }).Free
}

func TestFreeSlots(t *testing.T) {
	const byKind = `budgets: [{name: all, maxDisrupted: 10}, {name: replace, kinds: [ReplaceNodes], maxDisrupted: 5}, {name: shrink, kinds: [ScaleDownNodes], maxDisrupted: 15}]`
	later := snaptest.Epoch.Add(time.Minute)
	for _, tt := range []struct {
		name                 string
		nodes                int
		maxDisrupted, policy string
		arrange              func(*scene)
		size, free           int
	}{
		{"30% of 10", 10, "30%", "", nil, 10, 3},
		{"5% of 10 rounds up", 10, "5%", "", nil, 10, 1},
		{"10% of 11 rounds up", 11, "10%", "", nil, 11, 2},
		{"10% of nothing", 0, "10%", "", nil, 0, 0},
		{"the tightest wins", 100, "100%", "budgets: [{name: a, maxDisrupted: 10}, {name: b, maxDisrupted: 100}]", nil, 100, 10},
		{"a budget for this kind", 100, "100%", byKind, nil, 100, 5},
		{"a looser budget for this kind", 100, "100%", byKind, func(s *scene) { s.rollout.Spec.Kind = spec.ScaleDownNodes }, 100, 10},
		{"a budget outside its window", 10, "2", `budgets: [{name: a, maxDisrupted: 0, schedule: "0 9 * * *", duration: 1h}]`, nil, 10, 2},
		{"nodes that are not Ready", 10, "100%", "", func(s *scene) { s.edit(snaptest.Unreachable, "n0", "n1") }, 10, 8},
		{"anyone's cordon", 10, "2", "", func(s *scene) { s.edit(snaptest.Cordoned, "n0") }, 10, 1},
		{"one terminating", 10, "1", "", func(s *scene) { s.pool.Machines[0].Phase = pool.Terminating }, 10, 0},
		{"one starting", 9, "1", "", func(s *scene) { s.launch("new", later) }, 10, 0},
		{"a refill not yet launched", 10, "1", "", func(s *scene) { s.terminated("n0") }, 10, 0},
		{"a drain whose replacement is up", 10, "2", "", func(s *scene) {
			h := s.reserve(s.rollout, "n0", ledger.Replace)
			s.ledger.GrantSlot(h)
			s.edit(snaptest.Cordoned, "n0")
			s.launch("new", later)
			s.Node("new", "a")
			h.Replacement.ID = "new"
		}, 10, 1},
		{"a replacement that is booting and not yet recorded", 10, "10%", "", func(s *scene) {
			s.reserve(s.rollout, "n0", ledger.Replace).Order = &pool.Order{}
			s.launch("new", later)
		}, 10, 1},
		{"more dead than the limit", 9, "10%", "", func(s *scene) { s.edit(snaptest.Unreachable, "n0", "n1", "n2") }, 9, 0},
		{"three refills that are starting", 12, "6", "", func(s *scene) {
			for _, node := range []string{"n0", "n1", "n2"} {
				s.terminated(node)
				s.launch("for-"+node, later)
			}
		}, 12, 3},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s := newScene(t, tt.nodes, tt.maxDisrupted, tt.policy)
			if tt.arrange != nil {
				tt.arrange(s)
			}
			assert.Equal(t, tt.free, s.free())
			assert.Equal(t, tt.size, s.board().Accounts(s.rollout)[0].Size)
		})
	}
}

func TestADeadNodeMayBeReplacedWhenNoHealthyOneMay(t *testing.T) {
	s := newScene(t, 9, "10%", "")
	s.edit(snaptest.Unreachable, "n0", "n1", "n2")

	assert.NotNil(t, s.board().Reserve(s.rollout, budget.Request{Node: "n3", Surge: true}))
	require.Nil(t, s.board().Reserve(s.rollout, budget.Request{Node: "n0", Surge: true}))
	h := s.reserve(s.rollout, "n0", ledger.Replace)
	assert.Nil(t, s.board().Cordon(s.rollout, h))
	assert.NotNil(t, s.board().Reserve(s.rollout, budget.Request{Node: "n1"}), "no more than the limit are worked on at once")
}

func TestANodeThatIsGoneStillCountsAgainstTheSelectorsThatMatchedIt(t *testing.T) {
	s := newScene(t, 4, "100%", "budgets: [{name: data, nodeSelector: pool=data, maxDisrupted: 1}, {name: gpu, nodeSelector: pool=gpu, maxDisrupted: 1}]")
	s.edit(snaptest.NodeLabels("pool=data"), "n0", "n1")
	s.edit(snaptest.NodeLabels("pool=gpu"), "n2")
	s.terminated("n0")

	assert.NotNil(t, s.board().Cordon(s.rollout, s.reserve(s.rollout, "n1", ledger.Refill)))
	assert.Nil(t, s.board().Cordon(s.rollout, s.reserve(s.rollout, "n2", ledger.Refill)))
}

func TestASlotGoesToWhoeverHasWaitedLongestAndCanUseIt(t *testing.T) {
	s := newScene(t, 4, "1", "")
	other := s.open(t, "other", "1")
	mine, theirs := s.reserve(s.rollout, "n0", ledger.Refill), s.reserve(other, "n1", ledger.Refill)
	theirs.Queued = snaptest.Epoch

	assert.NotNil(t, s.board().Cordon(s.rollout, mine))
	assert.Nil(t, s.board().Cordon(other, theirs))

	other.Paused = &ledger.Note{}
	assert.Nil(t, s.board().Cordon(s.rollout, mine))
}
