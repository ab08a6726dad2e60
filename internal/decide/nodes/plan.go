package nodes

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/budget"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// Plan is what a node rollout would do if it started now. Its JSON is a public contract.
type Plan struct {
	Spec spec.Spec `json:"spec"`
	// Nodes are in the order in which they would start. Those that cannot move come last.
	Nodes []Node `json:"nodes"`
	// MaxDisrupted is the tightest limit that applies now, in nodes.
	MaxDisrupted int `json:"maxDisrupted"`
	PeakSurge    int `json:"peakSurge"`
	Launches     int `json:"launches"`
	// PodsMoved counts evictions, so a pod that has to move twice counts twice.
	PodsMoved int    `json:"podsMoved"`
	Zones     []Zone `json:"zones"`
	// Downtime names the workloads that will have no ready pod for a while.
	Downtime []Remark `json:"downtime"`
	// Restarts names the Jobs whose pods are evicted, and start their work again.
	Restarts []Remark `json:"restarts"`
	// Blockers are the pauses that the rollout would meet. They have no ID until it does.
	Blockers []status.Pause   `json:"blockers"`
	Warnings []Remark         `json:"warnings"`
	Unknown  []Remark         `json:"unknown"`
	Staying  []status.Staying `json:"staying,omitempty"`
}

// Node is one target.
type Node struct {
	Name  string   `json:"name"`
	Zone  string   `json:"zone"`
	Pool  pool.Ref `json:"pool,omitempty"`
	Drift string   `json:"drift,omitempty"`
	Pods  int      `json:"pods"`
	// LaunchIn are the zones of the nodes that come for it.
	LaunchIn []string `json:"launchIn,omitempty"`
	Blocked  bool     `json:"blocked,omitempty"`
}

// Zone is the number of the pools' nodes in service in one zone.
type Zone struct {
	Name   string `json:"name"`
	Before int    `json:"before"`
	After  int    `json:"after"`
}

// Remark is something to know about one object.
type Remark struct {
	Object  string `json:"object"`
	Message string `json:"message"`
}

// builder works out one Plan.
type builder struct {
	*trial
	Plan
	zoneCounts map[string]*Zone
	seen       map[string]bool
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
	r.Stage = ledger.Active
	preview.Ledger.Rollouts = append(preview.Ledger.Rollouts, r)

	b := &builder{trial: preview.newTrial(r), zoneCounts: map[string]*Zone{}, seen: map[string]bool{}}
	// In JSON an empty list is [], never null.
	b.Plan = Plan{
		Spec: job.Spec, Nodes: []Node{}, Zones: []Zone{}, Blockers: []status.Pause{},
		Downtime: []Remark{}, Restarts: []Remark{}, Warnings: []Remark{}, Unknown: []Remark{},
	}
	b.start(targets)
	targets = b.order(r, targets)
	kindOf(r).preview(b, targets)

	var stuck []*corev1.Node
	for _, node := range targets {
		a := b.play(node)
		if len(a.blockers) > 0 {
			stuck = append(stuck, node)
		} else {
			b.record(a)
		}
		b.sim.Keep()
	}
	for _, node := range stuck {
		b.record(b.play(node)) // The others' going may have made room.
	}
	b.applyBudget()
	for _, name := range slices.Sorted(maps.Keys(b.zoneCounts)) {
		b.Zones = append(b.Zones, *b.zoneCounts[name])
	}
	return &b.Plan, nil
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
	for _, ref := range r.Pools {
		state := b.Pools[ref]
		for _, warning := range state.Warnings {
			b.remark(&b.Warnings, string(ref), warning)
		}
		rebalances := slices.Contains(slices.Concat(state.Hazards, state.Guards), pool.Rebalance)
		if rebalances && state.Blind && len(state.Zones) > 1 {
			b.remark(&b.Warnings, string(ref), "it chooses the zones of new nodes; one that lands in a full zone is replaced once more, and if the zones still end uneven, "+
				pool.Rebalance+" stays suspended")
		}
	}
	for _, node := range targets {
		b.sim.Taint(node.Name, corev1.Taint{Key: mark.TargetKey(r.ID), Effect: corev1.TaintEffectPreferNoSchedule})
	}
}

// play assesses a node and, unless it is blocked, leaves it done in the trial.
func (t *trial) play(node *corev1.Node) *assessment {
	before, added := t.sim.Checkpoint(), maps.Clone(t.added)
	a := t.assess(node, nil)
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
	for i := range a.blockers {
		b.block(&a.blockers[i])
	}
	// A blocked node's Jobs are named too, since they restart once it is unblocked.
	for _, pod := range a.pods {
		if job := b.Cluster.JobOf(pod); job != nil && !b.rules.Unrepeatable(pod) {
			b.remark(&b.Restarts, eviction.JobObject(job), "the work of each pod that is evicted starts again")
		}
	}
	if !n.Blocked {
		for _, s := range a.sites {
			n.LaunchIn = append(n.LaunchIn, s.zone)
			b.zone(s.zone).After++
		}
		if a.surges() {
			b.Launches += len(a.sites)
		}
		if a.route.Terminates() {
			b.zone(n.Zone).After--
		}
		b.PodsMoved += len(a.pods)
		b.remarks(a)
	}
	b.Nodes = append(b.Nodes, n)
}

func (b *builder) remarks(a *assessment) {
	for _, s := range a.unknown {
		b.remark(&b.Unknown, eviction.PodObject(s.pod), s.verdict.Message)
	}
	for _, pod := range a.pods {
		b.remarkOnService(a.node.Name, pod)
		if pdb := b.rules.PDB(pod); pdb != nil && eviction.Room(pdb) == 0 && !b.rules.Handover(pod) && !b.seen[eviction.PDBObject(pdb)] {
			b.seen[eviction.PDBObject(pdb)] = true
			wait := b.rules.NoRoom(a.node.Name, pod, pdb)
			b.block(&wait)
		}
	}
	if a.route.AwaitsRefill() {
		waiting := map[types.UID]int{}
		for _, pod := range filter(a.needRoom, eviction.Serves) {
			w, ok := eviction.WorkloadOf(b.Cluster, pod)
			waiting[w.UID]++
			if ok && waiting[w.UID] == b.rules.Expected(w) {
				b.remark(&b.Downtime, w.Object(), "all of its pods wait for the refill of "+a.node.Name)
			}
		}
	}
	// The assessment took the zone to be the node's own, which such a pool does not promise.
	if a.mayLandElsewhere() {
		if i := slices.IndexFunc(a.pods, b.bound); i >= 0 {
			b.remark(&b.Warnings, "node/"+a.node.Name, fmt.Sprintf("%s chooses the zone of each launch itself; if %s then has no room in %s, the node pauses undrained",
				a.sites[0].pool.Ref, eviction.Name(a.pods[i]), snapshot.Zone(a.node)))
		}
	}
}

// mayLandElsewhere reports whether the pool chooses the replacement's zone, and has more than one to choose from.
func (a *assessment) mayLandElsewhere() bool {
	if !a.route.ReplacesFirst() || len(a.sites) == 0 {
		return false
	}
	state := a.sites[0].pool
	return state.Blind && len(state.EmptiestZones()) > 1
}

// remarkOnService says what moving a pod costs its workload.
func (b *builder) remarkOnService(node string, pod *corev1.Pod) {
	w, ok := eviction.WorkloadOf(b.Cluster, pod)
	if !ok || !b.rules.LastAvailable(w, pod) {
		return
	}
	if b.rules.Lone(w) {
		b.remark(&b.Downtime, w.Object(), "its only ready pod, "+pod.Name+", has to restart")
	} else if pdb := b.rules.PDB(pod); pdb == nil || eviction.Room(pdb) > 0 {
		b.block(new(b.rules.Unhealthy(node, w, "its last ready pod, "+pod.Name+", stays until another is")))
	}
}

// applyBudget works out the limits, and whether the first node could start.
func (b *builder) applyBudget() {
	board := budget.NewBoard(b.Facts.Facts)
	var free []string
	for _, n := range b.Nodes {
		if board.Taken(n.Name) {
			b.remark(&b.Warnings, "node/"+n.Name, "another rollout holds it")
			continue
		}
		free = append(free, n.Name)
		d := board.Reserve(b.rollout, budget.Request{Node: n.Name, Surge: len(n.LaunchIn) > 0 && !routeOf(b.rollout).AwaitsRefill()})
		// Disrupted targets go first, and give back the slots that they use.
		if d != nil && !n.Blocked && (d.Lack == budget.Surge || !b.freedByTargets(board)) {
			blocker := d.Blocker()
			b.block(&blocker)
		}
	}
	room := 0
	for _, ref := range b.rollout.Pools {
		room += min(b.Pools[ref].Ceiling.Room, b.Launches)
	}
	disrupted, surge := board.Peaks(b.rollout, free)
	b.MaxDisrupted = disrupted
	b.PeakSurge = max(0, min(surge, room, b.Launches))
}

// freedByTargets reports whether the budgets would have a slot once the disrupted targets are done.
func (b *builder) freedByTargets(board *budget.Board) bool {
	if verdict, known := b.seen["freed by targets"]; known {
		return verdict
	}
	mended := map[string]bool{}
	for _, n := range b.Nodes {
		mended[n.Name] = !n.Blocked
	}
	verdict := !slices.ContainsFunc(board.Accounts(b.rollout), func(a *budget.Account) bool {
		return len(filter(a.Holders, func(h budget.Holder) bool { return !mended[h.Node] })) >= a.Limit
	})
	b.seen["freed by targets"] = verdict
	return verdict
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
