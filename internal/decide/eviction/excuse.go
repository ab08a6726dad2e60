package eviction

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/api/ledger"
)

// Excuse records a person's consent to stop waiting for a workload, as an approve of PodsNotReady does.
func Excuse(r *ledger.Rollout, owner types.UID) {
	if !r.Approved(excuse(owner)) {
		r.Consents = slices.Concat(r.Consents, []string{excuse(owner)})
	}
}
