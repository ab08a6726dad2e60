package call

import (
	"time"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pace"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
)

// Request asks for a step of a whole rollout.
type Request struct {
	Rollout ledger.Key `json:"rollout"`
	// Spec is for Open alone.
	Spec *spec.Spec `json:"spec,omitempty"`
	Memo Memo       `json:"memo"`
}

// AdmitRequest asks for a rollout's queue.
type AdmitRequest struct {
	Rollout ledger.Key `json:"rollout"`
	// LastHold is the highest hold ID that the caller knows of.
	LastHold int `json:"lastHold,omitempty"`
	// Stage is the rollout's stage as the workflow last saw it, so that Admit can report the end of a fence first.
	// It is empty in a call that an earlier release began.
	Stage ledger.Stage `json:"stage,omitempty"`
	// Abort repeats an abort that could not be written to the ledger when it arrived.
	Abort bool `json:"abort,omitempty"`
	Memo  Memo `json:"memo"`
	// Forecasted is the basis of the forecast that the caller has.
	Forecasted string `json:"forecasted,omitempty"`
}

// Admitted is the result of Admit. It is Done when the rollout has nothing more to do or undo.
type Admitted struct {
	Result
	// Queue is nil when the ledger could not be read, or no longer has the rollout.
	Queue *Queue `json:"queue,omitempty"`
}

// Queue is a rollout as the ledger has it.
type Queue struct {
	Stage ledger.Stage `json:"stage"`
	Tally ledger.Tally `json:"tally"`
	// Holds are the IDs of those in flight, and New describes the ones above the request's LastHold.
	Holds []int  `json:"holds,omitempty"`
	New   []Task `json:"new,omitempty"`
	// Kept counts the holds whose nodes are only kept. Nothing of them moves.
	Kept int `json:"-"`
	// Members counts the members of StatefulSets in flight.
	Members int `json:"members,omitempty"`

	// Left lists the nodes that are skipped.
	Left []status.Left `json:"left,omitempty"`

	Halted bool   `json:"halted,omitempty"`
	Note   string `json:"note,omitempty"`
	// Fenced means that an evacuation has moved all it can.
	Fenced      bool             `json:"fenced,omitempty"`
	Staying     []status.Staying `json:"staying,omitempty"`
	MoreStaying int              `json:"moreStaying,omitempty"`

	// Forecast is set if the request's Forecasted is out of date.
	Forecast *pace.Forecast `json:"forecast,omitempty"`
	Soaks    pace.Soaks     `json:"soaks,omitzero"`

	// Warnings are sent in the step's result, and so not here.
	Warnings []string `json:"-"`
}

// Command is a person's signal, with what the workflow knows about the pause that it answers.
type Command struct {
	Rollout ledger.Key     `json:"rollout"`
	Signal  status.Signal  `json:"signal"`
	Payload status.Payload `json:"payload"`
	// At is when the workflow took the signal up, by Temporal's clock.
	At time.Time `json:"at,omitzero"`
	// Consent is what an approve allows for its first pause, and MoreConsents for the others.
	Consent      string   `json:"consent,omitempty"`
	MoreConsents []string `json:"moreConsents,omitempty"`
	// Pause is the reason and message of the pause that a skip answers, if its node has one.
	Pause string `json:"pause,omitempty"`
	// Nodes are those of the pauses that name the pod of a force.
	Nodes []string `json:"nodes,omitempty"`
}

// Reply is the fate of a Command.
type Reply struct {
	// Rejected is the cause, or empty if the command has taken effect.
	Rejected string `json:"rejected,omitempty"`
	// Budget and StartFirst are the rollout's own after a resume that has changed them.
	Budget     *spec.Budget    `json:"budget,omitempty"`
	StartFirst spec.StartFirst `json:"startFirst,omitempty"`
}

// PauseTooLate is why a rollout that has been aborted rejects a pause.
const PauseTooLate = "the rollout is aborting; tidegate freeze stops that too"
