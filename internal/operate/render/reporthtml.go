package render

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
)

//go:embed report.html
var reportPage string

// maxLabelled is the most rows that a timeline gives room for their names.
const maxLabelled = 60

// timelineRow is a node or a pause.
type timelineRow struct {
	Label string
	Spans []span
}

// span is a bar whose position and width are percentages of the rollout's time.
type span struct {
	Class, Title string
	Left, Width  float64
}

type timeline struct {
	Rows []timelineRow
	// RowHeight is in pixels.
	RowHeight int
	Labelled  bool
}

func newTimeline(rows []timelineRow) timeline {
	if len(rows) <= maxLabelled {
		return timeline{Rows: rows, RowHeight: 18, Labelled: true}
	}
	return timeline{Rows: rows, RowHeight: min(6, max(1, 600/len(rows)))}
}

// ReportHTML writes a report as one page that needs no other file and runs no script.
func ReportHTML(w io.Writer, r status.Report, now time.Time) error {
	began, total := r.Status.Started, max(time.Second, cmp.Or(r.Status.Ended, now).Sub(r.Status.Started))
	bar := func(class, title string, from, to time.Time) span {
		percent := func(t time.Time) float64 { return min(100, max(0, 100*float64(t.Sub(began))/float64(total))) }
		return span{class, title + ", " + lasted(from, to, now), percent(from), max(0, percent(cmp.Or(to, now))-percent(from))}
	}
	var nodes, pauses []timelineRow
	var steps []status.Step
	var table [][]string
	for _, n := range r.Nodes {
		row := timelineRow{Label: n.Name}
		for i, s := range n.Steps {
			row.Spans = append(row.Spans, bar(string(s.Step), n.Name+": "+string(s.Step), s.Began, n.StepEnd(i)))
			if !slices.Contains(steps, s.Step) {
				steps = append(steps, s.Step)
			}
		}
		nodes = append(nodes, row)
		table = append(table, []string{n.Name, n.Zone, n.Replacement, fmt.Sprint(n.Evicted), nodeOutcome(n, r.Status), stepTimes(n, now)})
	}
	for _, p := range r.Pauses {
		pauses = append(pauses, timelineRow{p.ID + " " + string(p.Reason), []span{bar("Pause", p.Subject()+": "+p.Message, p.Since, p.Ended)}})
	}
	var ticks []string
	for i := range 5 {
		ticks = append(ticks, (total * time.Duration(i) / 4).Round(time.Second).String())
	}
	var out strings.Builder
	page, err := template.New("report").Parse(reportPage)
	if err == nil {
		err = page.Execute(&out, struct {
			Status    status.Status
			Summary   []string
			Steps     []status.Step
			Timelines []timeline
			Ticks     []string
			Sections  []reportSection
			Table     [][]string
		}{r.Status, summary(r, now), steps, []timeline{newTimeline(pauses), newTimeline(nodes)}, ticks, sections(r, now), table})
	}
	// The page may be written to a terminal, which would obey the controls that HTML lets through.
	for line := range strings.Lines(out.String()) {
		if err == nil {
			_, err = fmt.Fprintln(w, text.Terminal(strings.TrimSuffix(line, "\n")))
		}
	}
	if err != nil {
		return fmt.Errorf("write the report: %w", err)
	}
	return nil
}
