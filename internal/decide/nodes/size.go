package nodes

import (
	"fmt"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
)

// SizeContested returns the pause for a pool whose size an outsider has lowered past repair, or nil.
func (f *Facts) SizeContested(state *pool.State) *status.Blocker {
	verdict := f.Ledger.JudgeSize(state, f.Now)
	if !verdict.Contested() {
		return nil
	}
	machines := state.Supplied()
	b := &status.Blocker{
		Reason: status.CompetingController, Objects: []string{string(state.Ref)},
		Message:  fmt.Sprintf("something else has lowered the desired capacity of %s to %d while it has %s", state.Ref, state.Size, text.Count(machines, "machine")),
		Remedies: []status.Remedy{status.FixBy("stop what writes the size, such as Terraform or an autoscaler, and put it back: " + state.KeepAllCommand)},
	}
	switch verdict {
	case ledger.SizeBelowStart:
		b.Message += fmt.Sprintf("; that is below the %d that it has without tidegate's replacements", machines-f.Ledger.Surge(state, f.Now))
		b.Remedies = append(b.Remedies, status.Abort("end the rollout; to shrink the pool with drains, put the size back and start a scale-down"))
	case ledger.SizeLoweredAgain:
		b.Message += "; tidegate has put it back once already"
		b.Remedies = append(b.Remedies, status.Resume("let tidegate put it back once more"), status.Abort("end the rollout, and remove its replacements"))
	default:
		b.Message += fmt.Sprintf("; its ceiling (%s) leaves no room to put it back", state.Ceiling.Limit)
		b.Remedies = []status.Remedy{status.FixBy(state.Ceiling.Remedy), status.Abort("end the rollout, and remove its replacements")}
	}
	return b
}
