package metrics

import (
	"context"
	"time"

	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/operate/roster"
)

const (
	// endedFor is how long a rollout that has ended stays in the gauges.
	endedFor = time.Hour
	// maxNamed is how many rollouts get series of their own.
	maxNamed = 100
	// unlisted stands for the reasons of the pauses that a status leaves out.
	unlisted = "Unlisted"
)

var (
	rollouts     = gauge("rollouts", "Rollouts that are open, or have ended in the last hour.", "kind", "phase")
	rolloutPhase = gauge("rollout_phase", "1 for the phase of a rollout that is open, or has ended in the last hour.", "rollout", "kind", "phase")
	pauses       = gauge("pauses", "Open pauses.", "rollout", "reason")
	pauseAge     = gauge("pause_age_seconds", "The age of the oldest open pause of a reason.", "rollout", "reason")
)

func readRollouts(ctx context.Context, temporal *roster.Inquirer, s *samples) error {
	found, err := temporal.Rollouts(ctx, roster.All, time.Now().Add(-endedFor))
	if err == nil {
		s.rollouts(found, time.Now())
	}
	return err
}

func (s *samples) rollouts(found []status.Status, now time.Time) {
	for _, kind := range spec.Kinds() {
		counts := map[status.Phase]int{}
		for _, st := range found {
			if st.Kind == string(kind) {
				counts[st.Phase]++
			}
		}
		for _, phase := range status.Phases {
			s.count(rollouts, counts[phase], string(kind), string(phase))
		}
	}
	for _, st := range found[:min(len(found), maxNamed)] {
		s.flag(rolloutPhase, true, st.ID, st.Kind, string(st.Phase))
		s.pauses(st, now)
		// The ledger has the exact count for nodes, and none for members.
		if spec.Kind(st.Kind).OnSets() && !st.Phase.Final() {
			s.count(targets, st.Progress.Total, st.ID)
			s.count(targetsDone, st.Progress.Done, st.ID)
		}
	}
}

func (s *samples) pauses(st status.Status, now time.Time) {
	counts, ages := map[status.Reason]int{}, map[status.Reason]time.Duration{}
	for _, p := range st.Pauses {
		counts[p.Reason]++
		if !p.Since.IsZero() {
			ages[p.Reason] = max(ages[p.Reason], now.Sub(p.Since))
		}
	}
	if st.MorePauses > 0 {
		counts[unlisted] = st.MorePauses
	}
	for reason, count := range counts {
		s.count(pauses, count, st.ID, string(reason))
	}
	for reason, age := range ages {
		s.add(pauseAge, age.Seconds(), st.ID, string(reason))
	}
}
