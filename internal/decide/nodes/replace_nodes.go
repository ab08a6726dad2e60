package nodes

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/decide/health"
	"github.com/tidegate/tidegate/internal/decide/placement"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// replaceNodes swaps the selected nodes of some pools for new ones.
type replaceNodes struct{ machineTargets }

func init() { kinds[spec.ReplaceNodes] = replaceNodes{} }

func (replaceNodes) targets(f *Facts, r *ledger.Rollout, job Job) ([]*corev1.Node, error) {
	// Another rollout's replacement may have drifted too. It is a target, and waits for the end of that hold.
	nodes, err := f.narrowToNamed(job, f.liveNodes(sourcePools(job.Pools, job.Into)))
	if err != nil {
		return nil, err
	}
	s, selector := job.Spec, job.Spec.Selector()
	nodes = filter(nodes, func(n *corev1.Node) bool { return selector.Matches(labels.Set(n.Labels)) })
	if len(nodes) == 0 && s.NodeSelector != "" && len(s.Nodes) > 0 {
		return nil, fmt.Errorf("nodeSelector: %q matches none of the named nodes, %s", s.NodeSelector, text.List(s.Nodes, 3))
	}
	if len(nodes) == 0 && s.NodeSelector != "" {
		return nil, fmt.Errorf("nodeSelector: %q matches no node of %s", s.NodeSelector, text.List(s.Pools, 3))
	}
	nodes = filter(nodes, func(n *corev1.Node) bool {
		selected := s.Select == spec.SelectAll || f.machineOf(n).Drift != ""
		oldEnough := s.OlderThan == 0 || f.Now.Sub(n.CreationTimestamp.Time) >= s.OlderThan.Std()
		return selected && oldEnough
	})
	if len(nodes) == 0 && s.ExpectWork {
		causes := append([]string{"expectWork is set, and no node of " + text.List(s.Pools, 3) + " is selected"}, f.poolWarnings(r)...)
		return nil, errors.New(strings.Join(causes, "; "))
	}
	return nodes, nil
}

func (k replaceNodes) record(f *Facts, r *ledger.Rollout, targets []*corev1.Node) {
	k.machineTargets.record(f, r, targets)
	r.Health.OldSources, r.Health.BadNodes = f.sourcesOf(targets), f.badNodes(r, targets)
	f.retireSources(targets)
	f.countOneForOne(r, targets)
	health.NoteBaseline(f.Rules(r), targets)
}

func (replaceNodes) route(r *ledger.Rollout) ledger.Route {
	if r.ChangesPool() {
		return ledger.Transfer
	}
	if r.Spec.Strategy == spec.TerminateOnly {
		return ledger.Refill
	}
	return ledger.Replace
}

func (replaceNodes) fit(t *trial, a *assessment, h *ledger.Hold) []stranded {
	switch {
	case a.route.ChangesPool():
		return t.fitMove(a, h)
	case a.route.AwaitsRefill():
		return t.fitRefill(a)
	case replacementSettled(h):
		return t.fitHeldReplacement(a, h)
	}
	return t.fitReplacement(a, h)
}

func (replaceNodes) admit(ad *admitter) {
	ad.watchHealth()
	ad.takeOnLatecomers()
	left := ad.takeStock()
	if ad.mayStart() && ad.rollout.ChangesPool() {
		ad.block(ad.belowMinimum(ad.rollout, ad.uncommittedTargets(ad.rollout)))
	}
	if ad.mayStart() {
		ad.requeueBlocked()
		ad.start(left, ad.ledgerRoom(left))
		ad.evenOut()
	}
	ad.stayOpenForHealth()
	ad.markSuspects()
	ad.countMachines()
	if ad.unfinished() == 0 && !ad.Undecided {
		ad.forgetApprovedImages()
		ad.Warnings = slices.Concat(ad.latecomerWarnings(ad.rollout), ad.driftWarnings(ad.rollout))
	}
}

func (replaceNodes) preview(b *builder, targets []*corev1.Node) {
	b.rollout.Health.BadNodes = b.badNodes(b.rollout, targets)
	if len(targets) > 0 {
		b.block(b.badImage(b.rollout))
	}
	b.previewMove(targets)
}

// fitReplacement judges a replacement from the node's own pool that does not exist yet.
func (t *trial) fitReplacement(a *assessment, h *ledger.Hold) []stranded {
	state, pods := a.machine.state, a.pods
	if state.OnDemand && h == nil {
		upToDate := func(n *corev1.Node) bool { return !mark.Targeted(n) && t.machineOf(n).Drift == "" }
		pods = podsOf(t.moveAll(pods, placement.Preference{Only: upToDate}, a.noteUnknown))
		if len(pods) == 0 {
			return nil
		}
	}
	fit := func(s site) []stranded {
		replacement := t.add(a.node, s.zone)
		return t.moveAll(pods, placement.Preference{First: []string{replacement}, Avoid: mark.Targeted}, a.noteUnknown)
	}
	s := site{state, launchZone(state, snapshot.Zone(a.node))}
	if h != nil {
		s.zone = h.ReplacementZone
	} else if b := t.refusal(s); b != nil {
		other, found := t.detour(a.node, s, pods, fit)
		if !found {
			a.block(b)
			return nil
		}
		s = other
	}
	a.sites, a.needRoom = []site{s}, pods
	return fit(s)
}

// driftWarnings names the nodes that drifted while the rollout ran, or had drifted and not yet joined at its start. It has not replaced them.
func (f *Facts) driftWarnings(r *ledger.Rollout) []string {
	drifted := f.drifted(r)
	newer := filter(drifted, func(m machine) bool { return m.Created.After(r.Opened) })
	count := max(len(newer), len(drifted)-r.Work.OtherDrifted)
	if count <= 0 {
		return nil
	}
	example := slices.MaxFunc(drifted, func(a, b machine) int { return a.Created.Compare(b.Created) })
	name := example.ID
	if node := f.Node(example.key()); node != nil {
		name = node.Name
	}
	return []string{fmt.Sprintf("%s drifted while the rollout ran, or joined too late to be selected, such as %s (%s); start the rollout again to replace what has drifted",
		text.Count(count, "node"), name, text.Clip(example.Drift, 200))}
}
