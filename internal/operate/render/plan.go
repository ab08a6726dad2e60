package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

// A plan fits 40 lines of 120 columns, with a question under it.
const planRows, planColumns = 38, 120

const restOfPlan = "add -o json to tidegate plan"

// Plan shows a node rollout's plan. Its remedies are for the rollout with this ID.
func Plan(id string, pl *nodes.Plan) Page {
	return Screen{Width: planColumns}.fit(planRows, func(d detail) Page {
		var p Page
		p.add(0, strong, "%s", pl.Spec.Summary())
		p.attachment(pl.AttachesTo)
		p.figures(pl)
		p.order(pl.Nodes, d)
		p.hooks(pl.Hooks, d)
		p.blockers(id, pl.Blockers, d)

		var rest Page
		rest.remarks("Downtime", pl.Downtime, d.causes, d)
		rest.remarks("Jobs that restart", pl.Restarts, d.remarks, d)
		rest.remarks("Warnings", pl.Warnings, d.remarks, d)
		rest.remarks("Could not be evaluated", pl.Unknown, d.remarks, d)
		rest.staying(pl.Staying, 0, d)
		p.section(rest)
		return p
	}, restOfPlan)
}

// attachment names the open rollout that a plan is of, if there is one.
func (p *Page) attachment(id string) {
	if id != "" {
		p.add(2, notice, "%s is already running, and start would attach to it. This is what it has left to do. For its pauses:", id)
		p.command(4, Command("status", []string{id}))
	}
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
	case len(pl.Nodes) > 0 && pl.Spec.Kind.InPlace():
		p.add(2, plain, "%s, at most %d disrupted at once; %s to move", text.Count(len(pl.Nodes), "node"), pl.MaxDisrupted, text.Count(pl.PodsMoved, "pod"))
	case len(pl.Nodes) > 0:
		caveat := ""
		if slices.ContainsFunc(pl.Nodes, func(n nodes.Node) bool { return n.Blocked }) {
			caveat = ", not counting blocked nodes"
		}
		p.add(2, plain, "%s, at most %d disrupted at once; %d to launch, peak surge %d; %s to move%s",
			text.Count(len(pl.Nodes), "node"), pl.MaxDisrupted, pl.Launches, pl.PeakSurge, text.Count(pl.PodsMoved, "pod"), caveat)
	case pl.Spec.Kind.LeavesZone():
		p.add(2, plain, "No node is drained.")
	case len(pl.Blockers) == 0:
		p.add(2, plain, "No node is selected, so there is nothing to do.")
		if pl.Spec.To != nil {
			p.add(2, plain, "A scale-down only removes nodes. It adds none if the pools have fewer than %d in total.", *pl.Spec.To)
		}
	}
	zones := make([]string, len(pl.Zones))
	for i, z := range pl.Zones {
		zones[i] = fmt.Sprintf("%s %d -> %d", cmp.Or(z.Name, "(no zone)"), z.Before, z.After)
	}
	if len(zones) > 0 {
		p.add(2, plain, "Nodes in service: %s", text.List(zones, 8))
	}
	p.estimate(pl.Estimate)
}

// order lists the first nodes. A drift reason is given once, at the first node that has it.
func (p *Page) order(nodes []nodes.Node, d detail) {
	drifted := map[string]int{}
	for _, n := range nodes {
		drifted[n.Drift]++
	}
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
		switch count := drifted[n.Drift]; {
		case n.Drift == "":
		case count == 1:
			notes = append(notes, n.Drift)
		case count > 1:
			notes = append(notes, fmt.Sprintf("this and %d more: %s", count-1, n.Drift))
		}
		delete(drifted, n.Drift)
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
	p.pauses(id, blockers, d, time.Time{})
}

func (p *Page) remarks(title string, remarks []nodes.Remark, limit int, d detail) {
	p.groupedRemarks(title, remarks, 0, limit, d)
}

func (p *Page) staying(pods []status.Staying, unlisted int, d detail) {
	var remarks []nodes.Remark
	for _, pod := range pods {
		remarks = append(remarks, nodes.Remark{Object: pod.Pod, Message: pod.Reason})
	}
	p.groupedRemarks("Pods that stay in the zone", remarks, unlisted, d.remarks, d)
}

// groupedRemarks adds a counted title and a line for each message, with its objects. The limit is on the lines,
// and on the objects of each. The count includes unlisted more.
func (p *Page) groupedRemarks(title string, remarks []nodes.Remark, unlisted, limit int, d detail) {
	if len(remarks) == 0 {
		return
	}
	left := len(remarks) + unlisted
	p.add(0, strong, "%s (%d)", title, left)
	for _, alike := range first(groupBy(remarks, func(r nodes.Remark) string { return r.Message }), limit) {
		var objects []string
		for _, r := range alike {
			objects = append(objects, r.Object)
		}
		p.add(2, plain, "%s: %s", text.List(objects, limit), text.Clip(alike[0].Message, d.message))
		left -= len(alike)
	}
	p.more(2, left)
}
