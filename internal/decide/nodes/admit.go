package nodes

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/decide/budget"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

const (
	// maxHolds keeps the ledger inside a ConfigMap, and a rollout's children inside Temporal's limit.
	maxHolds = 500
	// evacuationHolds is how many holds an evacuation may have, however many the other rollouts have.
	evacuationHolds = 100
)

// Admission is the state of a rollout's queue after Admit.
type Admission struct {
	// Pending counts the targets that the rollout has no hold on.
	Pending int
	// Blockers say why pending targets do not start, unless the rollout's own work explains that.
	Blockers []status.Blocker
	// Halted means that the holds in flight stand still too.
	Halted bool
	// Note says what the rollout waits for, when that is as planned.
	Note string
	// Marks bring the nodes into line with the ledger.
	Marks []Marking
	// FenceFaults are the nodes on which an evacuation's fence is missing, or has yet to be lifted.
	FenceFaults []string
	// Warnings are for the result, and are set once nothing is left to do.
	Warnings []string
}

// admitter works out one Admission.
type admitter struct {
	*Facts
	Admission
	rollout *ledger.Rollout
	board   *budget.Board

	// denial is why the first node that could move was not admitted, and stuck why others cannot move.
	denial *budget.Denial
	stuck  []status.Blocker
	// waiting is set once a node that could move has been left for later.
	waiting, yielded bool
	// unchosen is how many more machines a scale-down must remove than it has Nodes to choose from.
	unchosen int
}

// Admit reserves a hold on each target that may start now. It changes the rollout, which must belong
// to the facts' book, and the caller stores that book by compare-and-swap.
func (f *Facts) Admit(r *ledger.Rollout) Admission {
	ad := &admitter{Facts: f, rollout: r}
	r.Deficits = eviction.Recovered(f.Cluster, r.Deficits)
	queued := r.Queued
	r.Queued = time.Time{}
	left := ad.takeStock()

	halt := f.Halt(r)
	ad.Halted = halt != nil
	if halt == nil && r.Fence.Zone != "" {
		halt = ad.fenceBlocker()
	}
	if halt != nil {
		ad.Blockers = []status.Blocker{*halt}
	} else if r.Working() {
		ad.requeueBlocked()
		ad.requeueSurplus()
		if room := ad.room(left.nodes); room > 0 {
			r.Queued = queued
			ad.fill(left.nodes, room)
		}
		ad.reportNodeless(left)
		ad.evenOut()
	}
	ad.count()
	return ad.Admission
}

// takeStock brings the rollout's record up to date with the cluster, and returns what is left to do.
func (ad *admitter) takeStock() remaining {
	r := ad.rollout
	if !r.Work.Recorded {
		ad.recordMarks(r)
	}
	if r.Fence.Zone != "" {
		ad.Marks = ad.KeepFence(r)
		for _, m := range ad.Marks {
			ad.FenceFaults = append(ad.FenceFaults, m.Node)
		}
	}
	if r.Stage == ledger.Restoring {
		ad.forgetGone()
	}
	ad.followNodes()
	left := ad.remaining(r)
	if ad.chooseAgain(left) {
		left = ad.remaining(r)
	}
	ad.Marks = append(ad.Marks, filter(left.marks, func(m Marking) bool { return !slices.Contains(ad.FenceFaults, m.Node) })...)
	ad.Pending = len(left.nodes) + len(left.nodeless) + ad.unchosen
	return left
}

// reportNodeless names the machines that are still to go and have no Node, once nothing else is left.
func (ad *admitter) reportNodeless(left remaining) {
	if len(ad.rollout.Holds) > 0 {
		return
	}
	for _, m := range left.nodeless {
		ad.Blockers = append(ad.Blockers, nodelessBlocker(m))
	}
	if ad.unchosen > 0 && len(left.nodes) == 0 {
		ad.Blockers = append(ad.Blockers, ad.awaitJoining())
	}
}

// count keeps the tally true as targets come and go.
func (ad *admitter) count() {
	r := ad.rollout
	holds := filter(r.Holds, func(h *ledger.Hold) bool { return !h.EvensZones })
	open := ad.Pending + len(holds)
	if r.Fence.Zone != "" {
		r.Tally.Total = r.Tally.Done + r.Tally.Skipped + open
		return
	}
	// A hold that is being given up may have lost its machine, for which another has been chosen.
	requeued := len(filter(holds, func(h *ledger.Hold) bool { return h.Outcome() == ledger.Requeued }))
	r.Tally.Total = max(r.Tally.Total, r.Tally.Done+r.Tally.Skipped+open-requeued)
	if open == 0 {
		// The targets that something else has ended needed no work.
		r.Tally.Done = r.Tally.Total - r.Tally.Skipped
		ad.Warnings = ad.driftWarnings(r)
	}
}

// ledgerRoom returns how many more holds the ledger has room for.
func (ad *admitter) ledgerRoom() int {
	r, room := ad.rollout, maxHolds
	for range ad.Ledger.Holds {
		room--
	}
	if evacuating(r) {
		return max(room, evacuationHolds-len(r.Holds))
	}
	if room <= 0 && len(r.Holds) == 0 {
		ad.Blockers = append(ad.Blockers, status.Blocker{
			Reason: status.BudgetExhausted, Wait: true,
			Message:  fmt.Sprintf("other rollouts have %d nodes in flight, and a cluster may have %d", maxHolds-room, maxHolds),
			Remedies: []status.Remedy{status.Fix("wait for them, or lower their budgets")},
		})
	}
	return room
}

// room returns how many more holds the rollout's own gates allow, before any budget.
func (ad *admitter) room(targets []*corev1.Node) int {
	r := ad.rollout
	if len(targets) == 0 {
		return 0
	}
	room := ad.ledgerRoom()
	if r.Stage == ledger.Restoring {
		return room // The canary and the failures were about leaving the zone.
	}
	if surplus, known := ad.surplus(r); known {
		room = min(room, surplus)
	}
	if room <= 0 {
		return 0
	}
	if b := cmp.Or(TooManyFailures(r), regrowing(r), ad.overShrinking(targets)); b != nil {
		ad.Blockers = append(ad.Blockers, *b)
		return 0
	}
	canary := r.Spec.Canary
	switch {
	case canary == nil:
	case r.Tally.Done < canary.Nodes:
		ad.Note = "the canary of " + text.Count(canary.Nodes, "node") + " goes first"
		return min(room, canary.Nodes-r.Tally.Done-len(r.Holds))
	case ad.Now.Before(r.CanaryDone.Add(canary.Soak.Std())):
		ad.Note = "the canary soaks until " + r.CanaryDone.Add(canary.Soak.Std()).UTC().Format(time.RFC3339)
		return 0
	case canary.Approval && !r.Approved("canary"):
		ad.Blockers = append(ad.Blockers, status.Blocker{
			Reason: status.ApprovalRequired, Manual: true, Consent: "canary",
			Message:  fmt.Sprintf("the canary of %s is done, and %d more wait for approval", text.Count(canary.Nodes, "node"), len(targets)),
			Remedies: []status.Remedy{status.Approve("go on with the rest"), status.Abort("stop here")},
		})
		return 0
	}
	return room
}

// TooManyFailures returns the blocker of a rollout that has struck out, or nil.
func TooManyFailures(r *ledger.Rollout) *status.Blocker {
	if !r.StruckOut() {
		return nil
	}
	return &status.Blocker{
		Reason: status.TooManyFailures, Manual: true,
		Message: fmt.Sprintf("%s never became usable; the last one, %s", text.Count(r.Strikes, "replacement"), r.LastFailure),
		Remedies: []status.Remedy{
			status.Resume("try again, once the image or template is mended"),
			status.Abort("end the rollout; if nodes need longer than " + r.Spec.ReadyTimeout.String() + " to start, raise readyTimeout"),
		},
	}
}

// fill admits targets in order until the budget or the room runs out.
func (ad *admitter) fill(targets []*corev1.Node, room int) {
	r := ad.rollout
	ad.board = budget.NewBoard(ad.Facts.Facts)
	before := len(r.Holds)
	var slow []*assessment
	shutOut := false
	for _, node := range ad.order(r, targets) {
		if len(r.Holds)-before >= room {
			ad.waiting = true
			break
		}
		// A node that only waits for its zone's turn says nothing about the budget of those behind it.
		if ad.board.ShutOut(r, node.Name) && !ad.board.Disrupted(node.Name) {
			shutOut = true
		} else if a := ad.judge(node); a != nil && ad.newTrial(r).slow(a) {
			slow = append(slow, a)
		} else if a != nil {
			ad.try(a)
		}
	}
	ad.waiting = ad.waiting || shutOut
	for _, a := range slow {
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
	idle := len(ad.rollout.Holds) == 0 && len(ad.Blockers) == 0
	for _, b := range ad.stuck {
		if idle || !ad.waiting && !b.Wait {
			ad.Blockers = append(ad.Blockers, b)
		}
	}
	for i := range ad.rollout.Declines {
		d := &ad.rollout.Declines[i]
		if ad.Now.Before(d.Retry) || slices.ContainsFunc(ad.rollout.Holds, func(h *ledger.Hold) bool { return h.ReplacementZone == d.Zone && h.Replacement.ID == "" }) {
			ad.Blockers = append(ad.Blockers, *ad.newTrial(ad.rollout).declined(d))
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
	return slices.Concat(rounds...)
}

// judge assesses a target. It returns nil for one that cannot move, or is not worth the look.
func (ad *admitter) judge(node *corev1.Node) *assessment {
	r := ad.rollout
	if b := ad.unavailable(node); b != nil {
		ad.stuck = append(ad.stuck, *b)
		return nil
	}
	// Once one node waits for the budget, the many behind it need only the cheap question.
	sure := routeOf(r) == ledger.Replace && !ad.machineOf(node).state.OnDemand
	if ad.waiting && ad.board.Reserve(r, budget.Request{Node: node.Name, Surge: sure, Early: true}) != nil {
		return nil
	}
	t := ad.newTrial(r)
	t.spendRetriesOfHolds(node)
	others := 0
	if m := ad.machineOf(node); evacuating(r) || m.state.OnDemand && routeOf(r) == ledger.Replace {
		others = t.playOthers(nil, true) // Whether it needs a new node depends on the room that others will take.
	}
	a := t.assess(node, nil)
	if len(a.blockers) > 0 {
		ad.stuck = append(ad.stuck, a.blockers...)
		return nil
	}
	// Its room is on a node that is yet to start. A hold would only be given up again until then.
	if others > 0 && len(a.sites) == 0 && len(ad.newTrial(r).assess(node, &ledger.Hold{Route: a.route}).blockers) > 0 {
		ad.waiting, ad.stuck = true, append(ad.stuck, *awaitOthers(node.Name, "the room for its pods is on a node that is yet to start"))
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
		return wait(status.CompetingController, "another rollout holds the node")
	case !evacuating(ad.rollout) && !ad.machineOf(node).alive():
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
	early := !slices.ContainsFunc(a.pods, ad.newTrial(r).bound)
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
	if ad.waiting = true; ad.denial == nil {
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
		h.Replacement.Pool, h.ReplacementZone = a.sites[0].pool.Ref, a.sites[0].zone
	}
	ad.rollout.Add(h)
	ad.board.Add(ad.rollout, h)
	ad.Pending--
	return h
}

// NewHold returns a hold on one of a rollout's targets, with no replacement.
func (f *Facts) NewHold(r *ledger.Rollout, node *corev1.Node) *ledger.Hold {
	h := &ledger.Hold{
		Node: node.Name, UID: node.UID, Zone: snapshot.Zone(node), Route: routeOf(r), State: ledger.Reserved,
		Outside: budget.Outside(f.Policy, node.Labels),
	}
	if m := f.machineOf(node); m.state != nil {
		h.Machine, h.Newest = ledger.Machine{Pool: m.state.Ref, ID: m.ID}, f.Newest(m.state)
	}
	return h
}

// Newest returns the creation time of a pool's youngest settled member, for hold.Hold.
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
