package statefulsets

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tidegate/tidegate/internal/api/data"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/placement"
)

// over reports whether a member has gone or moved, or is to stay after all.
func (s *survey) over(d *ledger.Departure) bool {
	v, ending := s.views[d.Set], !s.r.Working()
	m := v.member(d.Ordinal)
	outsideSet := m.name == ""
	restarted := m.pod != nil && m.pod.UID != d.Pod
	sizeLowered := d.Ordinal >= v.first+v.reading.Size
	mustAwaitPod := sizeLowered && len(d.Undos) > 0
	switch {
	case d.Committed:
		// The webhook steers the new pod only for as long as the move is in the ledger.
		back := restarted && (m.ready || ending)
		neverBack := outsideSet || v.object == nil
		return !s.holdsOldClaim(d) && (back || neverBack)
	case d.Zone != "":
		return ending || outsideSet
	case ending && !mustAwaitPod:
		return true
	case d.Ordinal <= v.top():
		nextToGo := d.Ordinal == v.top() && v.Size > v.Replicas
		return !nextToGo
	}
	// Shards would flow back to a pod that lost its exclusion while it still runs.
	gone := s.Cluster.Pod(v.namespace, v.Pod(d.Ordinal)) == nil
	sizeHolds := v.Found == nil && !s.census.sets[d.Set].lagging
	return gone && (ending || sizeHolds)
}

func (s *survey) holdsOldClaim(d *ledger.Departure) bool {
	return slices.ContainsFunc(d.Volumes, func(old ledger.Volume) bool {
		claim := s.Cluster.Claim(s.r.Spec.Namespace, old.Claim)
		return claim != nil && claim.UID == old.ClaimUID
	})
}

// complete finishes a departure that can no longer be cancelled.
func (s *survey) complete(d *ledger.Departure) Decision {
	v := s.views[d.Set]
	switch m := v.member(d.Ordinal); {
	case !d.Committed:
		return Decision{Blockers: s.leftovers(v)}
	case !s.holdsOldClaim(d) && (m.pod == nil || m.pod.UID != d.Pod):
		return Decision{Blockers: []status.Blocker{s.unready(v, []member{m}, "its move to "+d.Zone+" is not finished")}}
	case s.WebhookErr != nil && m.pod != nil && m.pod.DeletionTimestamp == nil:
		return Decision{Blockers: []status.Blocker{s.noWebhook()}}
	default:
		return Decision{Action: Action{Verb: Evict, Set: d.Set, Ordinal: d.Ordinal, Zone: d.Zone}}
	}
}

// proceed checks every gate again for the leaving member, and returns its next action.
func (s *survey) proceed(d *ledger.Departure) Decision {
	v := s.views[d.Set]
	if d.Ordinal > v.top() {
		return Decision{}
	}
	if blockers := s.obstacles(d); len(blockers) > 0 {
		return Decision{Blockers: blockers}
	}
	m := v.member(d.Ordinal)
	next := Decision{Action: Action{Verb: Remove, Set: d.Set, Size: v.Size - 1, Ordinal: d.Ordinal}}
	if d.Zone != "" {
		next = Decision{Action: Action{Verb: Move, Set: d.Set, Ordinal: d.Ordinal, Zone: d.Zone}, Pod: m.pod, Claims: v.claimNames(d.Ordinal)}
	}
	if s.drains(d) {
		next.Drain, next.stalled = &data.Move{Member: v.dataMember(m), Survivors: s.survivors(m)}, s.stalled(v, m)
	}
	return next
}

// drains reports whether the data service empties a member. An operator does so only for a removal.
func (s *survey) drains(d *ledger.Departure) bool {
	return s.served(s.views[d.Set]) || d.Zone != "" && s.r.Spec.DataService != ""
}

func (v view) dataMember(m member) data.Member {
	if m.pod == nil {
		return data.Member{Namespace: v.namespace, Pod: m.name}
	}
	return data.MemberOf(m.pod)
}

// survivors are the members that may take another's data. Until all that stay are there, those that
// go later take a share, or the copies of one shard would pile up on the first new member.
func (s *survey) survivors(leaving member) []data.Member {
	all, _ := s.census.totals()
	complete := !s.growing() && !all.starting
	var survivors []data.Member
	for _, v := range s.views {
		for i, m := range v.members {
			if m.pod != nil && m.name != leaving.name && (i < v.Replicas || !complete) {
				survivors = append(survivors, data.MemberOf(m.pod))
			}
		}
	}
	return survivors
}

// stalled returns the start of a DataMigrationStalled blocker. Decision.Stalled adds the engine's reason.
func (s *survey) stalled(v view, m member) status.Blocker {
	return status.Blocker{
		Reason: status.DataMigrationStalled, Objects: []string{"pod/" + v.namespace + "/" + m.name}, Wait: true,
		Message:  fmt.Sprintf("the data service %s does not empty %s/%s", s.r.Spec.DataService, v.namespace, m.name),
		Remedies: append(s.moreSurge(), status.Abort("keep this member, and clear our exclusions")),
	}
}

// Stalled returns the blocker for a member that is not empty yet. It applies even while the engine
// reports that data is moving, since the engine may report that for ever.
func (d Decision) Stalled(progress data.Progress) status.Blocker {
	b, why, fix := d.stalled, progress.Why, "give the data somewhere to go, or keep fewer copies of it"
	if progress.Moving {
		why = fmt.Sprintf("it says that data is moving, but the member has got no emptier within pauseAfter (shard copies left: %d)", progress.Held)
		fix = "wait if the shards are large, or else look at the engine's recoveries and their throttle"
	}
	b.Message += ": " + why
	b.Remedies = append([]status.Remedy{status.Fix(fix)}, b.Remedies...)
	return b
}

// moreSurge offers another new member for data that has nowhere to go, if the budget holds one back.
func (s *survey) moreSurge() []status.Remedy {
	if !s.growing() || s.census.surge < 0 || !s.r.Working() {
		return nil
	}
	all, _ := s.census.totals()
	surge := max(s.census.surge, all.existing-all.target) + 1
	return []status.Remedy{status.ResumeWith("add one more new member first", status.BudgetChange{MaxSurge: new(intstr.FromInt(surge))})}
}

// obstacles returns what keeps a member from leaving now.
func (s *survey) obstacles(d *ledger.Departure) []status.Blocker {
	v := s.views[d.Set]
	m := v.member(d.Ordinal)
	labels := v.object.Spec.Template.Labels
	if m.pod != nil {
		labels = m.pod.Labels
	}
	blockers := s.Checks(s.r.Spec, labels)
	for _, zone := range []string{s.Cluster.ZoneOf(m.pod), d.Zone} {
		if closed := s.Closed(zone); zone != "" && closed != nil {
			blockers = append(blockers, *closed)
		}
	}
	why := s.census.refuseRemoval(d.Set)
	if d.Zone != "" {
		why = s.census.refuseMove(d.Set, m.ready || m.unjoined)
		blockers = append(blockers, s.protection(m.pod)...)
		move := ledger.Move{Ordinal: d.Ordinal, Zone: d.Zone}
		blockers = append(blockers, s.unplaceable(v, move, placement.New(s.Cluster).Fits(v.successor(move)))...)
	}
	if why != allowed {
		blockers = append(blockers, s.refused(v, m, why))
	}
	// Two rollouts would overwrite each other's exclusions, and each count on the other's member.
	for _, other := range s.Ledger.Rollouts {
		if s.drains(d) && s.r.Resize.Leaving == nil && other.Resize.Leaving != nil && other.Spec.DataService == s.r.Spec.DataService {
			blockers = append(blockers, status.Blocker{
				Reason: status.BudgetExhausted, Objects: []string{"rollout/" + other.ID}, Wait: true,
				Message:  fmt.Sprintf("the rollout %s is emptying a member of the data service %s, which loses one at a time", other.ID, other.Spec.DataService),
				Remedies: []status.Remedy{status.Fix("see what holds it up with tidegate status " + text.Shell(other.ID))},
			})
		}
	}
	return blockers
}

// protection returns what rules out the eviction of a member that is to move.
func (s *survey) protection(pod *corev1.Pod) []status.Blocker {
	if pod == nil {
		return nil
	}
	rules := s.Rules(s.r)
	if loss := rules.Loss("", pod); loss != nil { // The move's own approval covers a local volume.
		rules.Rollout = &ledger.Rollout{Consents: []string{loss.Consent}}
	}
	if b := rules.Obstacle("", pod); b != nil {
		return []status.Blocker{forMember(*b)}
	}
	return nil
}

// Unevicted describes a moving member's pod that is still there. denial has the API server's words if
// it refused the eviction for a cause other than a PDB.
func (f *Facts) Unevicted(r *ledger.Rollout, pod *corev1.Pod, denial string) status.Blocker {
	rules := f.Rules(r)
	if pod.DeletionTimestamp != nil {
		return terminating(pod)
	}
	if pdb := rules.PDB(pod); pdb != nil && denial == "" {
		return forMember(rules.NoRoom("", pod, pdb))
	}
	return forMember(rules.Denied("", pod, denial))
}

func terminating(pod *corev1.Pod) status.Blocker {
	return status.Blocker{
		Reason: status.PodsTerminating, Objects: []string{eviction.PodObject(pod)}, Wait: true,
		Message:  eviction.Name(pod) + " has not stopped yet",
		Remedies: []status.Remedy{status.Fix("wait for it to stop, or mend its node or its finalizers")},
	}
}

// forMember drops the remedies that apply only to a node's drain.
func forMember(b status.Blocker) status.Blocker {
	b.Remedies = slices.DeleteFunc(b.Remedies, func(r status.Remedy) bool { return r.Signal != "" })
	b.Consent = ""
	return b
}
