package statefulsets

import (
	"fmt"
	"slices"
	"time"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/decide/layout"
	"github.com/tidegate/tidegate/internal/decide/nodes"
	"github.com/tidegate/tidegate/internal/decide/placement"
)

// Plan is what a ScaleStatefulSets rollout would do if it started now. Its JSON is a public contract.
type Plan struct {
	Spec spec.Spec `json:"spec"`
	// AttachesTo is the ID of the open rollout that has this spec.
	AttachesTo string `json:"attachesTo,omitempty"`
	Sets       []Set  `json:"sets"`
	// Steps are in order, for pods that get ready at once and with every blocker cleared.
	Steps []Step `json:"steps"`
	// PeakPods is the most pods that exist at once, and FewestPods the fewest in service.
	PeakPods   int `json:"peakPods"`
	FewestPods int `json:"fewestPods"`
	// Blockers are the pauses that the rollout would meet. They have no ID until it does.
	Blockers []status.Pause `json:"blockers"`
	Warnings []nodes.Remark `json:"warnings"`
	Unknown  []nodes.Remark `json:"unknown"`
}

// Set is one StatefulSet in a Plan.
type Set struct {
	Name string `json:"name"`
	// Through is the owner that is resized in its place, as KIND/NAME.
	Through string `json:"through,omitempty"`
	From    int    `json:"from"`
	To      int    `json:"to"`
	Quorum  bool   `json:"quorum,omitempty"`
	// Zones leaves out the members that have neither pod nor volume yet.
	Zones []nodes.Zone `json:"zones"`
}

// Step is one member that comes, goes or moves.
type Step struct {
	// Action is Add, Remove or Move.
	Action string `json:"action"`
	Pod    string `json:"pod"`
	// Zone is where a Move goes.
	Zone string `json:"zone,omitempty"`
}

// NewPlan returns a plan with nothing in it.
func NewPlan(s spec.Spec) *Plan {
	return &Plan{Spec: s, Sets: []Set{}, Steps: []Step{}, Blockers: []status.Pause{}, Warnings: []nodes.Remark{}, Unknown: []nodes.Remark{}}
}

type builder struct {
	*survey
	*Plan
	// moves are those of each set that have not been played yet.
	moves [][]ledger.Move
	seen  map[string]bool
	// sim has the members that have moved so far in their new zones.
	sim *placement.Sim
}

// Build plays a rollout that is not in the ledger to its end, and changes nothing.
func (f *Facts) Build(r *ledger.Rollout) *Plan {
	b := &builder{survey: f.survey(r), Plan: NewPlan(r.Spec), seen: map[string]bool{}, sim: placement.New(f.Cluster)}
	b.block(Taken(f.Ledger, r.Spec, r.Resize.Sets)...)
	b.block(b.decide().Blockers...)
	b.block(b.gates()...)
	if !slices.ContainsFunc(b.views, func(v view) bool { return v.object == nil }) {
		for _, v := range b.views {
			b.describe(v)
		}
		b.play()
	}
	if name := r.Spec.DataService; name != "" && slices.ContainsFunc(b.Steps, func(s Step) bool { return s.Action != "Add" }) {
		b.Unknown = append(b.Unknown, nodes.Remark{Object: "dataservice/" + name, Message: "whether the members that stay can take the data; only a worker calls the service"})
	}
	return b.Plan
}

func (b *builder) block(blockers ...status.Blocker) {
	for _, blocker := range blockers {
		if !b.seen[blocker.Key()] {
			b.seen[blocker.Key()] = true
			b.Blockers = append(b.Blockers, blocker.Pause("", time.Time{}))
		}
	}
}

func (b *builder) describe(v view) {
	skew, moves := b.skew(v)
	b.moves = append(b.moves, moves)
	set := Set{Name: v.StatefulSet, From: v.From, To: v.Replicas, Quorum: v.Quorum, Zones: []nodes.Zone{}}
	if v.Owner.Name != "" {
		set.Through = v.Owner.Kind + "/" + v.Owner.Name
	}
	before, after := layout.Of(b.Cluster, v.object), layout.Of(b.Cluster, v.object)
	for _, m := range moves {
		after.Members[m.Ordinal-v.first].Zone = m.Zone
	}
	zone := func(name string) *nodes.Zone {
		i := slices.IndexFunc(set.Zones, func(z nodes.Zone) bool { return z.Name == name })
		if i < 0 {
			i = len(set.Zones)
			set.Zones = append(set.Zones, nodes.Zone{Name: name})
		}
		return &set.Zones[i]
	}
	for _, c := range before.Check(v.From).Counts {
		zone(c.Zone).Before = c.Members
	}
	for _, c := range after.Check(v.Replicas).Counts {
		zone(c.Zone).After = c.Members
	}
	b.Sets = append(b.Sets, set)

	if v.From != v.Replicas || len(moves) > 0 {
		b.block(b.Checks(b.r.Spec, v.object.Spec.Template.Labels)...)
	}
	for _, m := range moves {
		b.block(b.protection(v.member(m.Ordinal).pod)...)
		verdict := b.sim.Place(v.successor(m), placement.Preference{})
		b.block(b.unplaceable(v, m, verdict)...)
		if verdict.Outcome == placement.Unknown {
			b.Unknown = append(b.Unknown, nodes.Remark{
				Object: "pod/" + v.namespace + "/" + v.Pod(m.Ordinal), Message: "whether it fits in " + m.Zone + ": " + verdict.Message,
			})
		}
	}
	if skew.Pending > 0 && v.Size <= v.Replicas && !b.r.Spec.Rebalance {
		b.warn(v.objects()[0], describeSkew(v, skew))
	}
	if doomed := b.doomed(v); len(doomed) > 0 && (v.Owner.Empties || b.served(v)) {
		b.warn(v.objects()[0], "once their members are empty, these claims are deleted with their volumes: "+text.List(doomed, maxNamed))
	}
}

func (b *builder) warn(object, message string) {
	b.Warnings = append(b.Warnings, nodes.Remark{Object: object, Message: message})
}

func (b *builder) play() {
	start := b.census.healthy()
	start.surge = start.leastSurge()
	if start.surge != b.r.Spec.Budget.MaxSurge.Of(0) && b.r.Spec.Budget.RaiseSurge {
		b.warn("budget", fmt.Sprintf("raiseSurge raises maxSurge to %d, the smallest that finishes", start.surge))
	}
	all, _ := start.totals()
	b.PeakPods, b.FewestPods = all.size, all.size
	b.move(start)
	start.play(func(after census, set, by int) {
		v, size := b.views[set], after.sets[set].size
		if by < 0 {
			b.Steps = append(b.Steps, Step{Action: "Remove", Pod: v.Pod(v.first + size)})
		}
		for i := size - by; i < size; i++ {
			b.Steps = append(b.Steps, Step{Action: "Add", Pod: v.Pod(v.first + i)})
		}
		all, _ := after.totals()
		b.PeakPods, b.FewestPods = max(b.PeakPods, all.size), min(b.FewestPods, all.size)
		b.move(after)
	})
}

// move plays the moves that are due when the sets are as c has them.
func (b *builder) move(c census) {
	if _, by := c.grow(); by > 0 {
		return
	}
	all, _ := c.totals()
	for i, v := range b.views {
		if c.sets[i].size < v.Replicas {
			continue
		}
		for _, m := range b.moves[i] {
			b.Steps = append(b.Steps, Step{Action: "Move", Pod: v.Pod(m.Ordinal), Zone: m.Zone})
			b.FewestPods = min(b.FewestPods, all.size-1)
			if why := c.refuseMove(i, !stranded(v.member(m.Ordinal))); why != allowed {
				then := *b.survey
				then.census = c
				b.block(then.refused(v, member{name: v.Pod(m.Ordinal), ready: true}, why))
			}
		}
		b.moves[i] = nil
	}
}
