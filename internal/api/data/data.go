// Package data is the contract for emptying a StatefulSet's member before it goes. Each family of
// engines implements it under internal/provider, and package dataservice opens the one that the policy names.
package data

import (
	"context"
	"errors"
)

// Service is a cluster that can move data off its members.
//
// It keeps no state: any worker may repeat any call, also one whose reply was lost. Errors and
// Progress.Why are one bounded line without addresses or credentials, fit for a workflow history.
//
// OpenSearch keeps all exclusions in one setting that has no compare-and-swap. Several members may be
// emptying at once, but a rollout makes its calls one after another.
type Service interface {
	// Joined reports whether the member is a live node of the engine.
	Joined(ctx context.Context, member Member) (bool, error)

	// Empty makes whatever change is still needed to empty the member, and reports how far that is.
	// It returns within seconds; call it until Progress.Empty, and once more just before the member goes.
	// It calls record before each change. What someone else has already put in place is not recorded,
	// and so is never released.
	Empty(ctx context.Context, move Move, record Recorder) (Progress, error)

	// Release reverses what was recorded for one member, once its pod is gone or is to stay. A change
	// that was recorded but never made is no error. It may record more, which a repeated call must be
	// given too. After it returns nil, the caller drops all of the member's records.
	Release(ctx context.Context, undos []Undo, record Recorder) error
}

// Move asks for one member to be emptied.
type Move struct {
	Member Member
	// Survivors are the other members that exist now and are to stay. Solr moves replicas only to them.
	Survivors []Member
	// Retry starts a failed migration again. Without it, the failure is only reported. Set it on the
	// first call, after a resume, and about once a minute while nothing moves.
	Retry bool
}

// Progress is how far the emptying of a member is.
type Progress struct {
	// Empty means that the member may go. Nothing else does: not even a Held of 0.
	Empty bool
	// Held counts the shard copies on the member and those without a node that may be on its disk.
	Held int
	// Moving means that the engine is at work on it.
	Moving bool
	// Why is set when the member is neither empty nor moving, in the engine's words if it has any.
	Why string
}

// Recorder stores an undo record durably. It may be given the same one twice. If it fails, the
// change is not made and its error is returned.
type Recorder func(context.Context, Undo) error

// Undo is one temporary change to a service. It is kept in the ledger, so its JSON never changes.
type Undo struct {
	Kind Kind `json:"kind"`
	// Name is the engine's name for the node or the request.
	Name string `json:"name"`
}

// Kind is a type of temporary change.
type Kind string

// The kinds of change.
const (
	// PersistentExclusion is our entry in the persistent list of nodes that may hold no shards.
	PersistentExclusion Kind = "PersistentExclusion"
	// TransientExclusion is our entry in the transient list, which hides the persistent one.
	TransientExclusion Kind = "TransientExclusion"
	// VotingExclusion is our exclusion of a node from master elections.
	VotingExclusion Kind = "VotingExclusion"
	// BorrowedVotingExclusion is someone else's, which had to be cleared with ours and must be put back.
	BorrowedVotingExclusion Kind = "BorrowedVotingExclusion"
	// Migration is a request whose outcome the engine stores until it is deleted.
	Migration Kind = "Migration"
)

// Errors that a caller tells apart with errors.Is. Any other is a request that the engine refused.
var (
	// ErrUnreachable means that the service did not answer, or is unavailable for now.
	ErrUnreachable = errors.New("unreachable")
	// ErrMisconfigured means that the policy or the Secret has to change.
	ErrMisconfigured = errors.New("misconfigured")
)
