package rollout

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pace"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/decide/nodes"
)

// maxStaying bounds the list of pods that an evacuation leaves behind.
const maxStaying = 50

// Admit reserves holds as the budget allows, and returns whenever the queue or its blockers change.
func (r *Steps) Admit(ctx context.Context, req call.AdmitRequest) (call.Admitted, error) {
	return r.follow(ctx, req, nil, paced(r.Monotonic, (&admitter{Steps: r, wasActive: req.Stage == ledger.Active, forecasted: req.Forecasted}).turn))
}

// admitter is one call of Admit.
type admitter struct {
	*Steps
	// wasActive is set if the workflow or this call has seen the rollout in the stage Active.
	wasActive bool
	// lastMarked is when it last wrote marks, and markErr why that failed.
	lastMarked time.Time
	markErr    error
	// forecasted is the basis of the workflow's forecast, and forecast a newer one that this call has made.
	forecasted string
	forecast   *pace.Forecast
}

// turn keeps a rollout's fence, if it has one, and then admits what it can.
func (a *admitter) turn(ctx context.Context, l *ledger.Ledger, rollout *ledger.Rollout) (wait.Verdict, *call.Queue, error) {
	if rollout.Stage == ledger.Active {
		a.wasActive = true
	} else if a.wasActive && rollout.HasFence() {
		return reportEndOfFence(l, rollout)
	}
	if !rollout.Working() {
		return a.unwind(ctx, l, rollout)
	}
	if rollout.HasFence() {
		changed, err := a.keepFence(ctx, l, rollout)
		if changed || err != nil {
			return wait.Acted, nil, err
		}
	}
	sight, err := a.Look(ctx, l, scopeOf(rollout))
	if err != nil {
		return wait.Verdict{}, nil, err
	}
	d := &decision{rollout: rollout, sight: sight}
	if d.keepsFence() {
		current := a.preparePools(ctx, l, rollout, sight)
		if !current {
			return wait.Pending, nil, nil
		}
	}

	// Most turns change nothing. Deciding on a copy first keeps those out of the ledger's write queue.
	rehearsal := l.Clone()
	if err := d.decide(rehearsal); err != nil {
		return wait.Verdict{}, nil, err
	}
	if d.needsGuards(l) {
		safe, err := a.pools().Guard(ctx, l, rollout, sight)
		if !safe {
			return wait.Pending, nil, err
		}
	}
	if d.finished() || !reflect.DeepEqual(rehearsal, l) {
		if err := a.store(ctx, d, rehearsal.Find(rollout.Key)); err != nil {
			return wait.Verdict{}, nil, err
		}
	}
	d.queue.Forecast = a.newForecast(l, d)
	return a.conclude(ctx, d)
}

// decision is the admission of one turn. It is made on a copy of the ledger, and again in each try to store it.
type decision struct {
	// rollout is the record as the turn read it.
	rollout *ledger.Rollout
	sight   *observe.Sight

	nodes.Admission
	queue *call.Queue
}

func (d *decision) decide(l *ledger.Ledger) error {
	current := l.Find(d.rollout.Key)
	// The facts were gathered for one stage and set of pools. Start again if either has changed.
	if !current.At(d.rollout.Stage) || !slices.Equal(current.Pools, d.rollout.Pools) {
		return wait.ErrChanged
	}
	return d.sight.Decide(l, func(f *nodes.Facts) {
		d.Admission = f.Admit(current)
		d.queue = queueOf(f, current, d.Admission)
	})
}

// keepsFence reports whether the rollout stays open for its fence, even with no node left to do.
func (d *decision) keepsFence() bool { return d.rollout.HasFence() && d.rollout.Stage == ledger.Active }

func (d *decision) finished() bool {
	noWork := d.Pending == 0 && len(d.queue.Holds) == 0 && len(d.FenceFaults) == 0
	return noWork && !d.Undecided && !d.keepsFence()
}

// needsGuards reports whether the pools' hazards must be switched off before the turn goes on.
func (d *decision) needsGuards(l *ledger.Ledger) bool {
	if d.keepsFence() {
		return false // preparePools has seen to it.
	}
	if len(d.queue.Holds) > 0 && !d.Halted {
		return true
	}
	// What is switched off stays so through a pause, though others may switch it on, as EKS does after a shift.
	return len(d.rollout.Guards) > 0 && l.Freeze == nil && !d.finished() && !d.rollout.HasFence()
}

// store makes the decision again, on the stored ledger. rehearsed is the record that it gave on the copy.
func (a *admitter) store(ctx context.Context, d *decision, rehearsed *ledger.Rollout) error {
	if needsFreshPools(d.rollout, rehearsed, d.finished()) {
		for _, ref := range d.rollout.Pools {
			if _, err := d.sight.RefreshSoon(ctx, ref); err != nil {
				return err
			}
		}
	}
	_, err := a.LedgerStore.Update(ctx, d.decide)
	return err
}

// conclude writes a decision's marks, and returns the result of the turn.
func (a *admitter) conclude(ctx context.Context, d *decision) (wait.Verdict, *call.Queue, error) {
	key, queue := d.rollout.Key, d.queue
	if d.finished() {
		// Close knows a rollout's nodes by their annotations, and would miss a mark that has lost its own.
		return wait.Done, queue, a.applyMarks(ctx, key, queue.Stage, d.Marks)
	}
	written := a.mark(ctx, key, queue.Stage, d.Marks)
	if written {
		return wait.Acted, nil, nil
	}
	v := wait.Blocked(d.Blockers...)
	if len(d.Marks) > 0 {
		v.Soon = markEvery
	}
	if len(d.FenceFaults) > 0 && a.markErr != nil {
		v.Blockers = []status.Blocker{wait.Explain(a.markErr)}
	}
	return v, queue, nil
}

// scopeOf returns what a rollout's admission needs to know.
func scopeOf(rollout *ledger.Rollout) observe.Scope {
	if rollout.Stage != ledger.Restoring {
		return observe.Scope{Spec: rollout.Spec, Pools: rollout.Pools, Checks: true}
	}
	needsPool := func(h *ledger.Hold) bool { return h.Surges() || h.Route.ShrinksPool() }
	if len(rollout.Fence.Added) == 0 && !slices.ContainsFunc(rollout.Holds, needsPool) {
		return observe.Scope{Spec: rollout.Spec, NodesOnly: true}
	}
	// A restore that removes machines must read their pools, so its scope does not name the evacuation.
	return observe.Scope{Spec: spec.Spec{Checks: rollout.Spec.Checks}, Pools: rollout.Pools, Checks: true}
}

// needsFreshPools reports whether a turn must not rest on an old reading, which may list a machine that
// is gone or lack one that has come. That would end a rollout with work left, take a scale-down past
// its goal, or make a restore forget a machine.
func needsFreshPools(before, after *ledger.Rollout, finished bool) bool {
	if before.HasFence() {
		return len(after.Fence.Added) < len(before.Fence.Added)
	}
	return finished || before.Spec.To != nil
}

// recordedQueue returns the fields of a queue that come from the ledger alone.
func recordedQueue(rollout *ledger.Rollout) *call.Queue {
	q := &call.Queue{Stage: rollout.Stage, Tally: rollout.Tally, Left: rollout.Left}
	for _, h := range rollout.Holds {
		q.Holds = append(q.Holds, h.ID)
		q.New = append(q.New, call.TaskOf(h))
	}
	q.Soaks = nodes.Soaks(rollout)
	q.Kept = len(rollout.Holds) - rollout.HoldsAtWork()
	return q
}

func queueOf(f *nodes.Facts, rollout *ledger.Rollout, admission nodes.Admission) *call.Queue {
	q := recordedQueue(rollout)
	q.Halted, q.Note, q.Warnings = admission.Halted, admission.Note, admission.Warnings
	q.Fenced = rollout.Fencing() && admission.Pending+len(q.Holds)+len(admission.FenceFaults) == 0
	if rollout.Fencing() {
		staying := f.Staying(rollout)
		q.Staying, q.MoreStaying = staying[:min(len(staying), maxStaying)], max(0, len(staying)-maxStaying)
	}
	if q.Fenced {
		q.Note = rollout.Fence.Zone + " is fenced; " + nodes.FenceCaveat
	}
	return q
}

// unwind follows an aborted rollout until its holds are undone.
func (r *Steps) unwind(ctx context.Context, l *ledger.Ledger, rollout *ledger.Rollout) (wait.Verdict, *call.Queue, error) {
	if err := r.Reopen(ctx, rollout.ID); err != nil {
		return wait.Verdict{}, nil, err
	}
	sight, err := r.Look(ctx, l, observe.Scope{Spec: rollout.Spec, Undoing: true})
	if err != nil {
		return wait.Verdict{}, nil, err
	}
	var v wait.Verdict
	var queue *call.Queue
	err = sight.Decide(l, func(f *nodes.Facts) {
		halt := f.Halt(rollout)
		queue = queueOf(f, rollout, nodes.Admission{Halted: halt != nil})
		if halt != nil {
			v = wait.Blocked(*halt)
		}
		if len(rollout.Holds) == 0 {
			v, queue.Warnings = wait.Done, nodes.AbortWarnings(rollout)
		}
	})
	return v, queue, err
}

// Resize takes a rollout's sets to their sizes, or undoes what an aborted one has in flight. It returns
// whenever its progress or its blockers change.
func (r *Steps) Resize(ctx context.Context, req call.AdmitRequest) (call.Admitted, error) {
	// Sets carry no marks from which a ledger could be rebuilt, so a person must hear of its loss.
	lost := status.Blocker{
		Reason: status.Misconfigured, Manual: true,
		Message:  r.LedgerStore.String() + " does not exist, so nothing records what this rollout has in flight",
		Remedies: []status.Remedy{status.Abort("end the rollout; then clear any exclusions that it left in the data service, and start it again")},
	}
	resizer := r.statefulSets().Resizer()
	resizer.FewestCopies = req.Memo.FewestCopies
	admitted, err := r.follow(ctx, req, &lost, resizer.Try)
	admitted.Memo.FewestCopies = resizer.FewestCopies
	return admitted, err
}
