package ledger

import (
	"slices"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
)

// These bound a rollout's list of the nodes that it leaves.
const (
	maxLeft      = 50
	maxLeftCause = 250
)

// NoteLeft records why a node is skipped. The first cause stays.
func (r *Rollout) NoteLeft(node, cause string) {
	known := slices.ContainsFunc(r.Left, func(l status.Left) bool { return l.Node == node })
	if !known && len(r.Left) < maxLeft {
		r.Left = append(r.Left, status.Left{Node: node, Cause: text.Clip(cause, maxLeftCause)})
	}
}

// forgetLeft takes a node off the list. That is needed if its skip came too late, and it was done after all.
func (r *Rollout) forgetLeft(node string) {
	r.Left = slices.DeleteFunc(r.Left, func(l status.Left) bool { return l.Node == node })
}
