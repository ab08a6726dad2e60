package nodes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/workload"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/health"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

const (
	// maxFindings bounds an alarm. What it leaves out raises the next one.
	maxFindings = 20
	// findingsWorded is how many of them the pause's message spells out. Its objects name them all.
	findingsWorded = 5
	// excuseConsent is followed by the UIDs of the workloads and nodes that one approve excuses.
	excuseConsent = "excuse:"
)

// watchHealth judges the rollout's new nodes, and raises, widens or ends its alarm.
func (ad *admitter) watchHealth() {
	r, rules := ad.rollout, ad.Rules(ad.rollout)
	applyExcuses(r)
	var troubles []health.Trouble
	if ad.ZonesErr == nil {
		troubles = health.Watch(rules, ad.nodesToWatch())
	}
	r.Health.Doubt = ""
	worst := health.Fine
	for _, t := range troubles {
		if t.Severity > worst {
			worst, r.Health.Doubt = t.Severity, t.Objects[0]
		}
	}

	ad.suspect(troubles)

	alarm := ledger.Alarm{Manual: worst == health.Failing}
	if r.Alarmed() {
		alarm.Findings = filter(r.Health.Alarm.Findings, func(f ledger.Finding) bool { return !rules.Excused(workload.Owner{UID: f.UID}) })
		alarm.Manual = alarm.Manual || len(alarm.Findings) > 0
	}
	if !alarm.Manual {
		troubles = filter(troubles, func(t health.Trouble) bool { return t.Severity == health.Stalled })
	} else if worst != health.Failing {
		troubles = nil
	}
	for _, t := range troubles {
		alarm.Findings = withFinding(alarm.Findings, t.Finding)
	}
	switch known := r.Health.Alarm; {
	case len(alarm.Findings) == 0:
		r.Health.Alarm = nil
	// The evidence stays as it is until the alarm is about something else, so that the pause adds nothing to a history.
	case known == nil || known.Manual != alarm.Manual || consentTo(known) != consentTo(&alarm):
		r.Health.Alarm = &alarm
		r.RestartSoak()
	}
}

// markSuspects steers pods away from the nodes that the rollout has launched, for as long as it is stopped because of them.
func (ad *admitter) markSuspects() {
	r := ad.rollout
	stopped := r.Alarmed() || r.Canary.Failure != nil
	for _, m := range ad.machines(r) {
		node := ad.Cluster.NodeByProviderID(m.ProviderID)
		if node == nil || !launchedSince(m, r) {
			continue
		}
		by := mark.SuspectedBy(node)
		if stopped && by == "" && !r.Removes(m.key()) || !stopped && by == r.ID {
			ad.Marks = append(ad.Marks, Marking{Node: node.Name, Suspect: stopped})
		}
	}
}

// withFinding puts a finding in the place of an earlier one on the same subject, or adds it if there is room.
func withFinding(findings []ledger.Finding, f ledger.Finding) []ledger.Finding {
	if i := slices.IndexFunc(findings, func(known ledger.Finding) bool { return known.UID == f.UID }); i >= 0 {
		findings[i] = f
	} else if len(findings) < maxFindings {
		findings = append(findings, f)
	}
	return findings
}

// suspect notes what the nodes in trouble were launched from.
func (ad *admitter) suspect(troubles []health.Trouble) {
	var nodes []*corev1.Node
	for _, t := range troubles {
		for _, name := range t.Nodes {
			nodes = append(nodes, ad.Cluster.Node(name))
		}
	}
	if len(nodes) > 0 {
		ad.rollout.Health.Suspects = ad.sourcesOf(nodes)
	}
}

// sourcesOf returns what some nodes were launched from, as far as their pools can tell, and a ledger has room for.
func (f *Facts) sourcesOf(nodes []*corev1.Node) []pool.Source {
	var sources []pool.Source
	for _, node := range nodes {
		if s := f.machineOf(node).Source; s != (pool.Source{}) && !slices.Contains(sources, s) && len(sources) < maxFindings {
			sources = append(sources, s)
		}
	}
	return sources
}

// newNodes returns the nodes that run what a rollout brings in: those that its pools have launched since it opened and,
// if it replaces drifted nodes, those that were up to date already.
func (f *Facts) newNodes(r *ledger.Rollout) []*corev1.Node {
	replacements := map[ledger.Machine]bool{}
	for _, h := range r.Holds {
		replacements[h.Replacement] = true
	}
	var nodes []*corev1.Node
	for _, m := range f.machines(r) {
		upToDate := r.Spec.Select == spec.SelectDrifted && m.Drift == ""
		isNew := replacements[m.key()] || (upToDate || launchedSince(m, r)) && !r.Removes(m.key())
		if node := f.Cluster.NodeByProviderID(m.ProviderID); node != nil && isNew {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// launchedSince allows for a pool that counts in whole seconds.
func launchedSince(m machine, r *ledger.Rollout) bool {
	return !m.Created.Before(r.Opened.Truncate(time.Second))
}

// nodesToWatch returns the new nodes whose failures would have no other explanation, and notes which have been usable.
func (ad *admitter) nodesToWatch() []health.NewNode {
	r := ad.rollout
	holds := map[ledger.Machine]*ledger.Hold{}
	for _, h := range ad.Ledger.Holds {
		holds[h.Replacement] = h
	}
	var watched []health.NewNode
	for _, node := range ad.newNodes(r) {
		m := ad.machineOf(node)
		h := holds[m.key()]
		leaving := m.Phase == pool.Off || node.DeletionTimestamp != nil || node.Spec.Unschedulable && !snapshot.NodeReady(node)
		if leaving || h != nil && h.RejectsReplacement() || ad.Closed(m.Zone) != nil {
			continue
		}
		entry := ledger.NodeEntry(node.UID)
		// Until the drain begins, a replacement that fails is given up and launched again.
		inUse := h == nil && launchedSince(m, r) || h != nil && !h.AwaitsDrain()
		if inUse && !r.Health.Nodes.Has(entry) && ad.Unusable(node) == "" {
			r.Health.Nodes = r.Health.Nodes.With(entry)
		}
		watched = append(watched, health.NewNode{Node: node, InService: r.Health.Nodes.Has(entry)})
	}
	return watched
}

func consentTo(alarm *ledger.Alarm) string {
	uids := make([]string, len(alarm.Findings))
	for i, f := range alarm.Findings {
		uids[i] = string(f.UID)
	}
	slices.Sort(uids)
	return excuseConsent + strings.Join(uids, ",")
}

// applyExcuses turns each approved alarm into a consent for each of its workloads and nodes.
func applyExcuses(r *ledger.Rollout) {
	for _, consent := range r.Consents {
		if uids, found := strings.CutPrefix(consent, excuseConsent); found {
			for uid := range strings.SplitSeq(uids, ",") {
				eviction.Excuse(r, types.UID(uid))
			}
		}
	}
}

// alarmBlocker is the pause for a rollout's alarm, which it must have.
func alarmBlocker(r *ledger.Rollout) *status.Blocker {
	alarm := r.Health.Alarm
	b := &status.Blocker{Reason: status.NewNodesUnhealthy, Manual: alarm.Manual, Consent: consentTo(alarm)}
	var evidence []string
	for _, f := range alarm.Findings {
		evidence = append(evidence, f.Evidence)
		for _, object := range f.Objects {
			if !slices.Contains(b.Objects, object) {
				b.Objects = append(b.Objects, object)
			}
		}
	}
	if more := len(evidence) - findingsWorded; more > 0 {
		evidence = append(evidence[:findingsWorded], fmt.Sprintf("%d more fail too", more))
	}
	b.Message = "what was healthy before fails on the new nodes, so nothing more starts; " + strings.Join(evidence, "; ")
	b.Remedies = []status.Remedy{
		status.Abort("end the rollout, and return the pods to the old nodes that are still there"),
		status.Approve("go on, and stop watching and waiting for these, even if that takes their last ready pods"),
		status.Resume("judge the new nodes afresh, once the cause is mended"),
	}
	if !alarm.Manual {
		b.Remedies = append(b.Remedies, status.Fix("wait, if the pods are only slow to start"))
	}
	return b
}

// heedHealth keeps the rollout open, and says why, while its new nodes are in doubt.
func (ad *admitter) heedHealth() {
	// A halt keeps the stages from being looked at, and must not end the last one's soak.
	_, staged := ad.rollout.CanaryStage()
	ad.Undecided = ad.Undecided || staged && len(ad.Blockers) > 0 && ad.stageDone() > 0
	switch record := ad.rollout.Health; {
	case ad.rollout.Alarmed(): // That is a halt, and is shown as one.
	case record.Alarm != nil:
		ad.block(alarmBlocker(ad.rollout))
	case record.Doubt != "":
		ad.Note = cmp.Or(ad.Note, "waiting to see whether the new nodes are healthy, since "+record.Doubt+" has just failed")
	default:
		return
	}
	ad.Undecided = true
}

// Doubt returns the wait of a hold that must not start its drain, or end its old node, until the new nodes are seen to
// be healthy. It returns nil for one that may.
func Doubt(r *ledger.Rollout, h *ledger.Hold) *status.Blocker {
	// A drained node on the Refill route must go, as its pods may have no room until it has.
	mustGoOn := h.Revoked != "" || h.State == ledger.Committed || !h.AwaitsDrain() && !h.Route.ReplacesFirst()
	switch {
	case mustGoOn || r.Health.Doubt == "":
		return nil
	case r.Health.Alarm != nil:
		return alarmBlocker(r)
	}
	return &status.Blocker{
		Reason: status.PodsNotReady, Node: h.Node, Objects: []string{r.Health.Doubt}, Wait: true,
		Message:  r.Health.Doubt + " has just failed on the new nodes, so this node waits to see whether it recovers",
		Remedies: []status.Remedy{status.Fix("wait for that")},
	}
}
