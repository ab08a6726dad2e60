// Package pool is the contract between rollouts and whatever owns their nodes.
package pool

import (
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/mark"
)

// Ref names a pool as KIND/NAME, such as asg/web.
type Ref string

// Kind returns the part before the slash, which selects the Provider.
func (r Ref) Kind() string {
	kind, _, _ := strings.Cut(string(r), "/")
	return kind
}

// Name returns the part after the slash.
func (r Ref) Name() string {
	_, name, _ := strings.Cut(string(r), "/")
	return name
}

var (
	// ErrNotFound is wrapped by a Provider's error when the pool does not exist.
	ErrNotFound = errors.New("no such pool")
	// ErrRefused is wrapped when the call was answered, changed nothing and will fail again until a
	// person acts: missing permissions, credentials or templates, a quota, or a pool at its minimum size.
	ErrRefused = errors.New("refused")
)

// NotFoundError is an ErrNotFound whose cause may be more than a wrong name.
type NotFoundError struct{ Cause string }

func (e NotFoundError) Error() string { return e.Cause }

// Unwrap returns ErrNotFound.
func (NotFoundError) Unwrap() error { return ErrNotFound }

// Provider operates every pool of one kind. It keeps no state between calls that safety depends on:
// any call may be repeated, by another process, after a reply that never arrived. Errors are one
// line and name the action and the pool.
type Provider interface {
	// List returns the names of the pools that own any of these nodes.
	List(ctx context.Context, nodes []*corev1.Node) ([]string, error)

	// Describe reads a pool. The answer may trail a change by a few seconds.
	Describe(ctx context.Context, name string) (*State, error)

	// Launch adds one machine. However often and however late it is called with one Order, the pool
	// gains at most one. A launch that the pool declines is a result, not an error.
	Launch(ctx context.Context, name string, order Order, need Need) (Launch, error)

	// Withdraw gives up an Order whose outcome is unknown, without ever launching. It returns the
	// machine that the Order produced, if it can tell, and otherwise takes back an unfilled request.
	Withdraw(ctx context.Context, name string, order Order) (machine string, err error)

	// Adopt removes Need.Replacement from the pool's own record of a machine that stays.
	Adopt(ctx context.Context, name, machine string) error

	// Terminate ends one machine, and shrinks the pool by it if shrink is set. It looks first, and
	// reports false without acting when the machine is gone or already on its way out. It makes at
	// most one attempt, because a blind repeat could shrink the pool twice.
	Terminate(ctx context.Context, name, machine string, shrink bool) (terminated bool, err error)

	// KeepAll raises the pool's size until it covers every machine. It reports false without acting
	// unless the pool still has this State.Size and State.Excess.
	KeepAll(ctx context.Context, name string, size, excess int) (raised bool, err error)

	// Guard switches off one of State.Hazards, and marks the pool so that State.Guards lists it.
	// A large pool can need several calls of it, and of Unguard: see ErrUnfinished.
	Guard(ctx context.Context, name, hazard string) error

	// Unguard reverses Guard, unless the hazard would then end a machine: that is a StillNeededError.
	Unguard(ctx context.Context, name, hazard string) error
}

// Order asks for one machine. It is written to the ledger before Launch is called.
type Order struct {
	// Token is unique to the order: at most 40 lower-case letters, digits and dashes.
	Token string `json:"token"`
	// Zone is where the machine should run. A Blind pool ignores it.
	Zone string `json:"zone"`
	// Blind is State.Blind when the order was made, so that a repeat takes the same path.
	Blind bool `json:"blind,omitempty"`
	// Size is State.Size when the order was made. A Blind pool is asked for one more than this.
	Size   int       `json:"size"`
	Placed time.Time `json:"placed"`
}

// Need describes what a new machine is for. Pools with one shape of node ignore it.
type Need struct {
	// Pods must fit on the machine, beside DaemonPods.
	Pods, DaemonPods []*corev1.Pod
	// Replacement should mark the machine's Node from its first moment, where the pool can do that.
	Replacement mark.Replacement
}

// Launch is the outcome of an Order. With neither field set, a Blind pool has accepted the order,
// and the machine is the next new one to appear in it.
type Launch struct {
	Machine string
	// Declined is the pool's own words for why nothing was launched. The next try needs a new Order,
	// and this one must be withdrawn.
	Declined string
	// AtCeiling says that the pool's own size limit, not a lack of capacity, declined it.
	AtCeiling bool
	// Fallback, when set, says that the pool has declined only this way of launching, and is Blind from now on.
	// A new Order may follow at once. It is worded as a warning.
	Fallback string
}
