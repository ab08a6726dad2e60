package nodes

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/decide/budget"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// fill admits targets in order until the budget or the room runs out.
func (ad *admitter) fill(targets []*corev1.Node, room int) {
	r := ad.rollout
	ad.board = budget.NewBoard(ad.Facts.Facts)
	before := len(r.Holds)
	var slow, withJobs []*assessment
	shutOut := false
	for _, node := range ad.order(r, targets) {
		if len(r.Holds)-before >= room {
			ad.waiting = true
			break
		}
		// A node that only waits for its zone's turn says nothing about the budget of those behind it.
		if ad.board.ShutOut(r, node.Name) && !ad.board.Disrupted(node.Name) {
			shutOut = true
			continue
		}
		a := ad.judge(node)
		if a == nil {
			continue
		}
		switch {
		case len(a.jobs) > 0:
			withJobs = append(withJobs, a)
		case ad.newTrial(r).slow(a) && !ad.hasFailingPods(r, node):
			slow = append(slow, a)
		default:
			ad.try(a)
		}
	}
	ad.waiting = ad.waiting || shutOut
	// These may keep a slot for long, so they get only those that no other node wants.
	for _, a := range slices.Concat(slow, withJobs) {
		if !ad.waiting && len(r.Holds)-before < room {
			ad.try(a)
		}
	}

	switch d := ad.denial; {
	case d == nil || d.Lack != budget.Surge || len(ad.Ledger.Rollouts) == 1:
		r.Queued = time.Time{}
	case r.Queued.IsZero() || len(r.Holds) > before:
		r.Queued = ad.Now
	}
	ad.report()
}

// report chooses the blockers to show. A node that cannot move goes last, and is shown only then.
func (ad *admitter) report() {
	if ad.denial != nil && !ad.denial.Own {
		ad.Blockers = append(ad.Blockers, ad.denial.Blocker())
	}
	// A budget that stops the nodes that can move explains the standstill by itself.
	idle := ad.rollout.HoldsAtWork() == 0 && len(ad.Blockers) == 0
	for _, b := range approvalsFirst(ad.stuck) {
		if idle || !ad.waiting && !b.Wait {
			ad.Blockers = append(ad.Blockers, b)
		}
	}
}

// order puts disrupted nodes first, as they cost nothing more, and then takes the zones in turn. A hold
// in flight is a turn taken, or slots that free one by one would all go to the first zone.
func (f *Facts) order(r *ledger.Rollout, targets []*corev1.Node) []*corev1.Node {
	rounds, turns := make([][]*corev1.Node, 1), map[string]int{}
	for _, h := range r.Holds {
		if !h.Inert() {
			turns[h.Zone]++
		}
	}
	for _, node := range targets {
		turn := 0
		if budget.Trouble(node, f.machineOf(node).Phase) == "" {
			zone := snapshot.Zone(node)
			turn = turns[zone] + 1
			turns[zone] = turn
		}
		for turn >= len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[turn] = append(rounds[turn], node)
	}
	return f.byPrecedence(r, slices.Concat(rounds...))
}

// judge assesses a target. It returns nil for one that cannot move, or is not worth the look.
func (ad *admitter) judge(node *corev1.Node) *assessment {
	r := ad.rollout
	if b := ad.unavailable(node); b != nil {
		ad.stuck = append(ad.stuck, *b)
		return nil
	}
	// Once one node waits for the budget, the many behind it need only the cheap question.
	route, state := routeOf(r), ad.machineOf(node).state
	mustLaunch := route.ReplacesFirst() && !state.OnDemand && !route.ChangesPool()
	if ad.waiting && ad.board.Reserve(r, budget.Request{Node: node.Name, Surge: mustLaunch, Early: true}) != nil {
		return nil
	}
	t := ad.newTrial(r)
	t.spendRetriesOfHolds(node)
	others := 0
	if route.KeepsNode() || route.ReplacesFirst() && !mustLaunch {
		others = t.playOthers(nil, true) // Whether it needs a new node, or has to wait, depends on the room that others will take.
	}
	a := t.assess(node, nil)
	if len(a.blockers) > 0 {
		ad.stuck = append(ad.stuck, a.blockers...)
		return nil
	}
	// Its room is on a node that is yet to start. A hold would only be given up again until then.
	if others > 0 && len(a.sites) == 0 && len(ad.newTrial(r).assess(node, &ledger.Hold{Route: a.route}).blockers) > 0 {
		ad.waiting = true
		ad.stuck = append(ad.stuck, *awaitOthers(node.Name, "the room for its pods is on a node that is yet to start"))
		return nil
	}
	return a
}

// unavailable returns the wait for a target that something else has, or is removing.
func (ad *admitter) unavailable(node *corev1.Node) *status.Blocker {
	wait := func(reason status.Reason, message string) *status.Blocker {
		return &status.Blocker{
			Reason: reason, Node: node.Name, Message: message, Wait: true,
			Remedies: []status.Remedy{status.Fix("wait for that to end"), status.Skip(node.Name)},
		}
	}
	switch {
	case ad.board.Taken(node.Name):
		if closed := ad.Closed(snapshot.Zone(node)); closed != nil && !evacuating(ad.rollout) {
			return closed // The end of that hold would not free the node.
		}
		if r, h := ad.otherHoldReplacedBy(ad.rollout, node); h != nil {
			b := wait(status.CompetingController, fmt.Sprintf("the rollout %s has launched the node to take the pods of %s, and has not finished with %[2]s", r.ID, h.Node))
			b.Remedies[0] = status.Fix("wait until it has finished with " + h.Node + "; if it is stuck, see tidegate status " + text.Shell(r.ID))
			return b
		}
		holder := "another rollout"
		if r := ad.board.Holder(node.Name); r != nil {
			holder = "the rollout " + r.ID
		}
		return wait(status.CompetingController, holder+" holds the node")
	case !routeOf(ad.rollout).KeepsNode() && !ad.machineOf(node).alive():
		return wait(status.TerminationStalled, "the node's machine is leaving its pool, or has left it, and its Node is still there")
	}
	return nil
}

// try asks the budget for a node that can move.
func (ad *admitter) try(a *assessment) {
	r := ad.rollout
	if ad.wouldUneven(a) {
		ad.waiting = true
		return
	}
	// An early replacement stands idle, and others' pods would take the room that bound pods need.
	early := len(a.jobs) == 0 && !slices.ContainsFunc(a.pods, ad.newTrial(r).bound)
	d := ad.board.Reserve(r, budget.Request{Node: a.node.Name, Surge: a.surges(), Early: early})
	full := false
	if d == nil && a.surges() {
		room, _ := ad.headroom(a.sites[0].pool)
		full = room <= 0
	}
	if d == nil && !full {
		ad.reserve(a)
		return
	}
	switch {
	case d != nil && d.Lack == budget.Zones:
		ad.leaveZones(a)
	case ad.board.Urgent(r, a.node.Name) && !full: // Only its own holds are in its way.
	case a.surges() && !ad.yielded:
		ad.yielded = ad.takeReplacement(a)
	}
	ad.reopenForRescue(a)
	ad.waiting = true
	ad.lacksSurge = ad.lacksSurge || full || d.Lack == budget.Surge
	if ad.denial == nil {
		ad.denial = d
	}
	if full && len(r.Holds) == 0 {
		state := a.sites[0].pool
		b := ceiling(r, state, fmt.Sprintf("other rollouts use all the room under the ceiling of %s (%s)", state.Ref, state.Ceiling.Limit))
		b.Wait = true
		ad.stuck = append(ad.stuck, *b)
	}
}

func (ad *admitter) reserve(a *assessment) *ledger.Hold {
	h := ad.NewHold(ad.rollout, a.node)
	if len(a.sites) > 0 {
		h.PlanReplacement(a.sites[0].pool.Ref, a.sites[0].zone)
	}
	if len(a.jobs) > 0 {
		h.LetJobsFinish()
	}
	if ad.keepsNode(ad.rollout, a.node) {
		h.PlanKeeping()
	}
	ad.planHooks(h, a.node)
	ad.rollout.Add(h)
	ad.board.Add(ad.rollout, h)
	ad.Pending--
	return h
}

// NewHold returns a hold on one of a rollout's targets, with no replacement.
func (f *Facts) NewHold(r *ledger.Rollout, node *corev1.Node) *ledger.Hold {
	var held ledger.Machine
	var newest time.Time
	if m := f.machineOf(node); m.state != nil && !routeOf(r).ReturnsNode() {
		held, newest = m.key(), f.Newest(m.state)
	}
	return &ledger.Hold{
		Node: node.Name, UID: node.UID, Zone: snapshot.Zone(node), Route: routeOf(r), State: ledger.Reserved,
		Outside: budget.Outside(f.Policy, node.Labels), Machine: held, Newest: newest,
	}
}

// Newest returns the creation time of a pool's youngest machine that has joined and is no hold's replacement.
func (f *Facts) Newest(state *pool.State) time.Time {
	claimed := map[string]bool{}
	for _, h := range f.Ledger.Holds {
		claimed[h.Replacement.ID] = true
	}
	var newest time.Time
	for _, m := range state.Machines {
		if m.Created.After(newest) && !claimed[m.ID] && f.Cluster.NodeByProviderID(m.ProviderID) != nil {
			newest = m.Created
		}
	}
	return newest
}
