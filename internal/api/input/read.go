// Package input is the one strict reader of YAML and JSON as people type and save them.
package input

import (
	"errors"
	"fmt"
	"io"
)

// MaxSize is the size in bytes of the largest input.
const MaxSize = 1 << 20

// ErrTooLarge is returned for input over MaxSize.
var ErrTooLarge = errors.New("larger than the limit of 1 MiB")

// ReadAll reads r to its end, but stops with ErrTooLarge as soon as it passes MaxSize.
func ReadAll(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return nil, fmt.Errorf("read input: %w", err)
	}
	if len(data) > MaxSize {
		return nil, ErrTooLarge
	}
	return data, nil
}
