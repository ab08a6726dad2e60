package nodes

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// builder works out one Plan.
type builder struct {
	*trial
	Plan
	zoneCounts map[string]*Zone
	seen       map[string]bool
	// readyOnceMoved are the pods of dead nodes that have been played. They are not ready now, but their successors will be.
	readyOnceMoved map[types.UID]bool
	// mustGo are the nodes whose last pods fit only once the node has gone, so that a canary cannot keep it.
	mustGo []string
	// overlaps is set if the budget lets several nodes be in flight.
	overlaps bool
	// stagedDaemonSets are those whose pods on new nodes would be of a newer version.
	stagedDaemonSets []*appsv1.DaemonSet
}

// Build plays a job to its end and changes nothing. An error is a fault in its spec.
func (f *Facts) Build(job Job) (*Plan, error) {
	preview := *f
	preview.Ledger = f.Ledger.Clone()
	r := preview.NewRollout(ledger.Key{}, job)
	targets, err := preview.Targets(r, job)
	if err != nil {
		return nil, err
	}
	r.Stage, r.Tally.Total = ledger.Active, len(targets)
	preview.Ledger.Rollouts = append(preview.Ledger.Rollouts, r)
	return preview.playToEnd(r, job, targets), nil
}

// playToEnd plans a rollout's work on these targets. It changes the rollout, so the facts must have a copy of the ledger.
func (f *Facts) playToEnd(r *ledger.Rollout, job Job, targets []*corev1.Node) *Plan {
	targets = f.countedOnce(r, targets)
	b := &builder{trial: f.newTrial(r), zoneCounts: map[string]*Zone{}, seen: map[string]bool{}, readyOnceMoved: map[types.UID]bool{}}
	b.Plan = *NewPlan(job.Spec)
	b.start(targets)
	kindOf(r).preview(b, b.order(r, targets))

	var withJobs, stuck []*corev1.Node
	queue := b.newStartQueue(targets)
	b.overlaps = queue.window > 1
	for node := queue.next(); node != nil; node = queue.next() {
		if b.hasJobs(node) {
			withJobs = append(withJobs, node)
			continue
		}
		a := b.play(node)
		if len(a.blockers) > 0 {
			stuck = append(stuck, node)
		} else {
			queue.started(node)
			b.record(a)
		}
		b.sim.Keep()
	}
	for _, node := range slices.Concat(withJobs, stuck) {
		b.record(b.play(node)) // The others' going may have made room.
	}
	b.applyBudget()
	b.applyCanary()
	b.estimateTime(len(withJobs) > 0)
	for _, name := range slices.Sorted(maps.Keys(b.zoneCounts)) {
		b.Zones = append(b.Zones, *b.zoneCounts[name])
	}
	return &b.Plan
}

// start does in the trial what a rollout does before its first node.
func (b *builder) start(targets []*corev1.Node) {
	r := b.rollout
	b.block(b.Halt(r))
	for _, node := range b.poolNodes(r.Pools) {
		z := b.zone(snapshot.Zone(node))
		z.Before++
		z.After++
	}
	b.warnOfPools()
	b.stagedDaemonSets = filter(b.Cluster.DaemonSets(), hasStagedVersion)
	for _, node := range targets {
		b.sim.Taint(node.Name, corev1.Taint{Key: mark.TargetKey(r.ID), Effect: corev1.TaintEffectPreferNoSchedule})
	}
}

// play assesses a node and, unless it is blocked, leaves it done in the trial.
func (t *trial) play(node *corev1.Node) *assessment {
	before, added := t.sim.Checkpoint(), maps.Clone(t.added)
	a := t.assess(node, t.rollout.HoldOn(node.Name))
	if len(a.blockers) > 0 {
		t.sim.Rollback(before)
		t.added = added
		return a
	}
	for _, pod := range a.pods {
		t.retries.Spend(t.Cluster, pod)
	}
	switch {
	case a.route.AwaitsRefill(): // The assessment has swapped the node for its refill.
	case a.route.ReturnsNode():
		if !mark.CordonedByOthers(node) {
			t.sim.Reopen(node.Name)
		}
	case a.route.KeepsNode():
		for _, s := range a.sites {
			t.resized[s.pool.Ref]++
		}
	case a.route.ShrinksPool():
		t.resized[a.machine.state.Ref]--
		t.sim.RemoveNode(node.Name)
	case a.route.Terminates():
		t.sim.RemoveNode(node.Name)
	}
	return a
}

func (b *builder) record(a *assessment) {
	n := Node{Name: a.node.Name, Zone: snapshot.Zone(a.node), Drift: a.machine.Drift, Pods: len(a.pods), Blocked: len(a.blockers) > 0}
	if a.machine.state != nil {
		n.Pool = a.machine.state.Ref
	}
	for _, blocker := range slices.Concat(a.blockers, a.jobs) {
		b.block(&blocker)
	}
	// These are said of a blocked node too, since they happen once it is unblocked.
	b.noteRestarts(a)
	b.noteHooks(a.node)
	b.warnOfStagedVersions(a)
	if n.Blocked {
		b.lookPastBlockers(a)
	} else {
		for _, s := range a.sites {
			n.LaunchIn = append(n.LaunchIn, s.zone)
			b.zone(s.zone).After++
		}
		if h := b.rollout.HoldOn(n.Name); replacementSettled(h) && h.Surges() {
			b.zone(h.ReplacementZone).After++
		}
		if a.surges() {
			b.Launches += len(a.sites)
		}
		if a.route.Terminates() {
			b.zone(n.Zone).After--
		}
		if len(a.lastOut) > 0 {
			b.mustGo = append(b.mustGo, n.Name)
		}
		b.PodsMoved += len(a.pods)
		b.noteDrain(a)
	}
	b.Nodes = append(b.Nodes, n)
}

// noteDrain lists what happens while a node is drained.
func (b *builder) noteDrain(a *assessment) {
	b.noteDowntime(a)
	b.notePlaceholders(a)
	b.noteCompanions(a)
	if a.route.ReturnsNode() {
		b.noteWaitForReturn(a)
	}
	b.noteWaits(a)
	b.warnOfPlacement(a)
}

func (b *builder) block(blocker *status.Blocker) {
	if blocker != nil && !b.seen[blocker.Key()] {
		b.seen[blocker.Key()] = true
		b.Blockers = append(b.Blockers, blocker.Pause("", b.Now))
	}
}

func (b *builder) remark(list *[]Remark, object, message string) {
	if key := object + "|" + message; !b.seen[key] {
		b.seen[key] = true
		*list = append(*list, Remark{object, message})
	}
}

func (b *builder) zone(name string) *Zone {
	if b.zoneCounts[name] == nil {
		b.zoneCounts[name] = &Zone{Name: name}
	}
	return b.zoneCounts[name]
}
