package nodes

import (
	"fmt"
	"slices"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/text"
)

// AbortWarnings says which nodes an aborted rollout leaves that its owner may not want.
func AbortWarnings(r *ledger.Rollout) []string {
	return slices.Concat(addedNodesThatStay(r), badNodesThatStay(r))
}

// addedNodesThatStay names the machines that a restore would have removed.
func addedNodesThatStay(r *ledger.Rollout) []string {
	var machines []string
	for _, m := range r.Fence.Added {
		machines = append(machines, m.ID+" in "+string(m.Pool))
	}
	if len(machines) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("the abort does not remove the %s that the evacuation added (%s); tidegate start scale-down removes what is no longer needed",
		text.Count(len(machines), "node"), text.List(machines, 3))}
}

// badNodesThatStay says what an abort could not take back from a rollout that stopped at a bad image.
func badNodesThatStay(r *ledger.Rollout) []string {
	replaced := r.Tally.Done - r.Canary.Uncounted
	if replaced <= 0 || !r.BlamesNewNodes() || !bringsNodes(r) {
		return nil
	}
	if r.ChangesPool() {
		return []string{fmt.Sprintf("the abort could not bring back %s, already terminated; to remove the new nodes that stay, move %s back into the old pool",
			text.Count(replaced, "old node"), r.Spec.Into)}
	}
	return []string{fmt.Sprintf("the abort could not bring back %s, already terminated; to remove the new nodes that stay, revert the template and start a new rollout",
		text.Count(replaced, "old node"))}
}
