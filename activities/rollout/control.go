package rollout

import (
	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/call"

	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/decide/nodes"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// rejection is a command's fault, as opposed to a failure to carry it out.
type rejection string

func (r rejection) Error() string { return string(r) }

// Control writes a command to the ledger, where every step of the rollout sees it.
func (r *Steps) Control(ctx context.Context, cmd call.Command) (call.Reply, error) {
	var reply call.Reply
	var sight *observe.Sight
	l, err := r.LedgerStore.Read(ctx)
	if err == nil && cmd.Signal == status.SignalSkip {
		sight, err = r.lookForSkip(ctx, l, cmd)
	}
	change := func(l *ledger.Ledger) error {
		rollout := l.Find(cmd.Rollout)
		if rollout == nil || rollout.Stage == ledger.Closing {
			return rejection("the rollout is ending")
		}
		// An attempt that Temporal has given up on may still be running.
		if cmd.At.Before(rollout.Commanded) {
			return rejection("a later signal has overtaken it")
		}
		rollout.Commanded = cmd.At
		if cmd.Signal == status.SignalResume && cmd.Payload.Budget != nil {
			changed, err := rollout.Spec.WithBudget(*cmd.Payload.Budget)
			if err != nil {
				return rejection(err.Error())
			}
			rollout.Spec, reply.Budget = changed, &changed.Budget
		}
		if cmd.Signal == status.SignalResume {
			l.AllowRepairs(rollout.Pools)
		}
		if cmd.Signal == status.SignalSkip {
			return skip(sight, l, rollout, cmd.Payload)
		}
		return r.apply(rollout, cmd)
	}
	if err == nil {
		_, err = r.LedgerStore.Update(ctx, change)
	}
	if cause, rejected := errors.AsType[rejection](err); rejected {
		return call.Reply{Rejected: string(cause)}, nil
	}
	if err != nil && !wait.Explain(err).Wait {
		return call.Reply{Rejected: err.Error()}, nil
	}
	return reply, err
}

func (r *Steps) apply(rollout *ledger.Rollout, cmd call.Command) error {
	switch cmd.Signal {
	case status.SignalPause:
		if rollout.Stage == ledger.Aborting {
			return rejection(call.PauseTooLate)
		}
		rollout.Paused = &ledger.Note{By: cmd.Payload.By, Reason: cmd.Payload.Reason, At: time.Now().UTC()}
		rollout.StopClocks(rollout.Paused.At)
	case status.SignalResume:
		rollout.Resume()
	case status.SignalApprove:
		if !rollout.Approved(cmd.Consent) {
			rollout.Consents = append(rollout.Consents, cmd.Consent)
		}
	case status.SignalAbort:
		rollout.Abort()
	case status.SignalRestore:
		if rollout.Fence.Zone == "" || !rollout.Working() {
			return rejection("only an evacuation that has not been aborted can be restored")
		}
		if rollout.Stage != ledger.Restoring {
			rollout.Restore()
		}
	case status.SignalForce:
		return r.force(rollout, cmd)
	}
	return nil
}

// lookForSkip reads the rollout's pools, which say what machine a node is. A node that has a hold can be
// skipped without them.
func (r *Steps) lookForSkip(ctx context.Context, l *ledger.Ledger, cmd call.Command) (*observe.Sight, error) {
	scope := observe.Scope{Undoing: true}
	if rollout := l.Find(cmd.Rollout); rollout != nil {
		scope.Spec = rollout.Spec
		if rollout.Working() && rollout.HoldOn(cmd.Payload.Node) == nil {
			scope.Pools = rollout.Pools
		}
	}
	return r.Look(ctx, l, scope)
}

// skip revokes the hold on a node. A target that has none gets one, so that one path unmarks both.
func skip(sight *observe.Sight, l *ledger.Ledger, rollout *ledger.Rollout, p status.Payload) error {
	var refused error
	err := sight.Decide(l, func(f *nodes.Facts) {
		h := rollout.HoldOn(p.Node)
		if i := slices.IndexFunc(rollout.Holds, func(h *ledger.Hold) bool {
			replacement := f.Node(h.Replacement)
			return replacement != nil && replacement.Name == p.Node && (h.Revoked != "" || h.ReplacementFailed)
		}); i >= 0 {
			h = rollout.Holds[i]
			h.Abandoned = true
		}
		nodeless := f.Nodeless(rollout)
		named := slices.IndexFunc(nodeless, func(m ledger.Machine) bool { return m.ID == p.Node })
		if h == nil && named >= 0 {
			h = rollout.HoldOnMachine(nodeless[named])
		}
		switch node := f.Cluster.Node(p.Node); {
		case h != nil:
			// A termination cannot be taken back, so all that a skip can do is to stop waiting.
			h.Abandoned = h.Abandoned || h.State == ledger.Committed
		case rollout.Working() && node != nil && f.IsTarget(rollout, node):
			h = f.NewHold(rollout, node)
			rollout.Add(h)
		case rollout.Working() && named >= 0:
			rollout.SkipMachine(nodeless[named])
			return
		default:
			refused = rejection(fmt.Sprintf("%q is not a node that this rollout still has to do", p.Node))
			return
		}
		h.Revoke(ledger.Skipped)
	})
	return errors.Join(err, refused)
}

func (r *Steps) force(rollout *ledger.Rollout, cmd call.Command) error {
	p, err := r.Policy()
	if err != nil {
		return err
	}
	if !p.AllowForce {
		return rejection("force needs allowForce: true in the policy")
	}
	refused := error(rejection(fmt.Sprintf("%q is not a pod that blocks this rollout", cmd.Payload.Pod)))
	namespace, name, _ := strings.Cut(cmd.Payload.Pod, "/")
	r.Cache.Read(func(c *snapshot.Cluster) {
		// A pause also names pods on other nodes, as its root cause. Those are not ours to delete.
		if pod := c.Pod(namespace, name); pod != nil && pod.Spec.NodeName != "" && slices.Contains(cmd.Nodes, pod.Spec.NodeName) {
			if refused = nil; !slices.Contains(rollout.Forced, pod.UID) {
				rollout.Forced = append(rollout.Forced, pod.UID)
			}
		}
	})
	return refused
}

// Abort revokes all of a rollout's holds. A rollout that the ledger does not have needs nothing.
func (r *Steps) Abort(ctx context.Context, key ledger.Key) error {
	_, err := r.LedgerStore.Update(ctx, func(l *ledger.Ledger) error {
		if rollout := l.Find(key); rollout != nil {
			rollout.Abort()
		}
		return nil
	})
	return err
}
