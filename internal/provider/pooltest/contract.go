// Package pooltest checks a pool.Provider against the promises of that interface.
package pooltest

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/pool"
)

// Fixture is one real pool. It starts with at least two Running machines, none drifted, and has room
// for two more and for one fewer.
type Fixture struct {
	Ref pool.Ref
	// Provider returns a new Provider on each call, as another process would have.
	Provider func() pool.Provider
	// Drift puts every present machine out of date.
	Drift func()
	// Node returns a machine's Node.
	Node func(pool.Machine) *corev1.Node
	// Need goes with every order.
	Need pool.Need
}

var checks = []struct {
	name  string
	check func(suite)
}{
	{"describes its machines", suite.describes},
	{"names a missing pool", suite.missing},
	{"lists the owners of nodes", suite.lists},
	{"launches once for an order", suite.launchesOnce},
	{"replaces drifted machines with current ones", suite.drifts},
	{"withdraws without launching", suite.withdrawsUnsent},
	{"keeps the machine of a filled order", suite.withdrawsFilled},
	{"terminates and shrinks once", suite.shrinksOnce},
	{"keeps its size unless told to shrink", suite.refills},
	{"guards each hazard and gives it back", suite.guards},
}

// Checks returns how many fixtures Run asks for.
func Checks() int { return len(checks) }

// Run runs each check as a subtest, on a Fixture of its own.
func Run(t *testing.T, setup func(*testing.T) Fixture) {
	for _, c := range checks {
		t.Run(c.name, func(t *testing.T) {
			f := setup(t)
			c.check(suite{T: t, Fixture: f, name: f.Ref.Name()})
		})
	}
}

var orders atomic.Int64

// NewOrder returns a fresh order for a pool in this state.
func NewOrder(state *pool.State, zone string) pool.Order {
	token := fmt.Sprintf("test-%d-%d", time.Now().Unix(), orders.Add(1))
	return pool.Order{Token: token, Zone: zone, Blind: state.Blind, Size: state.Size, Placed: time.Now()}
}

// Await describes a pool until the state is as wanted, and returns that state.
func Await(t *testing.T, p pool.Provider, name, what string, wanted func(*pool.State) bool) *pool.State {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		state, err := p.Describe(t.Context(), name)
		require.NoError(t, err)
		if wanted(state) {
			return state
		}
		require.True(t, time.Now().Before(deadline), "waited in vain for %s: %+v", what, state)
	}
}

type suite struct {
	*testing.T
	Fixture
	name string
}

func (s suite) state() *pool.State {
	s.Helper()
	state, err := s.Provider().Describe(s.Context(), s.name)
	require.NoError(s, err)
	return state
}

// steady waits until the pool has n machines, all Running.
func (s suite) steady(n int) *pool.State {
	s.Helper()
	return Await(s.T, s.Provider(), s.name, fmt.Sprintf("%d running machines", n), func(state *pool.State) bool {
		return len(state.Machines) == n && !slices.ContainsFunc(state.Machines, func(m pool.Machine) bool { return m.Phase != pool.Running })
	})
}

func (s suite) launch(order pool.Order) pool.Launch {
	s.Helper()
	launch, err := s.Provider().Launch(s.Context(), s.name, order, s.Need)
	require.NoError(s, err)
	require.Empty(s, launch.Declined)
	return launch
}

// added waits for the one machine that the pool has gained since before.
func (s suite) added(before *pool.State) pool.Machine {
	s.Helper()
	machines := slices.DeleteFunc(slices.Clone(s.steady(len(before.Machines)+1).Machines), func(m pool.Machine) bool {
		_, old := before.Machine(m.ID)
		return old
	})
	require.Len(s, machines, 1)
	return machines[0]
}

func (s suite) terminate(machine string, shrink bool) bool {
	s.Helper()
	terminated, err := s.Provider().Terminate(s.Context(), s.name, machine, shrink)
	require.NoError(s, err)
	return terminated
}

func (s suite) describes() {
	state := s.state()
	assert.Equal(s, s.Ref, state.Ref)
	assert.True(s, slices.IsSorted(state.Zones))
	assert.Zero(s, state.Unfilled)
	assert.Empty(s, state.NoLaunch)
	assert.Empty(s, state.Rivals)
	assert.GreaterOrEqual(s, state.Ceiling.Room, 2)
	assert.GreaterOrEqual(s, state.Floor.Room, 1)
	require.GreaterOrEqual(s, len(state.Machines), 2)
	for _, m := range state.Machines {
		assert.Equal(s, pool.Running, m.Phase)
		assert.Equal(s, s.Node(m).Spec.ProviderID, m.ProviderID)
		assert.Contains(s, state.Zones, m.Zone)
		assert.WithinDuration(s, time.Now(), m.Created, time.Hour)
		assert.Empty(s, m.Drift)
	}
}

func (s suite) missing() {
	_, err := s.Provider().Describe(s.Context(), "absent")
	require.ErrorIs(s, err, pool.ErrNotFound)
	assert.Contains(s, err.Error(), s.Ref.Kind()+"/absent")
	assert.NotContains(s, err.Error(), "\n")
}

func (s suite) lists() {
	machines, stranger := s.state().Machines, &corev1.Node{Spec: corev1.NodeSpec{ProviderID: "metal://rack/7"}}
	names, err := s.Provider().List(s.Context(), []*corev1.Node{s.Node(machines[0]), stranger, s.Node(machines[1])})
	require.NoError(s, err)
	assert.Equal(s, []string{s.name}, names)

	names, err = s.Provider().List(s.Context(), []*corev1.Node{stranger})
	require.NoError(s, err)
	assert.Empty(s, names)
}

func (s suite) launchesOnce() {
	before := s.state()
	order := NewOrder(before, before.Zones[len(before.Zones)-1])
	first := s.launch(order)
	assert.Equal(s, first, s.launch(order), "a repeat at once")
	machine := s.added(before)
	assert.Equal(s, first, s.launch(order), "a repeat once the machine runs")
	require.NoError(s, s.Provider().Adopt(s.Context(), s.name, machine.ID))

	after := s.state()
	assert.Len(s, after.Machines, len(before.Machines)+1)
	assert.Zero(s, after.Unfilled)
	if !before.Blind {
		assert.Equal(s, first.Machine, machine.ID)
		assert.Equal(s, order.Zone, machine.Zone)
	}
	if !before.OnDemand {
		assert.Equal(s, before.Size+1, after.Size)
		assert.Equal(s, before.Ceiling.Room-1, after.Ceiling.Room)
	}
}

func (s suite) drifts() {
	s.Drift()
	before := Await(s.T, s.Provider(), s.name, "every machine to drift", func(state *pool.State) bool {
		return !slices.ContainsFunc(state.Machines, func(m pool.Machine) bool { return m.Drift == "" })
	})
	s.launch(NewOrder(before, before.Zones[0]))
	assert.Empty(s, s.added(before).Drift)
}

func (s suite) withdrawsUnsent() {
	before := s.state()
	machine, err := s.Provider().Withdraw(s.Context(), s.name, NewOrder(before, before.Zones[0]))
	require.NoError(s, err)
	assert.Empty(s, machine)
	assert.Equal(s, before, s.state())
}

func (s suite) withdrawsFilled() {
	before := s.state()
	order := NewOrder(before, before.Zones[0])
	launch := s.launch(order)
	machine, err := s.Provider().Withdraw(s.Context(), s.name, order)
	require.NoError(s, err)
	assert.Equal(s, launch.Machine, machine)
	s.added(before)
	if !before.OnDemand {
		assert.Equal(s, before.Size+1, s.state().Size)
	}
}

func (s suite) shrinksOnce() {
	before := s.state()
	id := before.Machines[1].ID
	assert.True(s, s.terminate(id, true))
	assert.False(s, s.terminate(id, true), "a repeat at once")
	after := s.steady(len(before.Machines) - 1)
	assert.False(s, s.terminate(id, true), "a repeat once the machine is gone")
	_, present := after.Machine(id)
	assert.False(s, present)
	if !before.OnDemand {
		assert.Equal(s, before.Size-1, s.state().Size)
	}
}

func (s suite) refills() {
	before := s.state()
	id, want := before.Machines[0].ID, len(before.Machines)
	assert.True(s, s.terminate(id, false))
	Await(s.T, s.Provider(), s.name, "the machine to go", func(state *pool.State) bool {
		_, present := state.Machine(id)
		return !present
	})
	if before.OnDemand {
		s.steady(want - 1)
		return
	}
	assert.Equal(s, before.Size, s.steady(want).Size)
}

func (s suite) guards() {
	before := s.state()
	assert.Empty(s, before.Guards)
	for _, hazard := range before.Hazards {
		for range 2 {
			require.NoError(s, s.Provider().Guard(s.Context(), s.name, hazard))
			guarded := s.state()
			assert.NotContains(s, guarded.Hazards, hazard)
			assert.Equal(s, []string{hazard}, guarded.Guards)
		}
		for range 2 {
			require.NoError(s, s.Provider().Unguard(s.Context(), s.name, hazard))
			assert.Equal(s, before, s.state())
		}
	}
}
