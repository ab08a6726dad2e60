package render

import (
	"fmt"
	"slices"
	"time"

	"github.com/tidegate/tidegate/internal/api/status"
)

// Changes says what is new in a status since the one before, for a log. It is empty if nothing is.
func Changes(before, after status.Status, now time.Time) Page {
	var p Page
	event := func(format string, args ...any) {
		p.add(0, plain, "%s %s", now.UTC().Format(time.RFC3339), fmt.Sprintf(format, args...))
	}
	for _, r := range after.Signals {
		if !slices.ContainsFunc(before.Signals, func(o status.SignalRecord) bool { return o.At.Equal(r.At) && signal(o, 1) == signal(r, 1) }) {
			event("%s", signal(r, 1))
		}
	}
	for _, pause := range before.Pauses {
		// A pause may only have dropped off a list that is cut short, or off the memo.
		complete := after.MorePauses == 0 && !slices.ContainsFunc(after.Pauses, func(o status.Pause) bool { return o.ID == "" })
		if pause.ID != "" && complete && !slices.ContainsFunc(after.Pauses, func(o status.Pause) bool { return o.ID == pause.ID }) {
			event("pause %s has ended", pause.ID)
		}
	}
	for _, n := range after.Nodes {
		if !slices.ContainsFunc(before.Nodes, func(o status.Node) bool { return o.Name == n.Name && o.Step == n.Step }) {
			event("%s: %s", n.Name, n.Step)
		}
	}
	if line := state(after); line != state(before) {
		event("%s", line)
	}
	news := slices.DeleteFunc(slices.Clone(after.Pauses), func(pause status.Pause) bool {
		return slices.ContainsFunc(before.Pauses, func(o status.Pause) bool { return o.ID == pause.ID && o.Message == pause.Message })
	})
	for _, alike := range groupBy(news, remedyKey) {
		for _, pause := range alike {
			event("%s: %s", pauseTitle(pause, now), pause.Message)
		}
		p.remedies(after.ID, sharedRemedies(alike))
	}
	for _, warning := range after.Warnings {
		if !slices.Contains(before.Warnings, warning) {
			event("warning: %s", warning)
		}
	}
	if after.Phase == status.Fenced && before.Phase != status.Fenced {
		p.remedies(after.ID, []status.Remedy{{Text: "end the evacuation", Signal: status.SignalRestore}})
	}
	return p
}

func state(st status.Status) string {
	line := fmt.Sprintf("%s: %s", st.ID, st.Phase)
	if st.Progress.Total > 0 {
		line += ", " + progress(st.Progress)
	}
	if st.Message != "" {
		line += "; " + st.Message
	}
	return line
}
