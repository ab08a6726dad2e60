package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/status"
)

// Node takes one node through the stages of its route. If its hold is revoked on the way, it undoes them.
func Node(ctx workflow.Context, in call.NodeInput, carried *nodeState) (status.Status, error) {
	steps, err := stages(in.Task)
	if err != nil {
		return status.Status{}, err
	}
	n, err := newNodeRun(ctx, in, carried, steps[0].step)
	for _, s := range steps {
		if err != nil || n.Revoked {
			break
		}
		err = n.do(s)
	}
	if err == nil && n.Revoked {
		err = n.do(undo)
	}
	return n.finish(err)
}

// do runs a stage's activity until it is done or the hold is revoked. The activity returns early
// whenever its blockers change, so that the workflow can show them as pauses.
func (n *nodeRun) do(s stage) error {
	n.enter(s)
	for !n.finished(s) {
		if historyIsLong(n.ctx) {
			return errContinue
		}
		n.Memo.PauseAfter = n.in.PauseAfter
		request := call.NodeRequest{Rollout: n.in.Rollout, Hold: n.in.Task.Hold, Memo: n.Memo}
		if s.needsWorkloads() {
			request.Workloads = n.Workloads
		}
		result, err := execute(restIf(n.ctx, n.Memo.Resting), n.in.Cluster, s.activity, s.summary, request)
		if err != nil {
			return err
		}
		n.note(result)
		if result.Revoked {
			n.Revoked = true
			return nil
		}
		if result.Done {
			n.Finished = append(n.Finished, s.activity.Name)
		}
		if result.Detached && !n.finished(detach) {
			n.Finished = append(n.Finished, detach.activity.Name)
		}
	}
	return nil
}
