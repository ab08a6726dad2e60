package spec

import (
	"errors"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/tidegate/tidegate/internal/status"
)

var errPending = errors.New("the decoder is not written yet")

// Decode reads a spec strictly and applies every default. Kind "" means a file.
func Decode(data []byte, kind Kind) (Spec, error) { return Spec{}, errPending }

// DecodeSignal reads a signal's payload strictly.
func DecodeSignal(name status.Signal, data []byte) (status.Payload, error) {
	return status.Payload{}, errPending
}

// WithBudget applies a resume's change.
func (s Spec) WithBudget(change status.BudgetChange) (Spec, error) { return s, errPending }

// Equal reports whether two specs ask for the same work.
func (s Spec) Equal(other Spec) bool { panic(errPending) }

// Selector returns NodeSelector parsed.
func (s Spec) Selector() labels.Selector { panic(errPending) }
