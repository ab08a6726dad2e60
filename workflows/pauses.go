package workflows

import (
	"slices"
	"strconv"
	"time"

	"github.com/tidegate/tidegate/internal/api/status"
)

// pause is a status.Pause with what the workflow needs to recognise it and to approve it.
type pause struct {
	status.Pause
	Key     string `json:"key"`
	Consent string `json:"consent,omitempty"`
	Behind  bool   `json:"behind,omitempty"`
}

// pauses are those that one workflow shows now.
type pauses struct {
	Open []pause `json:"open,omitempty"`
	// More counts the blockers that were left out.
	More int `json:"more,omitempty"`
	// Last is the number in the latest ID. It only grows, so a late approve cannot meet a new pause.
	Last int `json:"last,omitempty"`
}

// show replaces the open pauses. A blocker that was there before keeps its ID and its age.
func (p *pauses) show(blockers []status.Blocker, more int, prefix string, now time.Time) {
	var open []pause
	for _, b := range blockers {
		id, since := "", now
		if i := slices.IndexFunc(p.Open, func(old pause) bool { return old.Key == b.Key() }); i >= 0 {
			id, since = p.Open[i].ID, p.Open[i].Since
		} else {
			p.Last++
			id = prefix + strconv.Itoa(p.Last)
		}
		open = append(open, pause{Pause: b.Pause(id, since.UTC()), Key: b.Key(), Consent: b.Consent, Behind: b.Behind})
	}
	p.Open, p.More = open, more
}

func public(list []pause) []status.Pause {
	out := make([]status.Pause, len(list))
	for i, p := range list {
		out[i] = p.Pause
	}
	return out
}
