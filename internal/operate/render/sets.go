package render

import (
	"fmt"
	"strings"

	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/decide/statefulsets"
)

// SetPlan shows the plan of a rollout of StatefulSets. Its remedies are for the rollout with this ID.
func SetPlan(id string, pl *statefulsets.Plan) Page {
	return Screen{Width: planColumns}.fit(planRows, func(d detail) Page {
		var p Page
		p.add(0, strong, "%s", pl.Spec.Summary())
		p.attachment(pl.AttachesTo)
		if len(pl.Steps) > 0 {
			p.add(2, plain, "%s; at most %s, and at least %d in service", text.Count(len(pl.Steps), "step"), text.Count(pl.PeakPods, "pod"), pl.FewestPods)
		} else if len(pl.Blockers) == 0 {
			p.add(2, plain, "Every set has its size, so there is nothing to do.")
		}
		p.sets(pl.Sets, d)
		p.steps(pl.Steps, d)
		p.blockers(id, pl.Blockers, d)

		var rest Page
		rest.remarks("Warnings", pl.Warnings, d.remarks, d)
		rest.remarks("Could not be evaluated", pl.Unknown, d.remarks, d)
		p.section(rest)
		return p
	}, restOfPlan)
}

func (p *Page) sets(sets []statefulsets.Set, d detail) {
	var rows [][]string
	for _, set := range first(sets, d.nodes) {
		var notes, zones []string
		if set.Quorum {
			notes = append(notes, "quorum")
		}
		if set.Through != "" {
			notes = append(notes, "through "+set.Through)
		}
		for _, z := range set.Zones {
			zones = append(zones, fmt.Sprintf("%s %d -> %d", z.Name, z.Before, z.After))
		}
		if len(zones) > 0 {
			notes = append(notes, strings.Join(zones, ", "))
		}
		rows = append(rows, []string{set.Name, fmt.Sprintf("%d -> %d", set.From, set.To), strings.Join(notes, "; ")})
	}
	p.table(2, rows)
	p.more(2, len(sets)-len(rows))
}

// steps gives a line to each run of steps of one kind.
func (p *Page) steps(steps []statefulsets.Step, d detail) {
	var rows [][]string
	for len(steps) > 0 && len(rows) < d.nodes {
		var pods []string
		action := steps[0].Action
		for ; len(steps) > 0 && steps[0].Action == action; steps = steps[1:] {
			pod := steps[0].Pod
			if steps[0].Zone != "" {
				pod += " to " + steps[0].Zone
			}
			pods = append(pods, pod)
		}
		rows = append(rows, []string{strings.ToLower(action), text.List(pods, 5)})
	}
	p.titledTable("Order", rows, len(steps))
}
