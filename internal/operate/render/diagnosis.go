package render

import (
	"strings"

	"github.com/tidegate/tidegate/internal/api/text"
)

// Diagnosis is what doctor has found. Its JSON is a public contract.
type Diagnosis struct {
	// Findings has at least one for each check.
	Findings []Finding `json:"findings"`
}

// Finding is one outcome of one check.
type Finding struct {
	Check   string `json:"check"`
	Result  Result `json:"result"`
	Message string `json:"message"`
	// Fix is set for a warning or a failure. After its first colon comes a command, if there is one.
	Fix string `json:"fix,omitempty"`
}

// Result is how a check came out.
type Result string

// The results.
const (
	OK Result = "OK"
	// Warning is what stops only some rollouts, and Failed what stops them all or must be cleared up.
	Warning Result = "Warning"
	Failed  Result = "Failed"
	// Skipped means that the check needs something that another has found to be missing.
	Skipped Result = "Skipped"
)

// Count returns how many findings have a result.
func (d Diagnosis) Count(result Result) int {
	n := 0
	for _, f := range d.Findings {
		if f.Result == result {
			n++
		}
	}
	return n
}

// Page shows each finding with its fix.
func (d Diagnosis) Page() Page {
	const indent = len(Warning) + 2
	tones := map[Result]tone{Warning: notice, Failed: bad, Skipped: faint}
	var p Page
	for _, f := range d.Findings {
		p.add(0, tones[f.Result], "%-*s%s: %s", indent, f.Result, f.Check, f.Message)
		if action, command, found := strings.Cut(f.Fix, ": "); found {
			p.add(indent, plain, "- %s:", action)
			p.command(indent+4, command)
		} else if f.Fix != "" {
			p.add(indent, plain, "- %s", f.Fix)
		}
	}
	p.gap()
	if failed, warnings := d.Count(Failed), d.Count(Warning); failed+warnings > 0 {
		p.add(0, strong, "Found %s and %s.", text.Count(failed, "failure"), text.Count(warnings, "warning"))
	} else {
		p.add(0, good, "Found nothing wrong.")
	}
	return p
}
