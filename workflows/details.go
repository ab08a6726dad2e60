package workflows

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
)

// maxDetailed is how many pauses, nodes or signals the current details spell out.
const maxDetailed = 10

// details renders a status as Markdown. It uses no table, since the UI cuts off a table's last row.
func details(s status.Status, node bool) string {
	var b strings.Builder
	fmt.Fprintf(&b, "**%s**", s.Phase)
	if node {
		fmt.Fprintf(&b, ", for the rollout %s", text.Code(s.ID))
	} else if s.Phase != status.Planning {
		b.WriteString(": " + s.Progress.Line())
	}
	if last := len(s.Signals) - 1; last >= 0 && !s.Signals[last].Accepted {
		fmt.Fprintf(&b, "\n\n**The signal %s was rejected:** %s", text.Code(string(s.Signals[last].Name)), prose(s.Signals[last].Cause))
	}
	if s.Message != "" {
		b.WriteString("\n\n" + prose(s.Message))
	}
	for _, p := range s.Pauses[:min(len(s.Pauses), maxDetailed)] {
		fmt.Fprintf(&b, "\n\n### %s (pause %s)\n\n%s\n", prose(p.Subject()), p.ID, prose(p.Message))
		for _, remedy := range p.Remedies {
			b.WriteString("\n- " + remedyDetails(remedy))
		}
	}
	if more := max(0, len(s.Pauses)-maxDetailed) + s.MorePauses; more > 0 {
		fmt.Fprintf(&b, "\n\n%d more pauses are not shown.", more)
	}
	if s.Phase == status.Fenced {
		b.WriteString("\n\nTo open the zone again, send the signal `restore`.")
	}
	if s.Phase == status.Fenced || len(s.Pauses) > 0 {
		b.WriteString("\n\n*To send a signal: More Actions, Send a Signal. Choose its name, and paste any JSON as its Data.*")
	}
	section(&b, "Warnings", s.Warnings, prose)
	section(&b, "Nodes that were left", s.Left, func(n status.Left) string { return text.Code(n.Node) + ": " + prose(n.Cause) })
	section(&b, "In flight", s.Nodes, func(n status.Node) string {
		if n.WaitingFor == "" {
			return text.Code(n.Name) + ": " + string(n.Step)
		}
		return text.Code(n.Name) + ": " + string(n.Step) + "; " + prose(n.WaitingFor)
	})
	section(&b, "Staying in the zone", s.Staying, func(p status.Staying) string { return text.Code(p.Pod) + ": " + prose(p.Reason) })
	section(&b, "Signals", s.Signals[max(0, len(s.Signals)-maxDetailed):], func(r status.SignalRecord) string {
		if r.Accepted {
			return text.Code(string(r.Name)) + " accepted"
		}
		return text.Code(string(r.Name)) + " rejected: " + prose(r.Cause)
	})
	return b.String() + "\n"
}

// effectDetails renders what the work on a node has done. moved names some of the pods that were evicted.
func effectDetails(effects status.Effects, moved []string) string {
	var b strings.Builder
	if effects.Replacement != "" {
		fmt.Fprintf(&b, "\nIts replacement is %s.\n", text.Code(effects.Replacement))
	}
	if effects.Evicted > 0 {
		fmt.Fprintf(&b, "\n### Pods that moved (%d)\n\n", effects.Evicted)
	}
	for _, pod := range moved {
		b.WriteString("- " + text.Code(pod) + "\n")
	}
	return b.String()
}

var (
	clauseEnd = regexp.MustCompile(`[:;] `)
	// retyped is what the UI's renderer changes in spite of text.Markdown. It curls quotes, joins dashes
	// and dots, makes signs, fractions and mail links, and shows the backslash before an @ or an =.
	retyped = regexp.MustCompile(`["@]|^\s*=|\B'|'\B|--|\. ?\.|(?i:\((c|r|tm)\)|mailto:)|(^|[^/\w])\d+/\d+($|[^/\d])`)
)

// prose returns Markdown that the UI shows as s. A clause that it would retype is set as code, so
// that a command in a remedy can be pasted.
func prose(s string) string {
	var b strings.Builder
	s = text.Terminal(s)
	for s != "" {
		clause, end := s, ""
		if at := clauseEnd.FindStringIndex(s); at != nil { //workflowcheck:ignore Matching is deterministic.
			clause, end = s[:at[0]], s[at[0]:at[1]]
		}
		s = s[len(clause)+len(end):]
		if retyped.MatchString(clause) { //workflowcheck:ignore Matching is deterministic.
			b.WriteString(text.Code(clause) + end)
		} else {
			b.WriteString(text.Markdown(clause) + end)
		}
	}
	return b.String()
}

func remedyDetails(r status.Remedy) string {
	line := prose(r.Text)
	if r.Signal != "" {
		line += ": send the signal " + text.Code(string(r.Signal))
	}
	if r.Input != nil {
		payload, _ := json.Marshal(r.Input) //workflowcheck:ignore A struct's JSON is deterministic.
		line += " with " + text.Code(string(payload))
	}
	return line
}

func section[T any](b *strings.Builder, title string, items []T, line func(T) string) {
	if len(items) == 0 {
		return
	}
	b.WriteString("\n\n### " + title + "\n")
	for _, item := range items[:min(len(items), maxDetailed)] {
		b.WriteString("\n- " + line(item))
	}
	if len(items) > maxDetailed {
		b.WriteString("\n- and more")
	}
}
