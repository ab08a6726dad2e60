package input

import (
	"errors"
	"fmt"

	"github.com/tidegate/tidegate/internal/api/text"
)

// Error is a fault at one place in the input.
type Error struct {
	// Line counts from 1. It is 0 when the fault has no line, such as a missing top-level field,
	// and OverrideLine when it is in an override.
	Line int
	// Path is the field, as in sets[1].name. It is empty for the document as a whole.
	Path string
	Err  error
}

// Error returns one line, as in `line 4: budget.maxZones: must be at least 1`.
func (e *Error) Error() string {
	message := e.Err.Error()
	if e.Path != "" {
		message = e.Path + ": " + message
	}
	if e.Line > 0 {
		message = fmt.Sprintf("line %d: %s", e.Line, message)
	}
	return text.Terminal(message)
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// WithoutLine drops the line from an error about a document that no person wrote, such as one made
// from flags. Any other error is returned as it is.
func WithoutLine(err error) error {
	if fault, ok := errors.AsType[*Error](err); ok {
		return &Error{Path: fault.Path, Err: fault.Err}
	}
	return err
}

func errorAt(line int, path, format string, args ...any) error {
	return &Error{Line: line, Path: path, Err: fmt.Errorf(format, args...)}
}
