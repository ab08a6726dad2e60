package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

// A plan fits 40 lines of 120 columns, with a question under it.
const planRows, planColumns = 38, 120

// Plan shows a node rollout's plan. Its remedies are for the rollout with this ID.
func Plan(id string, pl *nodes.Plan) Page {
	return Screen{Width: planColumns}.fit(planRows, func(d detail) Page {
		var p Page
		p.add(0, strong, "%s", pl.Spec.Summary())
		p.figures(pl)
		p.order(pl.Nodes, d)
		p.blockers(id, pl.Blockers, d)

		var rest Page
		rest.remarks("Downtime", pl.Downtime, d)
		rest.remarks("Jobs that restart", pl.Restarts, d)
		rest.remarks("Warnings", pl.Warnings, d)
		rest.remarks("Could not be evaluated", pl.Unknown, d)
		rest.staying(pl.Staying, 0, d)
		p.section(rest)
		return p
	})
}

// section adds lines after a gap, if there are any.
func (p *Page) section(lines Page) {
	if len(lines) > 0 {
		p.gap()
		*p = append(*p, lines...)
	}
}

func (p *Page) figures(pl *nodes.Plan) {
	switch {
	case len(pl.Nodes) > 0:
		p.add(2, plain, "%s, at most %d disrupted at once; %d to launch, peak surge %d; %s to move",
			text.Count(len(pl.Nodes), "node"), pl.MaxDisrupted, pl.Launches, pl.PeakSurge, text.Count(pl.PodsMoved, "pod"))
	case pl.Spec.Kind.LeavesZone():
		p.add(2, plain, "No node is drained.")
	case len(pl.Blockers) == 0:
		p.add(2, plain, "No node is selected, so there is nothing to do.")
	}
	zones := make([]string, len(pl.Zones))
	for i, z := range pl.Zones {
		zones[i] = fmt.Sprintf("%s %d -> %d", cmp.Or(z.Name, "(no zone)"), z.Before, z.After)
	}
	if len(zones) > 0 {
		p.add(2, plain, "Nodes in service: %s", text.List(zones, 8))
	}
}

func (p *Page) order(nodes []nodes.Node, d detail) {
	var rows [][]string
	for _, n := range first(nodes, d.nodes) {
		var notes []string
		if n.Canary {
			notes = append(notes, "canary")
		}
		if n.Kept {
			notes = append(notes, "kept as the way back")
		}
		if n.Blocked {
			notes = append(notes, "blocked")
		}
		if slices.ContainsFunc(n.LaunchIn, func(zone string) bool { return zone != n.Zone }) {
			notes = append(notes, "launches in "+text.List(n.LaunchIn, 3))
		}
		if n.Drift != "" {
			notes = append(notes, n.Drift)
		}
		rows = append(rows, []string{n.Name, n.Zone, text.Count(n.Pods, "pod"), strings.Join(notes, "; ")})
	}
	p.titledTable("Order", rows, len(nodes)-len(rows))
}

func (p *Page) blockers(id string, blockers []status.Pause, d detail) {
	p.gap()
	if len(blockers) == 0 {
		p.add(0, good, "No blockers")
		return
	}
	p.add(0, bad, "Blockers (%d): the rollout would pause at these. Commands are for after it has started.", len(blockers))
	p.pauses(id, blockers, d, status.Pause.Subject)
}

func (p *Page) remarks(title string, remarks []nodes.Remark, d detail) {
	var messages []string
	for _, r := range remarks {
		messages = append(messages, r.Object+": "+r.Message)
	}
	p.list(strong, title, messages, 0, d)
}

func (p *Page) staying(pods []status.Staying, unlisted int, d detail) {
	var messages []string
	for _, pod := range pods {
		messages = append(messages, pod.Pod+": "+pod.Reason)
	}
	p.list(strong, "Pods that stay in the zone", messages, unlisted, d)
}
