package pool

import "errors"

// The hazards of a pool. Their names are stored in the ledger.
const (
	// Rebalance evens out zones by ending machines in the fullest one.
	Rebalance = "AZRebalance"
	// ScaleIn ends machines of the pool's own choosing when its size is lowered.
	ScaleIn = "ScaleIn"
)

// ErrStarting is wrapped by Unguard's error while it must wait for a machine to finish starting.
var ErrStarting = errors.New("a machine is still starting")

// ErrUnfinished is wrapped by the error of a Guard or an Unguard that made progress and then ran out of time,
// as in a large pool. The next call goes on from there.
var ErrUnfinished = errors.New("time ran out after some machines had been changed")

// StillNeededError means that Unguard changed nothing, because the hazard would terminate a machine at once.
type StillNeededError struct {
	// Warning says what stays switched off, why, and how to switch it on later.
	Warning string
}

func (e StillNeededError) Error() string { return e.Warning }
