package nodes

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/api/ledger"
)

func TestAnAbortedEvacuationNamesTheNodesThatItAdded(t *testing.T) {
	r := &ledger.Rollout{}
	assert.Empty(t, AbortWarnings(r))

	r.Fence.Added = []ledger.Machine{{Pool: "asg/web", ID: "i-1"}}
	assert.Equal(t, []string{
		"the abort does not remove the 1 node that the evacuation added (i-1 in asg/web); tidegate start scale-down removes what is no longer needed",
	}, AbortWarnings(r))
}
