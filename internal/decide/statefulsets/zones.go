package statefulsets

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/decide/layout"
)

// zoneGates stops a set from ending at a size from which its pods could not all restart.
func (s *survey) zoneGates(v view) []*status.Blocker {
	var gates []*status.Blocker
	moves := v.Moves
	if len(moves) == 0 && (v.Size > v.Replicas || s.r.Spec.Rebalance) {
		var skew layout.Skew
		skew, moves = s.skew(v)
		if skew.Pending > 0 {
			gates = append(gates, s.skewed(v, skew, moves))
		}
	}
	if len(moves) > 0 && s.WebhookErr != nil {
		gates = append(gates, new(s.noWebhook()))
	}
	return gates
}

// skew judges a set at its target, and returns the moves that the rollout offers for it.
func (s *survey) skew(v view) (layout.Skew, []ledger.Move) {
	l := layout.Of(s.Cluster, v.object)
	skew := l.Check(v.Replicas)
	// ECK owns the allocation exclusions, so we could not empty one of its members.
	if !s.r.Spec.Rebalance || v.Owner.NodeSet != "" {
		return skew, nil
	}
	var moves []ledger.Move
	for _, m := range skew.Moves {
		moves = append(moves, ledger.Move{Ordinal: m.Ordinal, Zone: m.To})
	}
	// In a Parallel set any member of the zone can move instead, so prefer one that is not running anyway.
	for i, m := range skew.Moves {
		if !l.Ordered && !stranded(v.member(m.Ordinal)) {
			moves[i].Ordinal = v.standIn(l, m, moves)
		}
	}
	slices.SortFunc(moves, func(a, b ledger.Move) int { return cmp.Compare(a.Ordinal, b.Ordinal) })
	return skew, moves
}

// standIn returns the highest stranded member that stays in the set, is tied to the zone that m leaves and has no
// move yet. If there is none, it returns m's own ordinal.
func (v view) standIn(l layout.Layout, m layout.Move, moves []ledger.Move) int {
	for i, placed := range slices.Backward(l.Members[:min(v.Size, v.Replicas, len(l.Members))]) {
		moving := slices.ContainsFunc(moves, func(other ledger.Move) bool { return other.Ordinal == v.first+i })
		if placed.Tied && placed.Zone == m.From && stranded(v.members[i]) && !moving {
			return v.first + i
		}
	}
	return m.Ordinal
}

func stranded(m member) bool { return m.pod != nil && m.pod.Spec.NodeName == "" }

// moveConsent includes the number of moves so far, so that one approval never moves a member twice.
func moveConsent(v view, moves []ledger.Move) string {
	consent := fmt.Sprintf("move:%s:%d", v.StatefulSet, v.Moved)
	for _, m := range moves {
		consent += fmt.Sprintf(":%d=%s", m.Ordinal, m.Zone)
	}
	return consent
}

// adoptMoves records the moves that a person has approved, and drops those that are no longer needed.
func (s *survey) adoptMoves() {
	for _, v := range s.views {
		if v.object == nil {
			continue
		}
		if skew, moves := s.skew(v); skew.Pending == 0 {
			v.Moves = nil
		} else if len(v.Moves) == 0 && s.r.Approved(moveConsent(v, moves)) {
			v.Moves = moves
		}
	}
}

// nextMove returns a move of a set that has grown to its size, that of a stranded member first.
func (s *survey) nextMove() (ledger.Departure, bool) {
	for i, v := range s.views {
		if len(v.Moves) > 0 && v.Size >= v.Replicas {
			first := slices.IndexFunc(v.Moves, func(m ledger.Move) bool { return stranded(v.member(m.Ordinal)) })
			m := v.Moves[max(0, first)]
			return ledger.Departure{Set: i, Ordinal: m.Ordinal, Zone: m.Zone}, true
		}
	}
	return ledger.Departure{}, false
}

// skewed returns nil once a person has accepted the skew.
func (s *survey) skewed(v view, skew layout.Skew, offered []ledger.Move) *status.Blocker {
	b := &status.Blocker{Reason: status.ZoneSkew, Objects: v.objects(), Manual: true, Message: describeSkew(v, skew)}
	if len(offered) > 0 {
		var moves []string
		for _, m := range offered {
			moves = append(moves, v.Pod(m.Ordinal)+" to "+m.Zone)
		}
		fate := "no data service empties them, so each starts again without its data"
		if s.r.Spec.DataService != "" {
			fate = "each is emptied first"
		}
		b.Consent = moveConsent(v, offered)
		b.Remedies = []status.Remedy{
			status.Approve(fmt.Sprintf("move %s onto new volumes; %s, and the old volumes are retained", text.List(moves, 10), fate)),
			status.Abort("leave the set as it is"),
		}
		return b
	}
	b.Consent = fmt.Sprintf("skew:%s:%d", v.StatefulSet, v.Replicas)
	if s.r.Approved(b.Consent) {
		return nil
	}
	other := "start again with another size"
	if len(skew.Moves) > 0 && !s.r.Spec.Rebalance && v.Owner.NodeSet == "" {
		other += ", or with rebalance: true"
	}
	b.Remedies = []status.Remedy{status.Approve("accept the skew"), status.Abort(other)}
	return b
}

func describeSkew(v view, skew layout.Skew) string {
	var zones []string
	for _, c := range skew.Counts {
		zones = append(zones, c.Zone)
	}
	message := fmt.Sprintf("at %s, %s has %s in %s, and under its hard zone spread %s would be Pending after a restart",
		text.Count(v.Replicas, "member"), v, skew.Counts, strings.Join(zones, "/"), text.Count(skew.Pending, "pod"))
	if skew.SafeSize > 0 {
		message += fmt.Sprintf("; a size of %d is safe", skew.SafeSize)
	}
	if len(skew.Moves) == 0 {
		return message + "; no move mends it"
	}
	return message + "; " + text.Count(len(skew.Moves), "move") + " would mend it"
}

func (s *survey) noWebhook() status.Blocker {
	return status.Blocker{
		Reason: status.Misconfigured, Message: "rebalance needs the webhook to place a member: " + text.Clip(s.WebhookErr.Error(), 400),
		Remedies: []status.Remedy{status.Fix("install or mend the webhook")},
	}
}
