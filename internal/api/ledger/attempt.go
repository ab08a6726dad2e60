package ledger

import (
	"slices"
	"time"

	"github.com/tidegate/tidegate/internal/api/pool"
)

// Attempt is a step's access to its hold. It has the transitions around a call to a pool. An attempt that Temporal has
// given up on may still run, so each call is stored before it is made, with a lease that keeps the next one out.
type Attempt struct {
	Ledger  *Ledger
	Rollout *Rollout
	Hold    *Hold
	// Undoing is set for the one step that a revoked hold takes.
	Undoing bool
}

// MayAct reports whether the attempt may launch, cordon, evict or terminate. Undoing needs a revoked hold, and all
// else needs one that is not, so that an old attempt cannot act for a new one.
func (a Attempt) MayAct() bool {
	halted := a.Ledger.Freeze != nil || a.Rollout.Paused != nil || a.Rollout.Alarmed()
	revoked := a.Hold.Revoked != ""
	return !halted && revoked == a.Undoing && !a.Hold.Abandoned
}

// LockedOut reports whether another hold has the lock on a pool's size.
func (a Attempt) LockedOut(ref pool.Ref) bool {
	return a.anotherHold(ref, func(h *Hold) bool { return h.Resizing })
}

// MayLock reports whether no other hold has the lock on a pool's size, or is calling the pool.
func (a Attempt) MayLock(ref pool.Ref, now time.Time) bool {
	return !a.anotherHold(ref, func(h *Hold) bool { return h.Resizing || h.InCall(now) })
}

func (a Attempt) anotherHold(ref pool.Ref, meets func(*Hold) bool) bool {
	for _, h := range a.Ledger.Holds {
		if h != a.Hold && h.inPool(ref) && meets(h) {
			return true
		}
	}
	return false
}

// Lock takes the lock on a pool's size.
func (a Attempt) Lock(ref pool.Ref, now time.Time) bool {
	if !a.MayLock(ref, now) {
		return false
	}
	a.Hold.Resizing = true
	return true
}

// Unlock gives the lock back.
func (h *Hold) Unlock() { h.Resizing = false }

// BeginLaunch stores an order, unless the hold has one, and returns the lease on the call that places it.
// newest is the creation time of the pool's youngest settled machine.
func (a Attempt) BeginLaunch(order *pool.Order, state *pool.State, newest, now time.Time) (lease time.Time, ok bool) {
	h := a.Hold
	sizeBusy := h.SettingSize(now) || a.LockedOut(state.Ref) || a.Ledger.Repairing(state.Ref, now)
	if !a.MayAct() || !h.AwaitsDrain() || h.Replacement.ID != "" || sizeBusy {
		return time.Time{}, false
	}
	if h.Order == nil {
		h.State, h.Order = Launched, order
		h.RuleOutUpTo(newest)
		if order.Blind {
			// The pool will not name our machine, so those that it has already are ruled out.
			for _, m := range slices.Concat(a.Ledger.Newcomers(state, h), a.Ledger.Undated(state, h)) {
				h.Known = slices.Concat(h.Known, []string{m.ID})
			}
		}
	}
	h.Calling = now.Add(CallLease)
	return h.Calling, true
}

// EndLaunch records the pool's answer to the call that had this lease.
func (a Attempt) EndLaunch(ref pool.Ref, lease time.Time, launch pool.Launch, now time.Time) {
	h := a.Hold
	if h.Calling.Equal(lease) {
		h.Calling = time.Time{}
	}
	a.Ledger.PoolChanged(ref)
	switch {
	case h.Order == nil: // It has been withdrawn or handed over.
	case launch.Machine != "":
		a.Claim(launch.Machine, h.ReplacementZone, now)
	case launch.Declined != "":
		a.Decline(launch, now)
	}
}

// Claim makes a machine the hold's replacement, unless it has one. A late answer may name an earlier one, and changes nothing.
func (a Attempt) Claim(machine, zone string, now time.Time) {
	h := a.Hold
	if h.Replacement.ID != "" || h.ReplacedBy(Machine{Pool: h.Replacement.Pool, ID: machine}) {
		return
	}
	a.Rollout.Launched(h.Replacement.Pool, h.ReplacementZone)
	h.Replacement.ID, h.ReplacementZone, h.ReplacementSince = machine, zone, now
	h.Resizing, h.Calling, h.Known = false, time.Time{}, nil
}

// Decline requeues the hold because its pool would not launch.
func (a Attempt) Decline(launch pool.Launch, now time.Time) {
	h := a.Hold
	if h.Revoked != "" {
		return
	}
	if launch.Fallback != "" {
		a.Rollout.NoteFallback(h.Replacement.Pool, launch.Fallback)
	} else {
		a.Rollout.Decline(h.Replacement.Pool, h.ReplacementZone, launch, now)
	}
	h.Revoke(Requeued)
}

// Withdraw records what became of an order that was taken back: it launched this machine, or none.
func (a Attempt) Withdraw(machine string, now time.Time) {
	h := a.Hold
	if machine != "" {
		a.Claim(machine, h.ReplacementZone, now)
	} else if h.Replacement.ID == "" {
		h.Order, h.Resizing = nil, false
	}
	a.Ledger.PoolChanged(h.Replacement.Pool)
}

// Termination is a call that ends a hold's machine or its replacement.
type Termination struct {
	Machine Machine
	// Shrink lowers the pool's size with it.
	Shrink bool
	// DespitePause passes a pause and a freeze. It is for a replacement that never got a machine.
	DespitePause bool
	// Newest is the creation time of the pool's youngest settled machine.
	Newest time.Time
}

// Commitment is what CancelTermination needs to take a Commit back.
type Commitment struct {
	lease   time.Time
	before  State
	machine Machine
}

// Commit stores a termination before its call is made. Its refusals shut out late attempts and a second decrement.
func (a Attempt) Commit(t Termination, now time.Time) (Commitment, bool) {
	h, ref := a.Hold, t.Machine.Pool
	allowed := a.MayAct() || t.DespitePause && a.Undoing && h.Revoked != ""
	sizeBusy := t.Shrink && a.LockedOut(ref) || a.Ledger.Repairing(ref, now)
	if !allowed || !h.mayTerminate(t.Machine) || h.InCall(now) || sizeBusy {
		return Commitment{}, false
	}
	c := Commitment{lease: now.Add(CallLease), before: h.State, machine: t.Machine}
	if t.Shrink {
		h.Decremented = now
	}
	if t.Machine == h.Machine {
		h.State = Committed
		a.swapAdded(h.Machine, h.Replacement)
	}
	h.RuleOutUpTo(t.Newest)
	h.Calling = c.lease
	a.Ledger.PoolChanged(ref)
	return c, true
}

// swapAdded puts kept in place of ended in every evacuation's Fence.Added, so that a restore removes the machine that is left.
func (a Attempt) swapAdded(ended, kept Machine) {
	if a.Hold.Route != Replace || a.Hold.Replacement.ID == "" {
		return
	}
	for _, r := range a.Ledger.Rollouts {
		if i := slices.Index(r.Fence.Added, ended); i >= 0 {
			r.Fence.Added[i] = kept
		}
	}
}

// mayTerminate reports whether a machine is the hold's to terminate, and has not been terminated yet.
func (h *Hold) mayTerminate(m Machine) bool {
	drained := m == h.Machine && h.Route.Terminates() && (h.Draining() || h.State == Committed)
	rejected := m == h.Replacement && h.RejectsReplacement()
	return (drained || rejected) && h.Terminated != m.ID
}

// CancelTermination takes back a commit whose call the pool has refused, so that an abort may still put the node back.
// A refusal that comes after a later commit changes nothing, since that one's call may have ended the machine.
func (a Attempt) CancelTermination(c Commitment) {
	h := a.Hold
	if !h.Calling.Equal(c.lease) {
		return
	}
	if c.machine == h.Machine && c.before != Committed {
		h.State = c.before
		a.swapAdded(h.Replacement, h.Machine)
	}
	h.Calling, h.Decremented, h.Resizing = time.Time{}, time.Time{}, false
	a.Ledger.PoolChanged(c.machine.Pool)
}

// Terminated records that one of the hold's machines is going or gone.
func (a Attempt) Terminated(m Machine) {
	h := a.Hold
	if m != h.Machine && m != h.Replacement {
		return
	}
	if m == h.Machine {
		h.State, h.Queued = Committed, time.Time{}
		a.swapAdded(h.Machine, h.Replacement)
	}
	h.Terminated, h.Calling = m.ID, time.Time{}
	a.Ledger.PoolChanged(m.Pool)
}

// LostReplacement reports whether an ended machine is the hold's replacement, and no call of ours has ended it.
func (h *Hold) LostReplacement(m Machine) bool {
	return h.Replacement == m && h.Calling.IsZero() && h.Terminated != m.ID
}

// AwaitSubstitute turns a lost replacement back into an order, because its pool has kept the size that we raised.
// The pool's next machine is the replacement, and if none comes the size is withdrawn.
func (h *Hold) AwaitSubstitute(lost Machine, size int, now time.Time) {
	if h.LostReplacement(lost) {
		h.Replacement.ID, h.Calling = "", now.Add(CallLease)
		h.Order = &pool.Order{Zone: h.ReplacementZone, Blind: true, Size: size - 1, Placed: now}
	}
}

// ForgetReplacement drops a replacement that has been terminated and is gone.
func (h *Hold) ForgetReplacement(gone Machine) {
	if h.Replacement == gone && h.Terminated == gone.ID {
		h.Replacement.ID, h.Order, h.ReplacementFailed = "", nil, false
	}
}
