package worker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

	rolloutsteps "github.com/tidegate/tidegate/activities/rollout"
	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/cluster/ledgerstore"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
	"github.com/tidegate/tidegate/internal/operate/roster"
)

// recoverForever undoes what the ledger holds for workflows that have closed: Terminate and
// timeouts run no code of ours. Every worker does this, and fixed workflow IDs prevent duplicates.
func (p *process) recoverForever(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if p.loop.Cache.ConfigMap(ledgerstore.Name) == nil {
			return
		}
		l, err := p.loop.Ledger(ctx)
		if err != nil {
			return // The rollouts show this as a pause.
		}
		for _, rollout := range l.Rollouts {
			if rollout.Home != "" && rollout.Home != p.loop.Home {
				continue
			}
			if err := p.recoverRollout(ctx, rollout); err != nil && ctx.Err() == nil {
				p.log.Warn("cannot check for closed workflows", zap.String("rollout", rollout.ID), zap.Error(err))
			}
		}
		if err := p.sweep(ctx, l); err != nil && ctx.Err() == nil {
			p.log.Warn("cannot clear the marks of closed workflows", zap.Error(err))
		}
	}, min(2*p.settings.PollInterval, 20*time.Second))
}

// sweep clears marks that landed after their rollout had been undone, from a worker that has died since.
// A rollout that this task queue did not run may be in another ledger, so its marks stay.
func (p *process) sweep(ctx context.Context, l *ledger.Ledger) error {
	strays := map[string][]string{}
	p.loop.Cache.Read(func(c *snapshot.Cluster) {
		for _, node := range c.Nodes() {
			for _, id := range mark.Rollouts(node) {
				if l.Rollout(id) == nil {
					strays[id] = append(strays[id], node.Name)
				}
			}
		}
	})
	for id := range p.rolloutSteps().StrayPods(l) {
		if l.Rollout(id) != nil {
			if err := p.rolloutSteps().PutBackStrays(ctx, id); err != nil {
				return err
			}
		} else if strays[id] == nil {
			strays[id] = []string{} // It has left pods, but no node.
		}
	}
	for id, nodes := range strays {
		info, err := p.queue.Latest(ctx, id)
		if err == nil && !roster.Open(info) && info.GetTaskQueue() == p.settings.TaskQueue {
			err = p.rolloutSteps().Sweep(ctx, id, nodes)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *process) recoverRollout(ctx context.Context, rollout *ledger.Rollout) error {
	info, err := p.queue.Latest(ctx, rollout.ID)
	if err != nil {
		return err
	}
	// A worker of another task queue may be running a different release, with workflows of its own.
	if info != nil && info.GetTaskQueue() != p.settings.TaskQueue && roster.Open(info) {
		return nil
	}
	// An old server leaves the first run out, and a record that cleanup has rebuilt has none.
	closed := !roster.Open(info) || cmp.Or(info.GetFirstRunId(), rollout.Run) != rollout.Run || rollout.Run == ""
	if closed {
		// A rollout that ends well leaves the ledger first, which the watch may not have shown yet.
		if l, err := p.loop.LedgerStore.Read(ctx); err != nil || l.Find(rollout.Key) == nil {
			return err
		}
		in := call.RecoverInput{Rollout: rollout.Key, Spec: rollout.Spec}
		in.Spec.Cluster = p.loop.ID
		options := client.StartWorkflowOptions{ID: call.RecoverID(rollout.ID), StaticSummary: "Undo " + text.Markdown(rollout.ID) + ", which closed without cleaning up"}
		if err := errors.Join(p.rolloutSteps().Abort(ctx, rollout.Key), start(ctx, p, options, call.RecoverWorkflow, in)); err != nil {
			return err
		}
	}
	for _, h := range rollout.Holds {
		if err := p.recoverNode(ctx, rollout, h); err != nil {
			return err
		}
	}
	return nil
}

// recoverNode skips a node whose workflow someone has ended, and starts that again to undo it.
func (p *process) recoverNode(ctx context.Context, rollout *ledger.Rollout, h *ledger.Hold) error {
	in := call.NodeInput{Cluster: p.loop.ID, Rollout: rollout.Key, Task: call.TaskOf(h), PauseAfter: rollout.Spec.PauseAfter.Std()}
	id := call.NodeID(rollout.ID, in.Task)
	info, err := p.queue.Latest(ctx, id)
	// A hold is in the ledger before its workflow starts, and an earlier rollout may have used the ID.
	if err != nil || info == nil || roster.Open(info) || info.GetCloseTime().AsTime().Before(rollout.Opened) {
		return err
	}
	held := false
	_, err = p.loop.LedgerStore.Update(ctx, func(l *ledger.Ledger) error {
		r := l.Find(rollout.Key)
		held = r != nil && r.Hold(h.ID) != nil
		if held && r.Working() && r.Hold(h.ID).State != ledger.Committed {
			r.Hold(h.ID).Revoke(ledger.Skipped)
			r.NoteLeft(h.Node, "its workflow was ended in Temporal")
		}
		return nil
	})
	if err != nil || !held {
		return err
	}
	options := client.StartWorkflowOptions{ID: id, TypedSearchAttributes: in.Attributes(), StaticSummary: "Recover " + text.Markdown(h.Node)}
	return start(ctx, p, options, call.NodeWorkflow, in)
}

func start[In call.NodeInput | call.RecoverInput](ctx context.Context, p *process, options client.StartWorkflowOptions, workflow string, in In) error {
	options.TaskQueue, options.WorkflowExecutionErrorWhenAlreadyStarted = p.settings.TaskQueue, true
	_, err := p.queue.ExecuteWorkflow(ctx, options, workflow, in)
	if _, running := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); running {
		return nil
	}
	if err == nil {
		p.log.Info("undoing the work of a closed workflow", zap.String("workflow", options.ID))
	}
	return err
}

func (p *process) rolloutSteps() *rolloutsteps.Steps { return &rolloutsteps.Steps{Loop: p.loop} }
