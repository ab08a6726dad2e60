package workflows

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
)

// maxDetailed is how many pauses, nodes or signals the current details spell out.
const maxDetailed = 10

// display keeps what the Temporal UI shows in step with a status. Search attributes and the memo
// cost an event each, so they are written only when they change.
type display struct {
	attributes attributes
	memo       memo
	// node leaves the progress out, for a node's workflow.
	node bool
}

type attributes struct {
	phase   status.Phase
	reason  status.Reason
	cluster string
}

type memo struct {
	// pause is the leading pause's ID. Its wording is not compared, so a release may improve that.
	pause string
	phase status.Phase
	// tenths is the progress in coarse steps.
	tenths int
}

// show brings the UI up to date. more is Markdown that follows the status.
func (d *display) show(ctx workflow.Context, s status.Status, more string) {
	workflow.SetCurrentDetails(ctx, details(s, d.node)+more)

	now, remembered := attributes{phase: s.Phase, cluster: s.Cluster}, memo{}
	var leading *string
	if len(s.Pauses) > 0 {
		now.reason, remembered.pause = s.Pauses[0].Reason, s.Pauses[0].ID
		leading = new(text.Clip(text.Terminal(s.Pauses[0].Subject()+": "+s.Pauses[0].Message), 500))
	}
	if now != d.attributes {
		d.attributes = now
		d.report(ctx, workflow.UpsertTypedSearchAttributes(ctx, keyword(call.PhaseKey, string(now.phase)),
			keyword(call.ReasonKey, string(now.reason)), keyword(call.RolloutKey, s.ID), keyword(call.ClusterKey, s.Cluster)))
	}

	// Temporal's API takes a memo as a map of anything. A nil value removes its key.
	fields := map[string]any{status.PauseMemo: nil}
	if leading != nil {
		fields[status.PauseMemo] = *leading
	}
	if !d.node {
		remembered.phase, remembered.tenths = s.Phase, 10*s.Progress.Done/max(1, s.Progress.Total)
		fields[status.ProgressMemo] = s.Progress
	}
	if remembered != d.memo {
		d.memo = remembered
		d.report(ctx, workflow.UpsertMemo(ctx, fields))
	}
}

// report logs a failure to show something, which must not stop the work.
func (*display) report(ctx workflow.Context, err error) {
	if err != nil {
		workflow.GetLogger(ctx).Warn("cannot update what the UI shows", "error", err)
	}
}

func keyword(key temporal.SearchAttributeKeyKeyword, value string) temporal.SearchAttributeUpdate {
	if value == "" {
		return key.ValueUnset()
	}
	return key.ValueSet(value)
}

// details renders a status as Markdown. It uses no table, since the UI cuts off a table's last row.
func details(s status.Status, node bool) string {
	var b strings.Builder
	fmt.Fprintf(&b, "**%s**", s.Phase)
	p := s.Progress
	if node {
		fmt.Fprintf(&b, ", for the rollout %s", text.Code(s.ID))
	} else if s.Phase != status.Planning {
		fmt.Fprintf(&b, ": %d of %d done, %d in flight, %d skipped, %d failed", p.Done, p.Total, p.Active, p.Skipped, p.Failed)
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
		b.WriteString("\n\n*To send a signal: More Actions, Send a Signal, Custom. Type its name, and paste any JSON as its Data.*")
	}
	section(&b, "Warnings", s.Warnings, prose)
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
