package policy

import (
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tidegate/tidegate/internal/api/input"
)

// Selector is a compiled label selector. The zero Selector is one that was not given.
type Selector struct{ compiled labels.Selector }

// IsZero reports whether the selector was not given.
func (s Selector) IsZero() bool { return s.compiled == nil }

// Matches reports whether the selector was given and matches these labels.
func (s Selector) Matches(set map[string]string) bool {
	return !s.IsZero() && s.compiled.Matches(labels.Set(set))
}

// String returns the selector as kubectl takes it.
func (s Selector) String() string {
	if s.IsZero() {
		return ""
	}
	return s.compiled.String()
}

// MarshalText writes what String returns.
func (s Selector) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText compiles a selector.
func (s *Selector) UnmarshalText(data []byte) (err error) {
	s.compiled, err = input.Selector(string(data))
	return err
}
