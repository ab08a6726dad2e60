package starter

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/operate/render"
)

// recentlyEnded is how many rollouts that have ended are listed by default.
const recentlyEnded = 20

func (c *cli) listCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List this cluster's rollouts",
		Long: fmt.Sprintf(`List the task queue's open rollouts, and the last %d that have ended. This needs no live worker.
Progress is recorded in coarse steps; status has the present figures.`, recentlyEnded),
		Example: `  tidegate list
  tidegate list --all -o json`,
		Args: operands,
		RunE: func(cmd *cobra.Command, _ []string) error {
			t, err := dialTemporal(cmd.Context())
			if err != nil {
				return err
			}
			defer t.Close()
			var rollouts []status.Status
			layout := render.List
			if all {
				layout = render.ListRuns
				rollouts, err = t.EveryRollout(cmd.Context(), time.Time{})
			} else {
				rollouts, err = t.Rollouts(cmd.Context(), recentlyEnded, time.Time{})
			}
			if err != nil {
				return err
			}
			if len(rollouts) == 0 {
				return c.show(rollouts, render.Line("No rollouts on the task queue %s in the Temporal namespace %s.", t.Name, t.Namespace))
			}
			return c.show(rollouts, layout(rollouts, time.Now()))
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "list every rollout that Temporal still has, earlier ones of an ID too")
	return c.withOutput(cmd)
}

// onRollout completes a command whose first argument is a rollout's ID.
func onRollout(cmd *cobra.Command, run func(ctx context.Context, r *rollout) error) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = operands, offering(rolloutOperands)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		t, err := dialTemporal(cmd.Context())
		if err != nil {
			return err
		}
		defer t.Close()
		return run(cmd.Context(), &rollout{Queue: t, id: args[0]})
	}
	return cmd
}

func (c *cli) statusCommand() *cobra.Command {
	var watch bool
	cmd := onRollout(&cobra.Command{
		Use:   "status ID",
		Short: "Show a rollout's progress, pauses and remedies",
		Long: `Show a rollout's progress, pauses and remedies. With no live worker, show what Temporal last recorded.
The exit code is 0 if it is running, fenced or completed, 1 if failed, 2 if paused, and 3 if partial or aborted.`,
		Example: `  tidegate status replace-web --watch
  tidegate status replace-web -o json`,
	}, func(ctx context.Context, r *rollout) error {
		if !watch {
			st, err := r.read(ctx)
			if err != nil {
				return err
			}
			c.code = exitCode(st.Phase)
			return c.showStatus(st)
		}
		see := c.progress()
		if c.json {
			see = c.stream()
		}
		st, err := r.follow(ctx, nil, untilTheEnd, see)
		c.code = exitCode(st.Phase)
		return err
	})
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "follow the rollout until it ends")
	return c.withOutput(cmd)
}

// showStatus shows a status in full, however small the screen.
func (c *cli) showStatus(st status.Status) error {
	return c.show(st, render.Screen{}.Status(st, time.Now()))
}

func (c *cli) waitCommand() *cobra.Command {
	var goal status.Phase // Empty means the end.
	var timeout *time.Duration
	cmd := onRollout(&cobra.Command{
		Use:   "wait ID",
		Short: "Wait until a rollout ends, pauses or has fenced its zone",
		Long: `Wait until a rollout ends, pauses or has fenced its zone, and then show its status.

The exit code is 0 if it has completed, or has reached the phase that --for names. Otherwise it is 1 if it failed
or completed before that phase, and 3 if it ended partial or aborted. After --timeout it is 2 if paused, and else 4.`,
		Example: `  tidegate wait replace-web --timeout 2h
  tidegate wait evacuate-us-east-1c --for fenced`,
	}, func(ctx context.Context, r *rollout) error {
		st, err := r.follow(ctx, timeout, untilPhase(goal), unseen)
		if err != nil {
			return err
		}
		if err := c.showStatus(st); err != nil {
			return err
		}
		var complaint string
		c.code, complaint = verdict(st.Phase, goal)
		if complaint != "" {
			c.warn("%s %s", r.id, complaint)
		}
		return nil
	})
	choice(cmd, cmd.Flags(), "for", "", "the `GOAL`: done (the default), paused or fenced", []string{"done", "paused", "fenced"}, func(word string) {
		goal = map[string]status.Phase{"paused": status.Paused, "fenced": status.Fenced}[word]
	})
	addTimeoutFlag(cmd.Flags(), &timeout, "give up after this `DURATION`, such as 30m; by default never")
	return c.withOutput(cmd)
}

// verdict judges the phase in which a wait ended.
func verdict(phase, goal status.Phase) (code int, complaint string) {
	switch {
	case phase == goal:
		return exitFine, ""
	case phase == status.Paused:
		return exitPaused, "is still Paused at the timeout"
	case !phase.Final():
		return exitTimedOut, fmt.Sprintf("is still %s at the timeout", phase)
	case goal != "":
		return max(exitCode(phase), exitError), fmt.Sprintf("has ended as %s, so it will never be %s", phase, goal)
	}
	return exitCode(phase), ""
}
