package statefulsets

import (
	"fmt"
	"slices"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/decide/eviction"
)

// maxNamed is how many pods or claims a message names.
const maxNamed = 3

// waits describes the pods that have yet to come or go.
func (s *survey) waits() []status.Blocker {
	var blockers []status.Blocker
	for _, v := range s.views {
		blockers = append(blockers, s.leftovers(v)...)
		starting := slices.DeleteFunc(slices.Clone(v.members), func(m member) bool { return m.ready || !m.added })
		if len(starting) > 0 {
			blockers = append(blockers, s.unready(v, starting, "it has not finished growing"))
		}
	}
	return blockers
}

// leftovers describes a set whose pods have not followed its size down, or whose operator has not.
func (s *survey) leftovers(v view) []status.Blocker {
	var blockers []status.Blocker
	if v.count().lagging && v.Owner.Name != "" {
		b := status.Blocker{
			Reason: status.PodsNotReady, Objects: v.objects(), Wait: true,
			Message:  fmt.Sprintf("%s %s asks for %s, and its operator keeps %s at %d", v.Owner.Kind, v.Owner.Name, text.Count(v.Size, "member"), v, *v.object.Spec.Replicas),
			Remedies: []status.Remedy{status.Fix("look for the cause in the operator's log and events"), status.Abort("stop here; the sizes stay")},
		}
		if v.Owner.Empties && int(*v.object.Spec.Replicas) > v.Size {
			b.Reason, b.Message = status.DataMigrationStalled, b.Message+", as it does until a member's data has moved"
			b.Remedies = slices.Insert(b.Remedies, 1, s.moreSurge()...)
		}
		return append(blockers, b)
	}
	for _, pod := range v.lingering {
		b := terminating(pod)
		if pod.DeletionTimestamp == nil {
			b.Message = fmt.Sprintf("%s has the size %d and has not deleted %s; under OrderedReady it waits until the other members are ready", v, v.Size, pod.Name)
			b.Remedies = []status.Remedy{status.Fix("make the other members ready")}
		}
		blockers = append(blockers, b)
	}
	return blockers
}

// unready returns the blocker for members that are not ready. heldUp ends the message, and says what waits for them.
func (s *survey) unready(v view, members []member, heldUp string) status.Blocker {
	b := status.Blocker{Reason: status.PodsNotReady, Objects: v.objects(), Wait: true}
	b.Message = fmt.Sprintf("%s has %d of %s ready, so %s", v, v.count().ready, text.Count(v.Size, "member"), heldUp)
	b.Remedies = []status.Remedy{status.Fix("make the pods ready")}
	if s.r.Working() {
		b.Remedies = append(b.Remedies, status.Abort("stop here; the sizes stay"))
	}
	s.nameAiling(&b, members)
	return b
}

// nameAiling adds the root cause to a blocker: the members that are not ready, and why.
func (s *survey) nameAiling(b *status.Blocker, members []member) {
	var causes []string
	for _, m := range members {
		cause := ""
		switch {
		case m.ready:
			continue
		case m.pod == nil:
			cause = "has not been created"
		case m.unjoined:
			cause = "has not joined the data service " + s.r.Spec.DataService
		case s.Impaired[s.Cluster.ZoneOf(m.pod)] != "":
			cause = "is in an impaired zone"
		default:
			cause = eviction.RootAilment(s.Cluster, m.pod)
			if eviction.Unschedulable(m.pod) {
				b.Reason = status.PodsUnschedulable
			}
		}
		causes = append(causes, m.name+" "+cause)
		if len(causes) <= maxNamed {
			b.Objects = append(b.Objects, "pod/"+s.r.Spec.Namespace+"/"+m.name)
		}
	}
	if len(causes) > 0 {
		b.Message += ": " + text.List(causes, maxNamed)
	}
}

// refused explains why the budget or the quorum keeps a member.
func (s *survey) refused(v view, m member, why refusal) status.Blocker {
	all, voters := s.census.totals()
	b := status.Blocker{Reason: status.PodsNotReady, Objects: v.objects(), Wait: true, Remedies: []status.Remedy{status.Fix("make the pods ready")}}
	among := all
	switch why {
	case lastVoter:
		b.Message = m.name + " is the last quorum member, and stays until another is there"
		return b
	case voterStarting:
		among, b.Message = voters, "quorum members change one at a time, so "+m.name+" stays"
	case noMajority:
		among = voters
		b.Message = fmt.Sprintf("%d of %s are ready, and without %s they would be no majority", voters.ready, text.Count(voters.size, "quorum member"), m.name)
	default:
		b.Message = fmt.Sprintf("maxUnavailable %d of a target of %d needs %s and there are %d, so %s stays",
			s.census.unavailable, all.target, text.Count(floor(all.target, s.census.unavailable), "ready pod"), all.ready, m.name)
		needed := all.target - all.ready
		if m.ready {
			needed++
		}
		b.Remedies = append(b.Remedies, status.ResumeWith("go on with fewer ready pods", status.BudgetChange{MaxUnavailable: &needed}))
	}
	if among.ready == among.size { // No pod's recovery will help.
		b.Reason, b.Wait, b.Manual = status.BudgetExhausted, false, true
		b.Remedies = append(b.Remedies[1:], status.Abort("stop here; the sizes stay"))
	}
	var members []member
	for _, other := range s.views {
		if other.Quorum || why == tooFewReady {
			members = append(members, other.members...)
		}
	}
	s.nameAiling(&b, members)
	return b
}
