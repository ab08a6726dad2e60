package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/lab/referee"
)

// patience is how long one step may take. It is generous, for a busy machine.
const patience = 3 * time.Minute

var errHandedOver = errors.New("the lab was left to the user")

// session is a scenario being played. Its first error sticks and makes every later step do nothing,
// so that a scenario reads as its story.
type session struct {
	Stage
	ctx    context.Context
	colour bool
	err    error
	// undo holds the steps of close, in the order of those that made them necessary.
	undo []func()
}

func (s *session) close() {
	for _, step := range slices.Backward(s.undo) {
		step()
	}
}

// do takes a step, unless an earlier one has failed.
func (s *session) do(step func(context.Context) error) {
	if s.err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	// A step may take steps of its own, whose error then came first.
	err := step(ctx)
	s.err = cmp.Or(s.err, err)
}

// expect fails the scenario unless what it claims is so.
func (s *session) expect(holds bool, claim string, args ...any) {
	if s.err == nil && !holds {
		s.err = fmt.Errorf("expected "+claim, args...)
	}
}

// eventually waits until check has no complaint, and fails with the last one.
func (s *session) eventually(check func(context.Context) error) {
	s.do(func(ctx context.Context) error {
		var complaint error
		err := wait.PollUntilContextCancel(ctx, 300*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			if err := check(ctx); ctx.Err() == nil {
				complaint = err
			}
			return complaint == nil && ctx.Err() == nil, s.err
		})
		if err != nil {
			return errors.Join(complaint, err)
		}
		return nil
	})
}

// await waits until a rollout is in a phase with exactly these pauses. It fails at once if the rollout ends otherwise.
func (s *session) await(id string, phase status.Phase, reasons ...status.Reason) (st status.Status) {
	slices.Sort(reasons)
	var mismatch error
	s.eventually(func(ctx context.Context) error {
		st = status.Status{}
		answer, err := s.Lab.Temporal.QueryWorkflow(ctx, id, "", status.Query)
		if err == nil {
			err = answer.Get(&st)
		}
		if err != nil {
			return fmt.Errorf("read the status of %s: %w", id, err)
		}
		var found []status.Reason
		for _, pause := range st.Pauses {
			found = append(found, pause.Reason)
		}
		slices.Sort(found)
		if mismatch = nil; st.Phase != phase || !slices.Equal(slices.Compact(found), reasons) {
			mismatch = fmt.Errorf("expected %s to be %s with the pauses %v, but it is %s with %v %s", id, phase, reasons, st.Phase, found, st.Message)
		}
		if st.Phase.Final() {
			return nil
		}
		return mismatch
	})
	s.do(func(context.Context) error { return mismatch })
	return st
}

// paused waits until a rollout has stopped for these reasons, shows it, and returns the pause of the first.
func (s *session) paused(id string, reason status.Reason, others ...status.Reason) status.Pause {
	st := s.await(id, status.Paused, append(others, reason)...)
	s.exits(exitPaused, "tidegate", "status", id)
	s.link(id)
	for _, pause := range st.Pauses {
		if pause.Reason == reason {
			return pause
		}
	}
	return status.Pause{}
}

// completes waits until a rollout has completed.
func (s *session) completes(id string) {
	s.excerpt(2, "tidegate", "wait", id)
	s.await(id, status.Completed)
}

// handOver ends the story here if the user asked for that, with commands to try.
func (s *session) handOver(commands ...string) {
	if s.err != nil || !s.Pause {
		return
	}
	// The user may now change the budget, which the referee cannot follow.
	s.Lab.Referee.Limit(referee.Limits{MaxDisrupted: referee.Unlimited, MaxSurge: referee.Unlimited})
	s.say("The demo stops here, and the lab is yours until Ctrl-C. All its workflows are at\n%s\nIn another shell:", s.Lab.UI())
	for _, command := range slices.Concat(
		[]string{". " + text.Shell(s.EnvFile), "tidegate list"}, commands,
		[]string{"tidegate-lab referee --dir " + text.Shell(s.Config.Dir)},
	) {
		s.print(typed, "  "+command)
	}
	<-s.ctx.Done()
	s.err = errHandedOver
}

// report returns the referee's counts so far.
func (s *session) report() (report referee.Report) {
	s.do(func(ctx context.Context) (err error) {
		report, err = s.Lab.Referee.Report(ctx)
		return err
	})
	return report
}

// verdict shows the referee's counts, and fails on any violation or leftover.
func (s *session) verdict() {
	var leftovers []string
	s.do(func(ctx context.Context) (err error) {
		leftovers, err = s.Lab.Referee.Leftovers(ctx)
		return err
	})
	report := s.report()
	s.say("The referee shares no code with tidegate, and has watched the API server and the cloud:")
	s.print(plain, fmt.Sprintf("launches %d, terminations %d, evictions %d; peak nodes %d, peak disrupted %d, peak surge %d",
		report.Launches, report.Terminations, report.Evictions, report.PeakNodes, report.PeakDisrupted, report.PeakSurge))
	s.expect(len(report.Violations) == 0, "no violation, but the referee saw %v", report.Violations)
	s.expect(len(leftovers) == 0, "nothing left behind, but the referee found %q", leftovers)
	s.print(good, "No safety rule was broken, and nothing was left behind.")
}
