package spec

import "fmt"

// StartFirst says when a Deployment's successor is started, and awaited, before its pod is evicted.
type StartFirst string

const (
	// StartFirstAuto does it where the eviction would take the last ready pod.
	StartFirstAuto StartFirst = "Auto"
	// StartFirstAlways also does it where a PDB could otherwise never allow the eviction.
	StartFirstAlways StartFirst = "Always"
	// StartFirstNever evicts first.
	StartFirstNever StartFirst = "Never"
)

// Choices lists every value.
func (StartFirst) Choices() []StartFirst {
	return []StartFirst{StartFirstAuto, StartFirstAlways, StartFirstNever}
}

// WithStartFirst returns the spec as a resume signal changes it.
func (s Spec) WithStartFirst(value StartFirst) (Spec, error) {
	if !s.Kind.OnNodes() {
		return s, fmt.Errorf("startFirst: is a field of the rollouts that drain nodes, not of %s", s.Kind)
	}
	s.StartFirst = value
	return s, nil
}
