package statefulsets

import (
	"slices"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

// BuildAs is Build for a rollout that would run under an ID. An open rollout that has that ID and does
// the same work is no rival, and its consents count.
func (f *Facts) BuildAs(id string, r *ledger.Rollout) *Plan {
	open := f.Ledger.Rollout(id)
	if open == nil {
		return f.Build(r)
	}
	if !nodes.DoesSameWork(open, r.Spec) {
		p := f.Build(r)
		p.Warnings = slices.Insert(p.Warnings, 0, nodes.IDTaken(id))
		return p
	}

	others := *f.Facts
	others.Ledger = f.Ledger.Clone()
	others.Ledger.Rollouts = slices.DeleteFunc(others.Ledger.Rollouts, func(o *ledger.Rollout) bool { return o.ID == id })
	rest := *r
	rest.Consents = open.Consents
	p := (&Facts{Facts: &others, Readings: f.Readings, Joined: f.Joined}).Build(&rest)
	p.AttachesTo = id
	p.Warnings = append(nodes.AttachWarnings(open, r.Spec), p.Warnings...)
	return p
}
