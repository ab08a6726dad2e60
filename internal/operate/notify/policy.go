package notify

import (
	"sync/atomic"

	"github.com/tidegate/tidegate/internal/api/policy"
)

// PolicyReader returns the policy that names the receivers.
type PolicyReader func() (*policy.Policy, error)

// LastValid returns a reader that falls back on the last valid policy that it has read. A broken policy pauses every
// rollout, and the receivers should hear of that before it is mended.
func LastValid(read PolicyReader) PolicyReader {
	var last atomic.Pointer[policy.Policy]
	return func() (*policy.Policy, error) {
		current, err := read()
		if err == nil {
			last.Store(current)
			return current, nil
		}
		if valid := last.Load(); valid != nil {
			return valid, nil
		}
		return nil, err
	}
}
