package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
)

// pauses shows pauses in groups that have the same reason and remedies, and counts by reason those that it leaves out.
// With a zero now, it does not say how long they have lasted.
func (p *Page) pauses(id string, pauses []status.Pause, d detail, now time.Time) {
	groups := eachReasonFirst(groupBy(pauses, remedyKey))
	shown := first(groups, d.groups)
	for _, group := range shown {
		p.group(id, group, d, now)
	}
	var others []string
	for _, alike := range groupBy(slices.Concat(groups[len(shown):]...), func(pause status.Pause) string { return string(pause.Reason) }) {
		others = append(others, fmt.Sprintf("%d %s", len(alike), alike[0].Reason))
	}
	if len(others) > 0 {
		p.add(2, notice, "and more: %s", strings.Join(others, ", "))
	}
}

// eachReasonFirst moves the first group of each reason to the front, so that one reason cannot crowd out the others.
func eachReasonFirst(groups [][]status.Pause) [][]status.Pause {
	var leading, rest [][]status.Pause
	seen := map[status.Reason]bool{}
	for _, group := range groups {
		if reason := group[0].Reason; seen[reason] {
			rest = append(rest, group)
		} else {
			seen[reason] = true
			leading = append(leading, group)
		}
	}
	return append(leading, rest...)
}

// group gives each cause one line, and the remedies once. An approve command names only the pauses that are shown.
func (p *Page) group(id string, group []status.Pause, d detail, now time.Time) {
	lead := group[0]
	if len(group) == 1 {
		p.add(2, notice, "%s", pauseTitle(lead, now))
		p.add(4, plain, "%s", text.Clip(lead.Message, d.message))
		p.remedies(id, lead.Remedies)
		return
	}

	title := fmt.Sprintf("%s (%d)", lead.Reason, len(group))
	if lead.ID != "" && !lead.AutoResume {
		title += ", waits for a person"
	}
	p.add(2, notice, "%s", title)
	var named []status.Pause
	left := len(group)
	for _, cause := range first(groupBy(group, causeKey), d.causes) {
		p.add(4, plain, "%s%s", causeLabel(cause, d.causes, now), text.Clip(cause[0].Message, d.message))
		named = append(named, first(cause, d.causes)...)
		left -= len(cause)
	}
	p.more(4, left)
	p.remedies(id, sharedRemedies(named))
}

// causeLabel begins a cause's line, as in "p1 on a and p2 on b, for 2m: ". It names at most limit pauses.
func causeLabel(cause []status.Pause, limit int, now time.Time) string {
	var names []string
	since := cause[0].Since
	for _, pause := range cause {
		name := cmp.Or(pause.ID, pause.Node)
		if pause.ID != "" && pause.Node != "" {
			name = pause.ID + " on " + pause.Node
		}
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
		if pause.Since.Before(since) {
			since = pause.Since
		}
	}
	if len(names) == 0 {
		return ""
	}
	return text.List(names, limit) + forHowLong(since, now) + ": "
}

// forHowLong says how long a pause has lasted, as in ", for 2m". It is empty if now is zero.
func forHowLong(since, now time.Time) string {
	if now.IsZero() {
		return ""
	}
	return ", for " + age(since, now)
}

// causeKey is the same for pauses with one cause. A PDB is one cause whichever of its pods a message names.
func causeKey(pause status.Pause) string {
	for _, object := range pause.Objects {
		if pause.Reason == status.PDBBlocked && strings.HasPrefix(object, "poddisruptionbudget/") {
			return object
		}
	}
	return pause.Message
}

// remedyKey is the same for pauses whose reason and remedies differ only in the pause, node or pod that a command names.
func remedyKey(pause status.Pause) string {
	key := fmt.Sprintf("%q %t", pause.Reason, pause.AutoResume)
	for _, r := range pause.Remedies {
		in := ptr.Deref(r.Input, status.Payload{})
		in.Pause, in.Node, in.Pod = "", "", ""
		r.Input = &in
		key += fmt.Sprintf(" %q %q", r.Text, signalCommand("", r))
	}
	return key
}

// sharedRemedies returns the remedies of pauses that have the same remedyKey. One approve takes them all.
// skip and force take one node or pod, so they get a placeholder where those differ.
func sharedRemedies(pauses []status.Pause) []status.Remedy {
	shared := slices.Clone(pauses[0].Remedies)
	for i := range shared {
		in := ptr.Deref(shared[i].Input, status.Payload{})
		for _, pause := range pauses {
			own := ptr.Deref(pause.Remedies[i].Input, status.Payload{})
			if own.Pause != "" {
				in.Pauses = append(in.Pauses, own.Pause)
			}
			if own.Node != in.Node {
				in.Node = "NODE"
			}
			if own.Pod != in.Pod {
				in.Pod = "NS/POD"
			}
		}
		if in.Pause == "" && len(pauses) > 1 {
			in.Pause = "PAUSE..." // A plan's blockers have no IDs yet.
		}
		shared[i].Input = &in
	}
	return shared
}

// groupBy gathers the items that have the same key, in the order in which the keys first appear.
func groupBy[T any](items []T, key func(T) string) [][]T {
	var groups [][]T
	index := map[string]int{}
	for _, item := range items {
		k := key(item)
		if _, known := index[k]; !known {
			index[k] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], item)
	}
	return groups
}
