package node

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/cluster/drain"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
	"github.com/tidegate/tidegate/lab/steptest"
)

var oldMachine, newMachine = steptest.Machine("old"), steptest.Machine("new")

// replacing returns a hold on the node "old", whose replacement "new" was launched just now.
func replacing(state ledger.State) *ledger.Hold {
	h := &ledger.Hold{
		Node: "old", UID: steptest.Node("old").UID, Machine: oldMachine, Zone: steptest.Zone, Route: ledger.Replace, State: state,
		Replacement: newMachine, ReplacementZone: steptest.Zone, ReplacementSince: time.Now(), Newest: snaptest.Epoch,
		Order: &pool.Order{Token: "token", Zone: steptest.Zone, Size: 1},
	}
	if state != ledger.Launched {
		h.Slot = 1
	}
	return h
}

func revoked(h *ledger.Hold) *ledger.Hold {
	h.Revoke(ledger.Requeued)
	return h
}

func store(t *testing.T, s *steptest.Scene, holds ...*ledger.Hold) {
	s.Store(steptest.Rollout(t, spec.ReplaceNodes, `{"pools": ["asg/web"]}`, holds...))
}

// begin returns an attempt at the first hold that has gathered its facts, and is about to try.
func begin(t *testing.T, s *steptest.Scene) *task {
	attempt := &task{Steps: &Steps{Loop: s.Loop}, NodeRequest: call.NodeRequest{Rollout: steptest.Key, Hold: 1}, evictor: drain.New(s.Kube)}
	l, err := s.LedgerStore.Read(t.Context())
	require.NoError(t, err)
	require.True(t, attempt.find(l))
	attempt.undoing = attempt.h.Revoked != ""
	v, err := attempt.prepare(t.Context())
	require.NoError(t, err)
	require.True(t, v.IsDone())
	return attempt
}

func (t *task) mustTry(test *testing.T, try tryFunc) wait.Verdict {
	v, err := try(t, test.Context())
	require.NoError(test, err)
	return v
}

func (t *task) mustFind(test *testing.T, m ledger.Machine) subject {
	s, err := t.subject(m)
	require.NoError(test, err)
	return s
}

func TestALateRefusalLeavesANewerCommitAlone(t *testing.T) {
	s := steptest.New(t, steptest.Node("old"), steptest.Node("new"))
	store(t, s, replacing(ledger.Cordoned))
	terminate := func() error {
		attempt := begin(t, s)
		return attempt.commitAndTerminate(t.Context(), attempt.mustFind(t, oldMachine), true)
	}
	s.Pool.OnTerminate = func(string) (bool, error) {
		// The first call outlasts its lease. A second attempt commits, and the reply to its call is lost.
		s.Skip(ledger.CallLease)
		s.Pool.OnTerminate = func(string) (bool, error) { return false, context.DeadlineExceeded }
		require.ErrorIs(t, terminate(), context.DeadlineExceeded)
		return false, pool.ErrRefused
	}
	require.ErrorIs(t, terminate(), pool.ErrRefused)

	h := s.Stored().Hold(1)
	assert.Equal(t, ledger.Committed, h.State, "or an abort would reopen a node that is being terminated")
	assert.True(t, h.InCall(s.Now()), "or a third attempt could shrink the pool again")
}

func TestAClaimThatHasJustJoinedIsNotEndedWithoutTheLastChecks(t *testing.T) {
	s := steptest.New(t, steptest.Node("old"), steptest.Node("new"))
	s.Pool.Change(func(p *pool.State) { p.OnDemand, p.Machines[1].ProviderID = true, "" })
	store(t, s, revoked(replacing(ledger.Launched)))
	s.Pool.OnTerminate = func(machine string) (bool, error) { return false, errors.New("terminated " + machine) }

	s.Pool.Change(func(p *pool.State) { p.Machines[1] = steptest.Running("new", time.Now()) })
	begin(t, s).mustTry(t, (*task).undo)
	begin(t, s).mustTry(t, (*task).undo)
	assert.True(t, s.StoredNode("new").Spec.Unschedulable, "it is drained like any node")
}

func TestAReleaseFindsAReplacementThatItsWorkerHasNotSeen(t *testing.T) {
	marked := func(node *corev1.Node) {
		mark.AsReplacement(node, mark.Replacement{Rollout: steptest.Key.ID, Node: "old"})
	}
	s := steptest.New(t, steptest.Node("new", marked))
	s.Pool.Change(func(p *pool.State) { p.Machines = nil })
	store(t, s, replacing(ledger.Committed))

	s.Pool.Change(func(p *pool.State) { p.Machines = append(p.Machines, steptest.Running("new", time.Now())) })
	assert.True(t, begin(t, s).mustTry(t, (*task).release).IsDone())
	_, stillMarked := mark.ReplacementOf(s.StoredNode("new"))
	assert.False(t, stillMarked)
}

func TestTerminateDoesNotTakeAnotherHoldsNewLaunchForARefill(t *testing.T) {
	s := steptest.New(t, steptest.Node("new"))
	other := &ledger.Hold{Route: ledger.Replace, State: ledger.Reserved, Replacement: ledger.Machine{Pool: steptest.Web}}
	store(t, s, replacing(ledger.Cordoned), other)
	attempt := begin(t, s)

	// Something else has ended the old machine. The other hold launches before this one has read the pool again.
	s.Pool.Change(func(p *pool.State) { p.Machines = append(p.Machines, steptest.Running("other", time.Now())) })
	s.Change(func(_ *ledger.Ledger, r *ledger.Rollout) { r.Hold(2).Replacement = steptest.Machine("other") })
	attempt.mustTry(t, (*task).terminate)

	h := s.Stored().Hold(1)
	assert.Empty(t, h.Revoked, "an undo would remove the replacement, and leave the pool one short")
	assert.Equal(t, ledger.Committed, h.State)
}

func TestAReplacementThatAnotherAttemptHasTerminatedIsNotTakenForLost(t *testing.T) {
	s := steptest.New(t, steptest.Node("old"), steptest.Node("new"))
	s.Pool.Change(func(p *pool.State) { p.Machines[1].Phase, p.Unfilled = pool.Terminating, 1 })
	store(t, s, revoked(replacing(ledger.Launched)))
	attempt := begin(t, s)

	s.Change(func(_ *ledger.Ledger, r *ledger.Rollout) { r.Hold(1).Terminated = newMachine.ID })
	attempt.mustTry(t, (*task).undo)
	assert.Equal(t, newMachine, s.Stored().Hold(1).Replacement, "withdrawing a substitute would shrink the pool twice")
}

func TestAWithdrawalKeepsTheMachineThatALateLaunchHasClaimed(t *testing.T) {
	s := steptest.New(t, steptest.Node("old"))
	h := revoked(replacing(ledger.Launched))
	h.Replacement.ID = ""
	store(t, s, h)
	s.Pool.OnWithdraw = func() (string, error) {
		s.Change(func(_ *ledger.Ledger, r *ledger.Rollout) { r.Hold(1).Replacement = newMachine })
		return "", nil
	}
	begin(t, s).mustTry(t, (*task).undo)

	assert.Equal(t, newMachine, s.Stored().Hold(1).Replacement)
	assert.Equal(t, h.Order, s.Stored().Hold(1).Order)
}

func TestAWithdrawalClaimsAMachineThatItsLastReadingLacked(t *testing.T) {
	s := steptest.New(t, steptest.Node("old"))
	h := revoked(replacing(ledger.Launched))
	h.Replacement.ID, h.Order.Blind = "", true
	store(t, s, h)
	s.Pool.OnWithdraw = func() (string, error) { return "", nil }

	s.Pool.Change(func(p *pool.State) { p.Size, p.Machines = 2, append(p.Machines, steptest.Running("new", time.Now())) })
	begin(t, s).mustTry(t, (*task).undo)
	assert.Equal(t, newMachine, s.Stored().Hold(1).Replacement, "or the abort would leave it running")
}

func TestAReplacementsTimeToRecoverOutlastsACallOfItsStep(t *testing.T) {
	s := steptest.New(t, steptest.Node("old"), steptest.Node("new", snaptest.Unreachable))
	store(t, s, replacing(ledger.Launched))
	timeout := s.Stored().Spec.ReadyTimeout.Std()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	cordon := func(memo call.Memo) call.NodeResult {
		result, err := (&Steps{Loop: s.Loop}).Cordon(ctx, call.NodeRequest{Rollout: steptest.Key, Hold: 1, Memo: memo})
		require.NoError(t, err)
		return result
	}

	s.Skip(2 * timeout)
	first := cordon(call.Memo{})
	require.False(t, first.Revoked, "it was usable until now")
	s.Skip(timeout + time.Second)
	assert.True(t, cordon(first.Memo).Revoked)
}

func TestDangerALateAttemptCordonsAfterAnUndo(t *testing.T) {
	s := steptest.New(t, steptest.Node("old"), steptest.Node("new"))
	store(t, s, replacing(ledger.Cordoned))
	late, read := begin(t, s), s.StoredNode("old")

	s.Change(func(_ *ledger.Ledger, r *ledger.Rollout) { r.Abort() })
	begin(t, s)
	assert.NotEqual(t, read, s.StoredNode("old"), "the undo changes the node, which defeats a write that is on its way")

	_, err := late.cordon(t.Context())
	require.ErrorIs(t, err, wait.ErrChanged)
	assert.False(t, s.StoredNode("old").Spec.Unschedulable)
}

func TestDangerAWorkersCacheIsBehind(t *testing.T) {
	s := steptest.New(t, steptest.Node("old"), steptest.Node("new"))
	store(t, s, replacing(ledger.Launched))
	attempt := begin(t, s)

	// Another worker relies on a node write that this one has not seen, just before this one asks for its slot.
	s.Change(func(l *ledger.Ledger, _ *ledger.Rollout) { l.RequireNodeVersion("1000") })
	_, err := attempt.cordon(t.Context())
	require.ErrorIs(t, err, wait.ErrChanged)
	assert.False(t, s.Stored().Hold(1).HasSlot())

	l, err := s.LedgerStore.Read(t.Context())
	require.NoError(t, err)
	require.True(t, attempt.find(l))
	_, err = attempt.cordon(t.Context())
	assert.ErrorIs(t, err, observe.ErrBehind)
}

func TestDangerAPoolsReadingIsOld(t *testing.T) {
	s := steptest.New(t, steptest.Node("old"))
	store(t, s, replacing(ledger.Launched))
	attempt := begin(t, s)

	s.Skip(2 * ledger.CallLease)
	attempt.mustTry(t, (*task).usable)
	assert.Empty(t, s.Stored().Hold(1).Revoked, "the reading lacks the replacement, but is as old as its launch")

	_, err := s.FreshPool(t.Context(), steptest.Web)
	require.NoError(t, err)
	begin(t, s).mustTry(t, (*task).usable)
	assert.Contains(t, s.Stored().LastFailure, "was terminated by something else")
}

func TestAMachineThatRegistersAgainAfterALostCallIsDrainedAgain(t *testing.T) {
	s := steptest.New(t, steptest.Node("old", func(node *corev1.Node) { node.UID = "registered again" }), steptest.Node("new"))
	store(t, s, replacing(ledger.Committed))
	s.Pool.OnTerminate = func(machine string) (bool, error) { return false, errors.New("terminated " + machine) }

	assert.False(t, begin(t, s).mustTry(t, (*task).terminate).IsDone())
	assert.True(t, s.StoredNode("old").Spec.Unschedulable)
}

func TestAReplacementThatIsUndoneAsItJoinsIsMarkedWithItsCordon(t *testing.T) {
	s := steptest.New(t, steptest.Node("old"), steptest.Node("new"))
	store(t, s, revoked(replacing(ledger.Launched)))

	begin(t, s).mustTry(t, (*task).undo)

	node := s.StoredNode("new")
	require.True(t, node.Spec.Unschedulable)
	replacement, _ := mark.ReplacementOf(node)
	assert.Equal(t, mark.Replacement{Rollout: steptest.Key.ID, Node: "old"}, replacement, "or it passes for a target, and a cleanup would keep it")
}
