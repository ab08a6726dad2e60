// Package steptest runs steps against a fake API server and a scripted pool, so that a race is a short unit test.
package steptest

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

// Web is the scene's one pool.
const Web pool.Ref = "asg/web"

// Zone is the zone of all its machines.
const Zone = "a"

// Key names the scene's rollout.
var Key = ledger.Key{ID: "web", Run: "1"}

// Scene is one worker, its cluster and its pool. The worker keeps a reading of the pool until a step asks for another.
type Scene struct {
	*wait.Loop
	Pool *Pool

	t       *testing.T
	skipped atomic.Int64
}

// New starts a worker on a cluster that has these nodes, and a pool that has a machine for each.
func New(t *testing.T, nodes ...*corev1.Node) *Scene {
	s := &Scene{t: t, Pool: &Pool{state: pool.State{Ref: Web, Zones: []string{Zone}, Size: len(nodes)}}}
	s.Pool.state.Ceiling.Room, s.Pool.state.Floor.Room = 10, len(nodes)
	kube := fake.NewSimpleClientset(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "tidegate"}})
	for _, node := range nodes {
		require.NoError(t, kube.Tracker().Add(node))
		s.Pool.state.Machines = append(s.Pool.state.Machines, Running(node.Name, snaptest.Epoch))
	}
	// The ledger's store tells the newer of two copies by its version, which the fake does not set.
	var version atomic.Int64
	kube.PrependReactor("*", "configmaps", func(action k8stesting.Action) (bool, runtime.Object, error) {
		if write, ok := action.(k8stesting.CreateAction); ok {
			write.GetObject().(*corev1.ConfigMap).ResourceVersion = strconv.FormatInt(version.Add(1), 10)
		}
		return false, nil, nil
	})
	world := observe.NewWorld(observe.Config{
		Kube: kube, Namespace: "tidegate", Interval: time.Hour,
		Clock:  func() time.Time { return time.Now().Add(time.Duration(s.skipped.Load())) },
		Clouds: observe.Clouds{Providers: map[string]pool.Provider{Web.Kind(): s.Pool}},
	})
	s.Loop = &wait.Loop{World: world, Log: zap.NewNop()}
	require.NoError(t, world.Cache.Start(t.Context()))
	return s
}

// Node returns a Ready node whose machine is Machine(name).
func Node(name string, options ...func(*corev1.Node)) *corev1.Node {
	return snaptest.New().Node(name, Zone, options...)
}

// Machine returns the ledger's name for a node's machine.
func Machine(node string) ledger.Machine { return ledger.Machine{Pool: Web, ID: "i-" + node} }

// Running returns the pool's record of a node's machine.
func Running(node string, created time.Time) pool.Machine {
	return pool.Machine{ID: Machine(node).ID, ProviderID: Node(node).Spec.ProviderID, Zone: Zone, Phase: pool.Running, Created: created}
}

// Rollout returns an active rollout on the pool, with the spec's defaults.
func Rollout(t *testing.T, kind spec.Kind, json string, holds ...*ledger.Hold) *ledger.Rollout {
	decoded, err := spec.Decode([]byte(json), kind)
	require.NoError(t, err)
	r := &ledger.Rollout{Key: Key, Spec: decoded, Pools: []pool.Ref{Web}, Stage: ledger.Active, Work: ledger.Work{Recorded: true}}
	for _, h := range holds {
		r.Add(h)
	}
	return r
}

// Store writes a ledger that has one rollout, and has the worker read the pool.
func (s *Scene) Store(r *ledger.Rollout) {
	l := ledger.New()
	l.Rollouts = []*ledger.Rollout{r}
	require.NoError(s.t, s.LedgerStore.Replace(s.t.Context(), l))
	_, err := s.FreshPool(s.t.Context(), Web)
	require.NoError(s.t, err)
}

// Change changes the ledger, as another attempt or a signal would.
func (s *Scene) Change(change func(*ledger.Ledger, *ledger.Rollout)) {
	_, err := s.LedgerStore.Update(s.t.Context(), func(l *ledger.Ledger) error {
		change(l, l.Find(Key))
		return nil
	})
	require.NoError(s.t, err)
}

// Stored returns the rollout as the API server has it.
func (s *Scene) Stored() *ledger.Rollout {
	l, err := s.LedgerStore.Read(s.t.Context())
	require.NoError(s.t, err)
	return l.Find(Key)
}

// StoredNode returns a node as the API server has it.
func (s *Scene) StoredNode(name string) *corev1.Node {
	node, err := s.Kube.CoreV1().Nodes().Get(s.t.Context(), name, metav1.GetOptions{})
	require.NoError(s.t, err)
	return node
}

// AwaitCache waits until the condition is true of the worker's cache. It fails the test after a minute.
func (s *Scene) AwaitCache(condition func(*snapshot.Cluster) bool) {
	s.t.Helper()
	require.Eventually(s.t, func() (seen bool) {
		s.Cache.Read(func(c *snapshot.Cluster) { seen = condition(c) })
		return seen
	}, time.Minute, time.Millisecond)
}

// Skip moves the worker's clock on.
func (s *Scene) Skip(d time.Duration) { s.skipped.Add(int64(d)) }

// Pool is a pool whose readings and answers a test scripts. A call that has no script panics.
type Pool struct {
	pool.Provider
	OnTerminate func(machine string) (bool, error)
	OnWithdraw  func() (machine string, err error)
	OnGuard     func() error
	OnUnguard   func(context.Context) error

	mu    sync.Mutex
	state pool.State
}

// Change changes what the next reading shows.
func (p *Pool) Change(change func(*pool.State)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.state)
}

// Describe returns the scripted state.
func (p *Pool) Describe(context.Context, string) (*pool.State, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	state := p.state
	state.Machines = slices.Clone(state.Machines)
	return &state, nil
}

// List names the one pool.
func (p *Pool) List(context.Context, []*corev1.Node) ([]string, error) {
	return []string{Web.Name()}, nil
}

// Adopt has nothing to remove.
func (p *Pool) Adopt(context.Context, string, string) error { return nil }

// Terminate calls OnTerminate.
func (p *Pool) Terminate(_ context.Context, _, machine string, _ bool) (bool, error) {
	return p.OnTerminate(machine)
}

// Withdraw calls OnWithdraw.
func (p *Pool) Withdraw(context.Context, string, pool.Order) (string, error) { return p.OnWithdraw() }

// Guard calls OnGuard.
func (p *Pool) Guard(context.Context, string, string) error { return p.OnGuard() }

// Unguard calls OnUnguard.
func (p *Pool) Unguard(ctx context.Context, _, _ string) error { return p.OnUnguard(ctx) }
