package starter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	enumspb "go.temporal.io/api/enums/v1"

	"github.com/tidegate/tidegate/internal/api/input"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/operate/render"
	"github.com/tidegate/tidegate/internal/operate/roster"
)

func (c *cli) reportCommand() *cobra.Command {
	var run string
	var html bool
	cmd := onRollout(&cobra.Command{
		Use:   "report ID",
		Short: "Report what a running or finished rollout has done",
		Long: `Report each node with its replacement and the time of each step, every pause and how it ended, who approved what,
and any downtime. This needs a live worker, and works for as long as Temporal keeps the rollout.`,
		Example: `  tidegate report replace-web
  tidegate report replace-web -o html > replace-web.html`,
	}, func(ctx context.Context, r *rollout) error {
		report, err := r.report(ctx, run)
		if err != nil {
			return err
		}
		if html {
			return render.ReportHTML(c.stdout, report, time.Now())
		}
		return c.show(report, render.Report(report, time.Now()))
	})
	cmd.Flags().StringVar(&run, "run", "", "the `RUN` of an earlier rollout with this ID, as list --all shows it")
	choice(cmd, cmd.Flags(), "output", "o", "the `FORMAT`: text (the default), json or html", []string{"text", "json", "html"}, func(format string) {
		c.json, html = format == "json", format == "html"
	})
	return cmd
}

// report covers the rollout whose last run is the one given, or by default the newest rollout.
func (r *rollout) report(ctx context.Context, run string) (status.Report, error) {
	info, err := r.describe(ctx, run)
	if errors.Is(err, errNoRollout) && run != "" {
		return status.Report{}, fmt.Errorf("%s has no run %s; tidegate list --all shows the runs", r.id, input.Quote(run))
	}
	if err != nil && run != "" {
		return status.Report{}, fmt.Errorf("the run %s: %w", input.Quote(run), err)
	}
	if err != nil {
		return status.Report{}, err
	}
	if run != "" && info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW {
		return status.Report{}, fmt.Errorf("the run %s is not the last of its rollout; tidegate list --all shows that", input.Quote(run))
	}
	if own := (roster.Queue{Temporal: r.Temporal, Name: info.GetTaskQueue()}); !own.Polled(ctx) {
		return status.Report{}, fmt.Errorf("%s, and a report needs one; run tidegate worker", noWorker(own))
	}
	r.info = info
	st, err := r.read(ctx)
	if err != nil {
		return status.Report{}, err
	}
	journal, whole, err := r.Journal(ctx, r.id, r.info.GetExecution().GetRunId())
	if !whole {
		st.Warnings = append(st.Warnings, "Temporal no longer has the beginning of this rollout, so the report lacks it")
	}
	return status.NewReport(st, journal), err
}
