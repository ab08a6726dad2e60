package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"go.temporal.io/api/serviceerror"

	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/operate/render"
)

type start struct {
	specSource
	reason     string
	yes, watch bool
	timeout    *time.Duration
}

func (c *cli) startCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "start",
		Short: "Show a rollout's plan, ask, and start it",
		Long: `Show a rollout's plan, ask, and start it. Without a terminal, or with the spec on standard input, it needs --yes.

Repeating a command is safe. If the ID is running with the same spec, start attaches to it. With another spec
that is an error. An ID that has ended starts afresh.

After --timeout the rollout goes on, and the exit code is 2 if it is paused, and else 4.`,
		Example: `  tidegate start replace --pool asg/web --max-disrupted 2 --watch
  tidegate start replace --pool asg/web --canary 1 --soak 10m --yes --timeout 2h
  tidegate start scale data --to 6 -n search
  tidegate start -f spec.yaml --id web-ami --yes`,
	}
	s := &start{specSource: specSource{cli: c}}
	s.use = s.start
	s.attach(cmd)
	flags := cmd.PersistentFlags()
	flags.StringVar(&s.reason, "reason", "", "say `WHY`, for the record")
	flags.BoolVarP(&s.yes, "yes", "y", false, "start without asking, even if the plan has blockers")
	flags.BoolVarP(&s.watch, "watch", "w", false, "follow the rollout until it ends, or has fenced its zone")
	addTimeoutFlag(flags, &s.timeout, "follow it as --watch does, for at most this `DURATION`; the rollout goes on")
	return c.withOutput(cmd)
}

func (s *start) start(ctx context.Context, id string, wanted spec.Spec) error {
	s.watch = s.watch || s.timeout != nil
	wanted.Reason, wanted.By = cmp.Or(s.reason, wanted.Reason), cmp.Or(wanted.By, username())
	wanted, err := decodeAgain(wanted)
	if err != nil {
		return err
	}
	k, err := s.clusterFor(ctx, wanted)
	if err != nil {
		return err
	}
	wanted.Cluster = k.ID
	t, err := dialTemporal(ctx)
	if err != nil {
		return err
	}
	defer t.Close()

	r := &rollout{Queue: t, id: id}
	attached, err := r.runs(ctx, wanted)
	if err == nil && !attached {
		attached, err = s.begin(ctx, k, r, wanted)
	}
	if err != nil {
		return err
	}
	return s.report(ctx, r, attached)
}

// begin plans, asks and starts. It reports whether someone else started the same rollout meanwhile.
func (s *start) begin(ctx context.Context, k *observe.World, r *rollout, wanted spec.Spec) (attached bool, err error) {
	p, err := previewOf(ctx, k, r.id, "", wanted)
	if err != nil {
		return false, err
	}
	if err := s.print(p.page); err != nil {
		return false, err
	}
	if err := s.consent(ctx, r.id); err != nil {
		return false, err
	}
	err = r.start(ctx, wanted)
	if _, taken := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); taken {
		if attached, conflict := r.runs(ctx, wanted); attached || conflict != nil {
			return attached, conflict
		}
	}
	return false, err
}

func (s *start) consent(ctx context.Context, id string) error {
	switch {
	case s.yes:
		return s.say("")
	case s.file == "-":
		return errors.New("nothing was started: standard input holds the spec and cannot answer a question, so give --yes")
	}
	return s.confirm(ctx, fmt.Sprintf("Start %s?", id), "nothing was started")
}

// report says that the rollout runs, and follows it if asked to.
func (s *start) report(ctx context.Context, r *rollout, attached bool) error {
	news := "Started " + r.id + "."
	if attached {
		news = "Attached to " + r.id + ", which is already running with this spec."
	}
	if !s.watch {
		news += " Follow it with: " + render.Command("status", []string{r.id}, "--watch")
	}
	if err := s.say("%s", news); err != nil {
		return err
	}
	if !r.Polled(ctx) {
		s.warn("%s, so the rollout waits until one does; run tidegate worker or, if TIDEGATE_TASK_QUEUE is wrong, terminate the workflow in Temporal", noWorker(r.Queue))
	}

	var st status.Status
	var err error
	switch {
	case s.watch:
		st, err = s.follow(ctx, r)
	case s.json:
		st, err = r.read(ctx)
	}
	if err != nil || !s.json {
		return err
	}
	return s.show(st, nil)
}

// follow shows the rollout until it ends, has fenced its zone or outlasts --timeout, and sets the exit code.
func (s *start) follow(ctx context.Context, r *rollout) (status.Status, error) {
	st, err := r.follow(ctx, s.timeout, untilPhase(status.Fenced), s.progress())
	if err != nil || st.Phase == status.Fenced {
		return st, err
	}
	var complaint string
	s.code, complaint = verdict(st.Phase, "")
	if complaint != "" {
		s.warn("%s %s, and goes on; follow it with: %s", r.id, complaint, render.Command("status", []string{r.id}, "--watch"))
	}
	return st, nil
}
