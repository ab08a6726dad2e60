package nodes

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/spec"
)

// BuildAs is Build for a job that would run under an ID. If an open rollout has that ID and does this job,
// the plan is of what it has left to do.
func (f *Facts) BuildAs(id string, job Job) (*Plan, error) {
	open := f.Ledger.Rollout(id)
	if open == nil {
		return f.Build(job)
	}
	if DoesSameWork(open, job.Spec) && f.hasNamedTargets(open, job.Spec.Nodes) {
		p := f.buildRest(id, job)
		p.AttachesTo = id
		p.Warnings = append(AttachWarnings(open, job.Spec), p.Warnings...)
		return p, nil
	}
	p, err := f.Build(job)
	if err != nil {
		return nil, err
	}
	p.Warnings = slices.Insert(p.Warnings, 0, IDTaken(id))
	return p, nil
}

// DoesSameWork reports whether an open rollout may have been started with a spec. It does not compare
// what a resume can change, nor the list of nodes, which the ledger leaves out.
func DoesSameWork(open *ledger.Rollout, s spec.Spec) bool {
	s.Budget, s.StartFirst, s.Nodes = open.Spec.Budget, open.Spec.StartFirst, open.Spec.Nodes
	return open.Spec.Equal(s)
}

// AttachWarnings says how an open rollout that does the same work differs from a spec, if it does.
func AttachWarnings(open *ledger.Rollout, s spec.Spec) []Remark {
	s.Nodes = open.Spec.Nodes
	if open.Spec.Equal(s) {
		return []Remark{}
	}
	return []Remark{{"rollout/" + open.ID, "it now has another budget or startFirst than this spec, so start attaches only if it began with these; tidegate resume changes them"}}
}

// IDTaken is the warning of a plan whose ID belongs to a rollout with another spec.
func IDTaken(id string) Remark {
	return Remark{"rollout/" + id, "it is open with another spec, so start needs another --id"}
}

// hasNamedTargets reports whether a rollout's targets could have come from a spec's list of nodes. It is true for an empty list.
func (f *Facts) hasNamedTargets(r *ledger.Rollout, names []string) bool {
	if len(names) == 0 {
		return true
	}
	unnamed := func(node *corev1.Node) bool { return f.IsTarget(r, node) && !slices.Contains(names, node.Name) }
	if slices.ContainsFunc(f.Cluster.Nodes(), unnamed) {
		return false
	}
	// With select: Drifted, a named node may have been passed over.
	return r.Spec.Select == spec.SelectDrifted || r.Work.Planned == len(names)
}

// buildRest plans what an open rollout has left to do, with its holds and consents and under the job's budget.
func (f *Facts) buildRest(id string, job Job) *Plan {
	preview := *f
	preview.Ledger = f.Ledger.Clone()
	r := preview.Ledger.Rollout(id)
	if r.Stage != ledger.Opening && r.Stage != ledger.Active {
		return NewPlan(job.Spec)
	}
	r.Stage, r.Pools = ledger.Active, job.Pools
	r.Spec.Budget, r.Spec.StartFirst = job.Spec.Budget, job.Spec.StartFirst
	targets := filter(f.Cluster.Nodes(), func(node *corev1.Node) bool {
		h := r.HoldOn(node.Name)
		ending := h != nil && h.State == ledger.Committed
		return preview.IsTarget(r, node) && !ending
	})
	return preview.playToEnd(r, job, targets)
}
