package step

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidegate/tidegate/internal/hold"
	"github.com/tidegate/tidegate/internal/observe"
	"github.com/tidegate/tidegate/internal/plan"
	"github.com/tidegate/tidegate/internal/snapshot"
	"github.com/tidegate/tidegate/internal/spec"
	"github.com/tidegate/tidegate/internal/status"
)

// Command is a person's signal, with what the workflow knows about the pause that it answers.
type Command struct {
	Rollout hold.Key       `json:"rollout"`
	Signal  status.Signal  `json:"signal"`
	Payload status.Payload `json:"payload"`
	// At is when the workflow took the signal up, by Temporal's clock.
	At time.Time `json:"at,omitzero"`
	// Consent is what an approve allows.
	Consent string `json:"consent,omitempty"`
	// Nodes are those of the pauses that name the pod of a force.
	Nodes []string `json:"nodes,omitempty"`
}

// Reply is the fate of a Command.
type Reply struct {
	// Rejected is the cause, or empty if the command has taken effect.
	Rejected string `json:"rejected,omitempty"`
	// Budget is the rollout's own after a resume.
	Budget *spec.Budget `json:"budget,omitempty"`
}

// PauseTooLate is why a rollout that has been aborted rejects a pause.
const PauseTooLate = "the rollout is aborting; tidegate freeze stops that too"

// rejection is a command's fault, as opposed to a failure to carry it out.
type rejection string

func (r rejection) Error() string { return string(r) }

// Control writes a command to the ledger, where every step of the rollout sees it.
func (r *Runner) Control(ctx context.Context, cmd Command) (Reply, error) {
	var reply Reply
	var sight *observe.Sight
	book, err := r.Ledger.Read(ctx)
	if err == nil && cmd.Signal == status.SignalSkip {
		sight, err = r.lookForSkip(ctx, book, cmd)
	}
	change := func(book *hold.Book) error {
		rollout := book.Find(cmd.Rollout)
		if rollout == nil || rollout.Stage == hold.Closing {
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
			book.AllowRepairs(rollout.Pools)
		}
		if cmd.Signal == status.SignalSkip {
			return skip(sight, book, rollout, cmd.Payload)
		}
		return r.apply(rollout, cmd)
	}
	if err == nil {
		_, err = r.Ledger.Update(ctx, change)
	}
	if cause, rejected := errors.AsType[rejection](err); rejected {
		return Reply{Rejected: string(cause)}, nil
	}
	if err != nil && !explain(err).Wait {
		return Reply{Rejected: err.Error()}, nil
	}
	return reply, err
}

func (r *Runner) apply(rollout *hold.Rollout, cmd Command) error {
	switch cmd.Signal {
	case status.SignalPause:
		if rollout.Stage == hold.Aborting {
			return rejection(PauseTooLate)
		}
		rollout.Paused = &hold.Note{By: cmd.Payload.By, Reason: cmd.Payload.Reason, At: time.Now().UTC()}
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
		if rollout.Stage != hold.Restoring {
			rollout.Restore()
		}
	case status.SignalForce:
		return r.force(rollout, cmd)
	}
	return nil
}

// lookForSkip reads the rollout's pools, which say what machine a node is. A node that has a hold can be
// skipped without them.
func (r *Runner) lookForSkip(ctx context.Context, book *hold.Book, cmd Command) (*observe.Sight, error) {
	scope := observe.Scope{Undoing: true}
	if rollout := book.Find(cmd.Rollout); rollout != nil {
		scope.Spec = rollout.Spec
		if rollout.Working() && rollout.HoldOn(cmd.Payload.Node) == nil {
			scope.Pools = rollout.Pools
		}
	}
	return r.Look(ctx, book, scope)
}

// skip revokes the hold on a node. A target that has none gets one, so that one path unmarks both.
func skip(sight *observe.Sight, book *hold.Book, rollout *hold.Rollout, p status.Payload) error {
	var refused error
	err := sight.Decide(book, func(f *plan.Facts) {
		h := rollout.HoldOn(p.Node)
		if i := slices.IndexFunc(rollout.Holds, func(h *hold.Hold) bool {
			spare := f.Node(h.Spare)
			return spare != nil && spare.Name == p.Node && (h.Revoked != "" || h.SpareFailed)
		}); i >= 0 {
			h = rollout.Holds[i]
			h.Abandoned = true
		}
		nodeless := f.Nodeless(rollout)
		named := slices.IndexFunc(nodeless, func(m hold.Member) bool { return m.ID == p.Node })
		if h == nil && named >= 0 {
			h = rollout.HoldOnMachine(nodeless[named])
		}
		switch node := f.Cluster.Node(p.Node); {
		case h != nil:
			// A termination cannot be taken back, so all that a skip can do is to stop waiting.
			h.Abandoned = h.Abandoned || h.State == hold.Committed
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
		h.Revoke(hold.Skipped)
	})
	return errors.Join(err, refused)
}

func (r *Runner) force(rollout *hold.Rollout, cmd Command) error {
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
func (r *Runner) Abort(ctx context.Context, key hold.Key) error {
	_, err := r.Ledger.Update(ctx, func(book *hold.Book) error {
		if rollout := book.Find(key); rollout != nil {
			rollout.Abort()
		}
		return nil
	})
	return err
}
