package rollout

import (
	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/cluster/marking"

	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/cluster/ledgerstore"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/decide/nodes"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

const (
	// maxStaying bounds the list of pods that an evacuation leaves behind.
	maxStaying = 50
	// restATurn is how many times the length of its last turn a rollout at work may wait for the next.
	restATurn = 50
	// markEvery keeps a rollout from racing with something that removes its marks as fast as they come.
	markEvery = 500 * time.Millisecond
)

// Admit reserves holds as the budget allows, and returns whenever the queue or its blockers change.
func (r *Steps) Admit(ctx context.Context, req call.AdmitRequest) (call.Admitted, error) {
	return r.follow(ctx, req, nil, paced((&admitter{Steps: r}).turn))
}

// turn is one turn of a rollout's main loop.
type turn func(context.Context, *ledger.Ledger, *ledger.Rollout) (wait.Verdict, *call.Queue, error)

// paced spaces out the turns of a rollout whose holds are all still at work. Each turn goes over every
// target, and in a large cluster something changes all the time. A hold that ends brings one at once.
func paced(advance turn) turn {
	var holds int
	var due time.Time
	return func(ctx context.Context, l *ledger.Ledger, rollout *ledger.Rollout) (wait.Verdict, *call.Queue, error) {
		began := time.Now()
		if holds > 0 && len(rollout.Holds) == holds && began.Before(due) {
			v := wait.Pending
			v.Soon = due.Sub(began)
			return v, nil, nil
		}
		v, queue, err := advance(ctx, l, rollout)
		if holds, due = 0, time.Now().Add(min(restATurn*time.Since(began), wait.Tick)); queue != nil {
			holds = len(queue.Holds)
		}
		return v, queue, err
	}
}

// follow waits on a rollout's main loop. lost, if set, is the pause that a missing ledger causes until an abort.
func (r *Steps) follow(ctx context.Context, req call.AdmitRequest, lost *status.Blocker, advance turn) (call.Admitted, error) {
	var queue *call.Queue
	var waiting bool
	read, began := r.LedgerReader(), time.Now()
	result, err := r.Until(ctx, req.Memo, func(ctx context.Context) (v wait.Verdict, err error) {
		queue = nil
		l, err := read(ctx)
		if errors.Is(err, ledgerstore.ErrMissing) {
			if lost != nil && !req.Abort {
				return wait.Blocked(*lost), nil
			}
			return wait.Acted, r.LedgerStore.Ensure(ctx)
		}
		if err != nil {
			return wait.Verdict{}, err
		}
		rollout := l.Find(req.Rollout)
		switch {
		case rollout == nil:
			return wait.Done, nil
		case req.Abort && rollout.Working():
			return wait.Acted, r.Abort(ctx, req.Rollout)
		}
		v, queue, err = advance(ctx, l, rollout)
		if queue != nil {
			v.News = wait.Digest(call.Queue{Stage: queue.Stage, Tally: queue.Tally, Holds: queue.Holds, Halted: queue.Halted, Note: queue.Note, Fenced: queue.Fenced})
			waiting = queue.Note == "" && len(queue.Holds) == 0 && queue.Members == 0
			if waiting {
				queue.Note = waitingFor(v.Blockers)
			}
			v.Report = detailsDue(req.Memo.Details, queue, time.Since(began))
			queue.New = slices.DeleteFunc(queue.New, func(t call.Task) bool { return t.Hold <= req.LastHold })
			v.Progressed = v.Progressed || len(queue.Holds) > 0
		}
		return v, err
	})
	if queue != nil && result.Done {
		result.Warnings = queue.Warnings
	} else if queue != nil {
		result.Memo.Details = detailsReported(req.Memo.Details, queue, time.Since(began))
		// A pause says the same.
		if len(result.Blockers) > 0 && waiting {
			queue.Note = ""
		}
	}
	return call.Admitted{Result: result, Queue: queue}, err
}

// admitter is one call of Admit.
type admitter struct {
	*Steps
	// lastMarked is when it last wrote marks, and markErr why that failed.
	lastMarked time.Time
	markErr    error
}

func (a *admitter) turn(ctx context.Context, l *ledger.Ledger, rollout *ledger.Rollout) (wait.Verdict, *call.Queue, error) {
	if !rollout.Working() {
		return a.unwind(ctx, l, rollout)
	}
	if rollout.Fence.Zone != "" {
		if changed, err := a.keepFence(ctx, l, rollout); changed || err != nil {
			return wait.Acted, nil, err
		}
	}
	sight, err := a.Look(ctx, l, scopeOf(rollout))
	if err != nil {
		return wait.Verdict{}, nil, err
	}
	evacuating := rollout.Fence.Zone != "" && rollout.Stage == ledger.Active
	if evacuating && !a.preparePools(ctx, l, rollout, sight) {
		return wait.Pending, nil, nil
	}

	var admission nodes.Admission
	var queue *call.Queue
	decide := func(l *ledger.Ledger) error {
		current := l.Find(rollout.Key)
		// The sight serves only the stage and the pools that it was gathered for.
		if !current.At(rollout.Stage) || !slices.Equal(current.Pools, rollout.Pools) {
			return wait.ErrChanged
		}
		return sight.Decide(l, func(f *nodes.Facts) {
			admission = f.Admit(current)
			queue = queueOf(f, current, admission)
		})
	}
	finished := func() bool {
		return admission.Pending+len(queue.Holds)+len(admission.FenceFaults) == 0 && !evacuating
	}
	// Most looks change nothing, and a rehearsal on a copy spares them the writers' queue.
	rehearsal := l.Clone()
	if err := decide(rehearsal); err != nil {
		return wait.Verdict{}, nil, err
	}
	// What is switched off stays so through a pause, though others may switch it on, as EKS does after a shift.
	keepsGuards := len(rollout.Guards) > 0 && l.Freeze == nil && !finished() && rollout.Fence.Zone == ""
	if keepsGuards || !evacuating && len(queue.Holds) > 0 && !admission.Halted {
		if safe, err := a.pools().Guard(ctx, l, rollout, sight); !safe {
			return wait.Pending, nil, err
		}
	}
	if finished() || !reflect.DeepEqual(rehearsal, l) {
		if needsFreshPools(rollout, rehearsal.Find(rollout.Key), finished()) {
			for _, ref := range rollout.Pools {
				if _, err := sight.RefreshSoon(ctx, ref); err != nil {
					return wait.Verdict{}, nil, err
				}
			}
		}
		if _, err := a.LedgerStore.Update(ctx, decide); err != nil {
			return wait.Verdict{}, nil, err
		}
	}
	if finished() {
		// Close knows a rollout's nodes by their annotations, and would miss a mark that has lost its own.
		queue.Warnings = admission.Warnings
		return wait.Done, queue, a.applyMarks(ctx, rollout.Key, queue.Stage, admission.Marks)
	}
	if a.mark(ctx, rollout.Key, queue.Stage, admission.Marks) {
		return wait.Acted, nil, nil
	}
	v := wait.Blocked(admission.Blockers...)
	if len(admission.Marks) > 0 {
		v.Soon = markEvery
	}
	if len(admission.FenceFaults) > 0 && a.markErr != nil {
		v.Blockers = []status.Blocker{wait.Explain(a.markErr)}
	}
	return v, queue, nil
}

// scopeOf returns what a rollout's admission needs to know.
func scopeOf(rollout *ledger.Rollout) observe.Scope {
	if rollout.Stage != ledger.Restoring {
		return observe.Scope{Spec: rollout.Spec, Pools: rollout.Pools, Checks: true}
	}
	needsPool := func(h *ledger.Hold) bool { return h.Surges() || h.Route == ledger.Remove }
	if len(rollout.Fence.Added) == 0 && !slices.ContainsFunc(rollout.Holds, needsPool) {
		return observe.Scope{Spec: rollout.Spec, NodesOnly: true}
	}
	// A restore that removes machines can no more do without their pools than a scale-down can.
	return observe.Scope{Spec: spec.Spec{Checks: rollout.Spec.Checks}, Pools: rollout.Pools, Checks: true}
}

// needsFreshPools reports whether a turn must not rest on an old reading, which may list a machine that
// is gone or lack one that has come. That would end a rollout with work left, take a scale-down past
// its goal, or make a restore forget a machine.
func needsFreshPools(before, after *ledger.Rollout, finished bool) bool {
	if before.Fence.Zone != "" {
		return len(after.Fence.Added) < len(before.Fence.Added)
	}
	return finished || before.Spec.To != nil
}

// mark writes marks, unless it has only just done so, and reports whether it succeeded. The ledger has
// the targets, so a failure holds up nothing but a fence.
func (a *admitter) mark(ctx context.Context, key ledger.Key, stage ledger.Stage, marks []nodes.Marking) bool {
	if len(marks) == 0 || time.Since(a.lastMarked) < markEvery {
		return false
	}
	err := a.applyMarks(ctx, key, stage, marks)
	if err != nil && a.markErr == nil {
		a.Log.Warn("cannot mark nodes", zap.Error(err))
	}
	a.lastMarked, a.markErr = time.Now(), err
	return err == nil
}

func queueOf(f *nodes.Facts, rollout *ledger.Rollout, admission nodes.Admission) *call.Queue {
	q := &call.Queue{Stage: rollout.Stage, Tally: rollout.Tally, Halted: admission.Halted, Note: admission.Note}
	for _, h := range rollout.Holds {
		q.Holds, q.New = append(q.Holds, h.ID), append(q.New, call.TaskOf(h))
	}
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
		if queue = queueOf(f, rollout, nodes.Admission{Halted: halt != nil}); halt != nil {
			v = wait.Blocked(*halt)
		}
		if len(rollout.Holds) == 0 {
			v = wait.Done
		}
	})
	return v, queue, err
}

// Reopen lifts an aborted rollout's fence and target taints, so that pods on its spares can go back.
func (r *Steps) Reopen(ctx context.Context, id string) error {
	var marked []*corev1.Node
	key := mark.TargetKey(id)
	r.Cache.Read(func(c *snapshot.Cluster) {
		marked = slices.DeleteFunc(c.Nodes(), func(n *corev1.Node) bool { return !mark.HasAnyOfTarget(n, key) && !mark.HasAnyOfFence(n, id) })
	})
	aborted := func(l *ledger.Ledger) bool { return l.Ended(id) || l.Rollout(id).At(ledger.Aborting) }
	_, err := marking.EditNodes(ctx, r.Kube, r.LedgerStore, names(marked), aborted, func(node *corev1.Node) { nodes.Marking{}.Apply(node, id) })
	return err
}

func (r *Steps) applyMarks(ctx context.Context, key ledger.Key, stage ledger.Stage, marks []nodes.Marking) error {
	if len(marks) == 0 {
		return nil
	}
	byNode := map[string]nodes.Marking{}
	var nodes []string
	for _, m := range marks {
		byNode[m.Node], nodes = m, append(nodes, m.Node)
	}
	// A restore reverses the marks, so they hold only for the stage that they were decided in.
	unchanged := func(l *ledger.Ledger) bool { return l.Find(key).At(stage) }
	version, err := marking.EditNodes(ctx, r.Kube, r.LedgerStore, nodes, unchanged, func(node *corev1.Node) { byNode[node.Name].Apply(node, key.ID) })
	return errors.Join(err, r.marked(ctx, key, version, func(*ledger.Rollout) {}))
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
	return r.follow(ctx, req, &lost, r.statefulSets().Resizer().Try)
}
