package workflows

import (
	"errors"
	"slices"
	"time"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/input"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pace"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
)

// errContinue unwinds a workflow that is about to continue as new.
var errContinue = errors.New("the history is long")

// rolloutState is all that a rollout carries across continue-as-new. Its JSON is kept for good.
type rolloutState struct {
	Key ledger.Key `json:"key"`
	// Spec is nil until it has been decoded.
	Spec    *spec.Spec `json:"spec,omitempty"`
	Started time.Time  `json:"started"`
	// Opened is set once the rollout is in the ledger, and Drained once it has no more to do or undo.
	Opened  bool `json:"opened,omitempty"`
	Drained bool `json:"drained,omitempty"`
	Abort   bool `json:"abort,omitempty"`

	// Queue is the ledger's view as last seen, and LastHold the newest hold that has a workflow.
	Queue    call.Queue  `json:"queue"`
	LastHold int         `json:"lastHold,omitempty"`
	Nodes    nodeEntries `json:"nodes,omitempty"`

	Memo     call.Memo             `json:"memo"`
	Pauses   pauses                `json:"pauses"`
	PauseIDs []pauseID             `json:"names,omitempty"`
	Signals  []status.SignalRecord `json:"signals,omitempty"`

	Warnings []string `json:"warnings,omitempty"`

	Pace pace.Tracker `json:"pace,omitzero"`
}

// rollout is what the workflows of all kinds share: opening and closing, signals and status.
type rollout struct {
	rolloutState
	// ctx outlives a Cancel, which only asks for an abort; outer is the one that Cancel ends.
	ctx, outer workflow.Context
	inbox      inbox
	display    display
	journal    journal
	// early has the reports that came before their holds were known, as they do after a reset.
	early map[int]report
	// singleRun rules out continue-as-new.
	singleRun bool
	// interrupt cancels the activity that the main loop is waiting for.
	interrupt workflow.CancelFunc
	// resting is set if that activity was started with rare heartbeats.
	resting bool

	// These are set once the outcome is known.
	end     status.Phase
	ended   time.Time
	failure string
}

func newRollout(ctx workflow.Context, carried *rolloutState) *rollout {
	r := &rollout{outer: ctx, interrupt: func() {}, early: map[int]report{}}
	r.ctx, _ = workflow.NewDisconnectedContext(ctx)
	if info := workflow.GetInfo(ctx); carried != nil && carried.Spec != nil {
		r.rolloutState = *carried
		r.display.timeline.left = r.Queue.Left
	} else {
		r.Key, r.Started = ledger.Key{ID: info.WorkflowExecution.ID, Run: info.FirstRunID}, workflow.Now(ctx)
	}
	return r
}

// run takes a rollout from its input to its result. The main step is the part that depends on its kind.
func (r *rollout) run(raw converter.RawValue, step mainStep) (status.Status, error) {
	if err := workflow.SetQueryHandler(r.ctx, status.Query, func() (status.Status, error) { return r.status(), nil }); err != nil {
		return status.Status{}, err
	}
	if err := workflow.SetQueryHandler(r.ctx, status.JournalQuery, func() (status.Journal, error) { return r.journal.Journal, nil }); err != nil {
		return status.Status{}, err
	}
	r.listen()
	r.publish()

	err := r.prepare(raw)
	if err == nil {
		err = r.open()
	}
	if err == nil && r.Opened && !r.Drained {
		// A pause that was sent with the start must be in the ledger before anything is admitted.
		r.awaitQuiet()
		err = r.repeat(step)
	}
	if err == nil {
		err = r.close()
	}
	if errors.Is(err, errContinue) {
		r.awaitQuiet()
		return status.Status{}, workflow.NewContinueAsNewError(r.ctx, workflow.GetInfo(r.ctx).WorkflowType.Name, struct{}{}, &r.rolloutState)
	}
	return r.finish(err)
}

func (r *rollout) prepare(raw converter.RawValue) error {
	if r.Spec != nil {
		return nil
	}
	data := raw.Payload().GetData()
	if len(data) > input.MaxSize {
		return temporal.NewNonRetryableApplicationError("the spec is "+input.ErrTooLarge.Error(), call.InvalidSpec, nil)
	}
	s, err := execute(r.ctx, "", call.Prepare, "Check the spec and apply its defaults", call.RawSpec{Kind: r.kind(), Text: string(data)})
	if err == nil {
		r.Spec = &s
		r.publish()
	}
	return err
}

func (r *rollout) open() error {
	for !r.Opened && !r.Abort {
		result, err := await(r, call.Open, "Choose and mark the targets", call.Request{Rollout: r.Key, Spec: r.Spec, Memo: r.memo()})
		if temporal.IsCanceledError(err) {
			continue
		}
		if err != nil {
			return err
		}
		r.Opened = result.Done
		if err := r.note(result); err != nil {
			return err
		}
	}
	return nil
}

func (r *rollout) close() error {
	r.Drained = true
	for {
		result, err := execute(restIf(r.ctx, r.Memo.Resting), r.Spec.Cluster, call.Close, "Remove the marks and put settings back", call.Request{Rollout: r.Key, Memo: r.memo()})
		r.warn(result.Warnings)
		// What kept a rollout from opening must not keep it from ending. Recovery takes any remains.
		if err != nil || result.Done || !r.Opened {
			return err
		}
		if err := r.note(result); err != nil {
			return err
		}
	}
}

// warn adds the warnings that the status does not have yet.
func (r *rollout) warn(warnings []string) {
	for _, warning := range warnings {
		if !slices.Contains(r.Warnings, warning) && len(r.Warnings) < maxListed {
			r.Warnings = append(r.Warnings, warning)
		}
	}
}

func (r *rollout) finish(err error) (status.Status, error) {
	errorType := "RolloutFailed"
	app, isApp := errors.AsType[*temporal.ApplicationError](err)
	switch {
	case isApp:
		r.end, r.failure, errorType = status.Failed, app.Message(), app.Type()
	case err != nil:
		r.end, r.failure = status.Failed, err.Error()
	case r.Abort:
		r.end = status.Aborted
	case r.Queue.Tally.Skipped > 0:
		r.end = status.Partial
	default:
		r.end = status.Completed
	}
	r.Nodes, r.Queue.Note, r.ended = nil, "", workflow.Now(r.ctx).UTC()
	r.Pauses.Open, r.Pauses.More = nil, 0
	r.awaitQuiet()
	r.publish()
	if err != nil {
		return status.Status{}, temporal.NewNonRetryableApplicationError(r.failure, errorType, nil, r.status())
	}
	return r.status(), nil
}

// await runs an activity of the main loop, which an abort may interrupt.
func await[In, Out any](r *rollout, a call.Activity[In, Out], summary string, request In) (Out, error) {
	ctx, cancel := workflow.WithCancel(r.ctx)
	defer cancel()
	r.interrupt, r.resting = cancel, r.mayRest()
	return execute(restIf(ctx, r.resting), r.Spec.Cluster, a, summary, request)
}

// mayRest reports whether the main loop has been quiet for a while, and no node moves either.
func (r *rollout) mayRest() bool {
	if !r.Memo.Resting {
		return false
	}
	phase := r.phase(len(r.reportedPauses()) > 0)
	return phase == status.Paused || phase == status.Fenced
}

// note shows what a step of the main loop has reported. It returns errContinue if the history is long.
func (r *rollout) note(result call.Result) error {
	r.Memo = result.Memo
	r.Pauses.show(result.Blockers, result.More, "p", workflow.Now(r.ctx))
	r.publish()
	if r.mustContinue() {
		return errContinue
	}
	return nil
}

func (r *rollout) mustContinue() bool { return !r.singleRun && historyIsLong(r.ctx) }

func (r *rollout) memo() call.Memo {
	memo := r.Memo
	memo.PauseAfter = r.Spec.PauseAfter.Std()
	return memo
}

// awaitQuiet waits until no signal is unread or half handled.
func (r *rollout) awaitQuiet() {
	reports := workflow.GetSignalChannel(r.ctx, call.ReportSignal)
	// The context is disconnected, so the wait cannot fail.
	_ = workflow.Await(r.ctx, func() bool { return r.inbox.idle() && reports.Len() == 0 && !r.cancelPending() })
}

func (r *rollout) kind() spec.Kind {
	if r.Spec != nil {
		return r.Spec.Kind
	}
	return spec.Kind(workflow.GetInfo(r.ctx).WorkflowType.Name)
}
