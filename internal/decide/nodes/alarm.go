package nodes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/workload"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/health"
)

const (
	// maxFindings bounds an alarm. Any further findings raise another once these are excused.
	maxFindings = 20
	// findingsInMessage is how many of them the pause's message spells out. Its objects name them all.
	findingsInMessage = 5
	// excusePrefix is followed by the UIDs of the workloads and nodes that one approve excuses.
	excusePrefix = "excuse:"
)

// watchHealth judges the rollout's new nodes, and raises, widens or ends its alarm.
func (ad *admitter) watchHealth() {
	r, rules := ad.rollout, ad.Rules(ad.rollout)
	applyExcuses(r)
	// While the zones' state cannot be read, an outage would look like a bad image. So the last verdict stands.
	if ad.ZonesErr != nil {
		dropExcused(rules)
		return
	}
	troubles := health.Watch(rules, ad.nodesToWatch())
	worst, subject := worstOf(troubles)
	r.Health.Doubt = subject
	ad.noteSuspectSources(troubles, worst)

	alarm := nextAlarm(rules, troubles, worst)
	switch {
	case alarm == nil:
		r.Health.Alarm = nil
	case sameSubjects(r.Health.Alarm, alarm):
		// The stored evidence stays as it is, so that the pause adds nothing to a history.
	default:
		r.Health.Alarm = alarm
		r.RestartSoak()
	}
}

// dropExcused takes what a person has excused out of the rollout's alarm and doubt, without judging the new nodes again.
func dropExcused(rules eviction.Rules) {
	record := &rules.Rollout.Health
	if record.Alarm == nil {
		return
	}
	var left []ledger.Finding
	for _, f := range record.Alarm.Findings {
		if !rules.Excused(workload.Owner{UID: f.UID}) {
			left = append(left, f)
		} else if slices.Contains(f.Objects, record.Doubt) {
			record.Doubt = ""
		}
	}
	if len(left) == 0 {
		record.Alarm = nil
	} else {
		record.Alarm = &ledger.Alarm{Findings: left, Manual: record.Alarm.Manual}
	}
}

// worstOf returns the highest severity among troubles, and names the first workload or node that has it.
func worstOf(troubles []health.Trouble) (worst health.Severity, subject string) {
	for _, t := range troubles {
		if t.Severity > worst {
			worst, subject = t.Severity, t.Objects[0]
		}
	}
	return worst, subject
}

func withSeverity(troubles []health.Trouble, severity health.Severity) []health.Trouble {
	return filter(troubles, func(t health.Trouble) bool { return t.Severity == severity })
}

// nextAlarm returns the alarm that the rollout should have now, or nil.
func nextAlarm(rules eviction.Rules, troubles []health.Trouble, worst health.Severity) *ledger.Alarm {
	// The findings of a manual alarm stay until a person answers, even if the pods recover.
	var findings []ledger.Finding
	if r := rules.Rollout; r.Alarmed() {
		findings = filter(r.Health.Alarm.Findings, func(f ledger.Finding) bool { return !rules.Excused(workload.Owner{UID: f.UID}) })
	}
	manual := worst == health.Failing || len(findings) > 0

	var added []health.Trouble
	switch {
	case worst == health.Failing:
		added = withSeverity(troubles, health.Failing)
	case !manual:
		added = withSeverity(troubles, health.Stalled)
	}
	for _, t := range added {
		findings = withFinding(findings, t.Finding)
	}
	if len(findings) == 0 {
		return nil
	}
	return &ledger.Alarm{Findings: findings, Manual: manual}
}

// sameSubjects reports whether two alarms are of one kind, and about the same workloads and nodes. stored may be nil.
func sameSubjects(stored, next *ledger.Alarm) bool {
	return stored != nil && stored.Manual == next.Manual && alarmConsent(stored) == alarmConsent(next)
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

// alarmConsent names the consent that excuses all of an alarm's workloads and nodes.
func alarmConsent(alarm *ledger.Alarm) string {
	uids := make([]string, len(alarm.Findings))
	for i, f := range alarm.Findings {
		uids[i] = string(f.UID)
	}
	slices.Sort(uids)
	return excusePrefix + strings.Join(uids, ",")
}

// applyExcuses turns each approved alarm into a consent for each of its workloads and nodes.
func applyExcuses(r *ledger.Rollout) {
	for _, consent := range r.Consents {
		if uids, found := strings.CutPrefix(consent, excusePrefix); found {
			for uid := range strings.SplitSeq(uids, ",") {
				eviction.Excuse(r, types.UID(uid))
			}
		}
	}
}

// alarmBlocker is the pause for a rollout's alarm, which it must have.
func alarmBlocker(r *ledger.Rollout) *status.Blocker {
	alarm := r.Health.Alarm
	b := &status.Blocker{Reason: status.NewNodesUnhealthy, Manual: alarm.Manual, Consent: alarmConsent(alarm)}
	var evidence []string
	for _, f := range alarm.Findings {
		evidence = append(evidence, f.Evidence)
		for _, object := range f.Objects {
			if !slices.Contains(b.Objects, object) {
				b.Objects = append(b.Objects, object)
			}
		}
	}
	if more := len(evidence) - findingsInMessage; more > 0 {
		evidence = append(evidence[:findingsInMessage], fmt.Sprintf("%d more fail too", more))
	}
	b.Message = "what was healthy before fails on the new nodes, so nothing more starts; " + strings.Join(evidence, "; ")
	b.Remedies = []status.Remedy{
		status.Abort("end the rollout, and return the pods to the old nodes that are still there; then revert the template"),
		status.Approve("go on, and stop watching and waiting for these, even if that takes their last ready pods"),
		status.Resume("judge the new nodes afresh, once the cause is mended"),
	}
	if r.ChangesPool() {
		b.Remedies[0] = status.Abort("end the rollout, and return the pods to the old nodes that are still there; then swap the pools to move the rest back")
	}
	if routeOf(r).ReturnsNode() {
		b.Message = "what was healthy before fails on the maintained nodes, so nothing more starts; " + strings.Join(evidence, "; ")
		b.Remedies[0] = status.Abort("end the rollout, and leave the other nodes as they are")
	}
	if !alarm.Manual {
		b.Remedies = append(b.Remedies, status.Fix("wait, if the pods are only slow to start or a zone has an outage"))
	}
	return b
}

// stayOpenForHealth keeps the rollout open, and says why, while its new nodes are in doubt.
func (ad *admitter) stayOpenForHealth() {
	// followCanary does not run during a halt. With no node left, the rollout would then end in the middle of its last soak.
	_, inStage := ad.rollout.CanaryStage()
	if inStage && len(ad.Blockers) > 0 && ad.canaryNodesDone() > 0 {
		ad.Undecided = true
	}
	switch record := ad.rollout.Health; {
	case ad.rollout.Alarmed(): // takeStock has shown it already, as a halt.
	case record.Alarm != nil:
		ad.block(alarmBlocker(ad.rollout))
	case record.Doubt != "":
		ad.Note = cmp.Or(ad.Note, "waiting to see whether the new nodes are healthy, since "+record.Doubt+" has just failed")
	default:
		return
	}
	ad.Undecided = true
}

// HealthWait returns the wait of a hold that must not start its drain, or end its old node, until the new nodes are seen to
// be healthy. It returns nil for one that may.
func HealthWait(r *ledger.Rollout, h *ledger.Hold) *status.Blocker {
	// A drained node on the Refill route must go, as its pods may have no room until it has.
	drainedBeforeRefill := !h.AwaitsDrain() && h.Route.AwaitsRefill()
	mustGoOn := h.Revoked != "" || h.State == ledger.Committed || drainedBeforeRefill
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
