package step

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/ledger"
	"github.com/tidegate/tidegate/internal/mark"
	"github.com/tidegate/tidegate/internal/observe"
	"github.com/tidegate/tidegate/internal/plan"
	"github.com/tidegate/tidegate/internal/snapshot"
	"github.com/tidegate/tidegate/internal/spec"
	"github.com/tidegate/tidegate/internal/status"
)

const (
	// maxStaying bounds the list of pods that an evacuation leaves behind.
	maxStaying = 50
	// restATurn is how many times the length of its last turn a rollout at work may wait for the next.
	restATurn = 50
	// markEvery keeps a rollout from racing with something that removes its marks as fast as they come.
	markEvery = 500 * time.Millisecond
)

// AdmitRequest asks for a rollout's queue.
type AdmitRequest struct {
	Rollout hold.Key `json:"rollout"`
	// LastHold is the highest hold ID that the caller knows of.
	LastHold int `json:"lastHold,omitempty"`
	// Abort repeats an abort that could not be written to the ledger when it arrived.
	Abort bool `json:"abort,omitempty"`
	Memo  Memo `json:"memo"`
}

// Admitted is the result of Admit. It is Done when the rollout has nothing more to do or undo.
type Admitted struct {
	Result
	// Queue is nil when the ledger could not be read, or no longer has the rollout.
	Queue *Queue `json:"queue,omitempty"`
}

// Queue is a rollout as the ledger has it.
type Queue struct {
	Stage hold.Stage `json:"stage"`
	Tally hold.Tally `json:"tally"`
	// Holds are the IDs of those in flight, and New describes the ones above the request's LastHold.
	Holds []int  `json:"holds,omitempty"`
	New   []Task `json:"new,omitempty"`
	// Members counts the members of StatefulSets in flight.
	Members int `json:"members,omitempty"`

	Halted bool   `json:"halted,omitempty"`
	Note   string `json:"note,omitempty"`
	// Fenced means that an evacuation has moved all it can.
	Fenced      bool             `json:"fenced,omitempty"`
	Staying     []status.Staying `json:"staying,omitempty"`
	MoreStaying int              `json:"moreStaying,omitempty"`

	// warnings go into the result of a rollout that is done.
	warnings []string
}

// Task is what a node's workflow needs to know of its hold.
type Task struct {
	Hold  int        `json:"hold"`
	Node  string     `json:"node"`
	Zone  string     `json:"zone,omitempty"`
	Route hold.Route `json:"route"`
	// Spare says whether a new node comes for it: before the drain or, on the Refill route, after.
	Spare bool `json:"spare,omitempty"`
}

// TaskOf describes a hold.
func TaskOf(h *hold.Hold) Task {
	return Task{Hold: h.ID, Node: h.Node, Zone: h.Zone, Route: h.Route, Spare: h.Spare.Pool != ""}
}

// Admit reserves holds as the budget allows, and returns whenever the queue or its blockers change.
func (r *Runner) Admit(ctx context.Context, req AdmitRequest) (Admitted, error) {
	return r.follow(ctx, req, nil, paced((&admitter{Runner: r}).turn))
}

// turn is one turn of a rollout's main loop.
type turn func(context.Context, *hold.Book, *hold.Rollout) (verdict, *Queue, error)

// paced spaces out the turns of a rollout whose holds are all still at work. Each turn goes over every
// target, and in a large cluster something changes all the time. A hold that ends brings one at once.
func paced(advance turn) turn {
	var holds int
	var due time.Time
	return func(ctx context.Context, book *hold.Book, rollout *hold.Rollout) (verdict, *Queue, error) {
		began := time.Now()
		if holds > 0 && len(rollout.Holds) == holds && began.Before(due) {
			return verdict{pending: true, soon: due.Sub(began)}, nil, nil
		}
		v, queue, err := advance(ctx, book, rollout)
		if holds, due = 0, time.Now().Add(min(restATurn*time.Since(began), tick)); queue != nil {
			holds = len(queue.Holds)
		}
		return v, queue, err
	}
}

// follow waits on a rollout's main loop. lost, if set, is the pause that a missing ledger causes until an abort.
func (r *Runner) follow(ctx context.Context, req AdmitRequest, lost *status.Blocker, advance turn) (Admitted, error) {
	var queue *Queue
	var waiting bool
	read, began := r.reader(), time.Now()
	result, err := r.wait(ctx, req.Memo, func(ctx context.Context) (v verdict, err error) {
		queue = nil
		book, err := read(ctx)
		if errors.Is(err, ledger.ErrMissing) {
			if lost != nil && !req.Abort {
				return blocked(*lost), nil
			}
			return acted, r.Ledger.Ensure(ctx)
		}
		if err != nil {
			return verdict{}, err
		}
		rollout := book.Find(req.Rollout)
		switch {
		case rollout == nil:
			return done, nil
		case req.Abort && rollout.Working():
			return acted, r.Abort(ctx, req.Rollout)
		}
		v, queue, err = advance(ctx, book, rollout)
		if queue != nil {
			v.news = digest(Queue{Stage: queue.Stage, Tally: queue.Tally, Holds: queue.Holds, Halted: queue.Halted, Note: queue.Note, Fenced: queue.Fenced})
			waiting = queue.Note == "" && len(queue.Holds) == 0 && queue.Members == 0
			if waiting {
				queue.Note = waitingFor(v.blockers)
			}
			v.report = req.Memo.Details.due(queue, time.Since(began))
			queue.New = slices.DeleteFunc(queue.New, func(t Task) bool { return t.Hold <= req.LastHold })
			v.progressed = v.progressed || len(queue.Holds) > 0
		}
		return v, err
	})
	if queue != nil && result.Done {
		result.Warnings = queue.warnings
	} else if queue != nil {
		result.Memo.Details = req.Memo.Details.reported(queue, time.Since(began))
		// A pause says the same.
		if len(result.Blockers) > 0 && waiting {
			queue.Note = ""
		}
	}
	return Admitted{Result: result, Queue: queue}, err
}

// reader returns a function that reads the ledger: from the API server the first time, because the
// step before may have run on another worker, and from the watch after that.
func (r *Runner) reader() func(context.Context) (*hold.Book, error) {
	synced := false
	return func(ctx context.Context) (*hold.Book, error) {
		if !synced && r.Cache.Err() == nil {
			if _, err := r.Ledger.Read(ctx); err != nil {
				return nil, err
			}
			synced = true
		}
		return r.Book(ctx)
	}
}

// admitter is one call of Admit.
type admitter struct {
	*Runner
	// lastMarked is when it last wrote marks, and markErr why that failed.
	lastMarked time.Time
	markErr    error
}

func (a *admitter) turn(ctx context.Context, book *hold.Book, rollout *hold.Rollout) (verdict, *Queue, error) {
	if !rollout.Working() {
		return a.unwind(ctx, book, rollout)
	}
	if rollout.Fence.Zone != "" {
		if changed, err := a.keepFence(ctx, book, rollout); changed || err != nil {
			return acted, nil, err
		}
	}
	sight, err := a.Look(ctx, book, scopeOf(rollout))
	if err != nil {
		return verdict{}, nil, err
	}
	evacuating := rollout.Fence.Zone != "" && rollout.Stage == hold.Active
	if evacuating && !a.preparePools(ctx, book, rollout, sight) {
		return pending, nil, nil
	}

	var admission plan.Admission
	var queue *Queue
	decide := func(book *hold.Book) error {
		current := book.Find(rollout.Key)
		// The sight serves only the stage and the pools that it was gathered for.
		if !current.At(rollout.Stage) || !slices.Equal(current.Pools, rollout.Pools) {
			return errChanged
		}
		return sight.Decide(book, func(f *plan.Facts) {
			admission = f.Admit(current)
			queue = queueOf(f, current, admission)
		})
	}
	finished := func() bool {
		return admission.Pending+len(queue.Holds)+len(admission.FenceFaults) == 0 && !evacuating
	}
	// Most looks change nothing, and a rehearsal on a copy spares them the writers' queue.
	rehearsal := book.Clone()
	if err := decide(rehearsal); err != nil {
		return verdict{}, nil, err
	}
	// What is switched off stays so through a pause, though others may switch it on, as EKS does after a shift.
	keepsGuards := len(rollout.Guards) > 0 && book.Freeze == nil && !finished() && rollout.Fence.Zone == ""
	if keepsGuards || !evacuating && len(queue.Holds) > 0 && !admission.Halted {
		if safe, err := a.guard(ctx, book, rollout, sight); !safe {
			return pending, nil, err
		}
	}
	if finished() || !reflect.DeepEqual(rehearsal, book) {
		if needsFreshPools(rollout, rehearsal.Find(rollout.Key), finished()) {
			for _, ref := range rollout.Pools {
				if _, err := sight.RefreshSoon(ctx, ref); err != nil {
					return verdict{}, nil, err
				}
			}
		}
		if _, err := a.Ledger.Update(ctx, decide); err != nil {
			return verdict{}, nil, err
		}
	}
	if finished() {
		// Close knows a rollout's nodes by their annotations, and would miss a mark that has lost its own.
		queue.warnings = admission.Warnings
		return done, queue, a.applyMarks(ctx, rollout.Key, queue.Stage, admission.Marks)
	}
	if a.mark(ctx, rollout.Key, queue.Stage, admission.Marks) {
		return acted, nil, nil
	}
	v := blocked(admission.Blockers...)
	if len(admission.Marks) > 0 {
		v.soon = markEvery
	}
	if len(admission.FenceFaults) > 0 && a.markErr != nil {
		v.blockers = []status.Blocker{explain(a.markErr)}
	}
	return v, queue, nil
}

// scopeOf returns what a rollout's admission needs to know.
func scopeOf(rollout *hold.Rollout) observe.Scope {
	if rollout.Stage != hold.Restoring {
		return observe.Scope{Spec: rollout.Spec, Pools: rollout.Pools, Checks: true}
	}
	needsPool := func(h *hold.Hold) bool { return h.Surges() || h.Route == hold.Remove }
	if len(rollout.Fence.Added) == 0 && !slices.ContainsFunc(rollout.Holds, needsPool) {
		return observe.Scope{Spec: rollout.Spec, NodesOnly: true}
	}
	// A restore that removes machines can no more do without their pools than a scale-down can.
	return observe.Scope{Spec: spec.Spec{Checks: rollout.Spec.Checks}, Pools: rollout.Pools, Checks: true}
}

// needsFreshPools reports whether a turn must not rest on an old reading, which may list a machine that
// is gone or lack one that has come. That would end a rollout with work left, take a scale-down past
// its goal, or make a restore forget a machine.
func needsFreshPools(before, after *hold.Rollout, finished bool) bool {
	if before.Fence.Zone != "" {
		return len(after.Fence.Added) < len(before.Fence.Added)
	}
	return finished || before.Spec.To != nil
}

// mark writes marks, unless it has only just done so, and reports whether it succeeded. The ledger has
// the targets, so a failure holds up nothing but a fence.
func (a *admitter) mark(ctx context.Context, key hold.Key, stage hold.Stage, marks []plan.Marking) bool {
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

func queueOf(f *plan.Facts, rollout *hold.Rollout, admission plan.Admission) *Queue {
	q := &Queue{Stage: rollout.Stage, Tally: rollout.Tally, Halted: admission.Halted, Note: admission.Note}
	for _, h := range rollout.Holds {
		q.Holds, q.New = append(q.Holds, h.ID), append(q.New, TaskOf(h))
	}
	q.Fenced = rollout.Fencing() && admission.Pending+len(q.Holds)+len(admission.FenceFaults) == 0
	if rollout.Fencing() {
		staying := f.Staying(rollout)
		q.Staying, q.MoreStaying = staying[:min(len(staying), maxStaying)], max(0, len(staying)-maxStaying)
	}
	if q.Fenced {
		q.Note = rollout.Fence.Zone + " is fenced; " + plan.FenceCaveat
	}
	return q
}

// unwind follows an aborted rollout until its holds are undone.
func (r *Runner) unwind(ctx context.Context, book *hold.Book, rollout *hold.Rollout) (verdict, *Queue, error) {
	if err := r.Reopen(ctx, rollout.ID); err != nil {
		return verdict{}, nil, err
	}
	sight, err := r.Look(ctx, book, observe.Scope{Spec: rollout.Spec, Undoing: true})
	if err != nil {
		return verdict{}, nil, err
	}
	var v verdict
	var queue *Queue
	err = sight.Decide(book, func(f *plan.Facts) {
		halt := f.Halt(rollout)
		if queue = queueOf(f, rollout, plan.Admission{Halted: halt != nil}); halt != nil {
			v = blocked(*halt)
		}
		v.done = len(rollout.Holds) == 0
	})
	return v, queue, err
}

// Reopen lifts an aborted rollout's fence and target taints, so that pods on its spares can go back.
func (r *Runner) Reopen(ctx context.Context, id string) error {
	var marked []*corev1.Node
	key := mark.TargetKey(id)
	r.Cache.Read(func(c *snapshot.Cluster) {
		marked = slices.DeleteFunc(c.Nodes(), func(n *corev1.Node) bool { return !mark.HasAnyOfTarget(n, key) && !mark.HasAnyOfFence(n, id) })
	})
	aborted := func(book *hold.Book) bool { return book.Ended(id) || book.Rollout(id).At(hold.Aborting) }
	_, err := r.editNodes(ctx, names(marked), aborted, func(node *corev1.Node) { plan.Marking{}.Apply(node, id) })
	return err
}

func (r *Runner) applyMarks(ctx context.Context, key hold.Key, stage hold.Stage, marks []plan.Marking) error {
	if len(marks) == 0 {
		return nil
	}
	byNode := map[string]plan.Marking{}
	var nodes []string
	for _, m := range marks {
		byNode[m.Node], nodes = m, append(nodes, m.Node)
	}
	// A restore reverses the marks, so they hold only for the stage that they were decided in.
	unchanged := func(book *hold.Book) bool { return book.Find(key).At(stage) }
	version, err := r.editNodes(ctx, nodes, unchanged, func(node *corev1.Node) { byNode[node.Name].Apply(node, key.ID) })
	return errors.Join(err, r.marked(ctx, key, version, func(*hold.Rollout) {}))
}
