package render

import (
	"fmt"
	"slices"
)

// Live is a view that is drawn over its last frame. The zero Live has drawn nothing yet.
type Live struct{ shown Page }

// Frame returns what to write to a terminal so that it shows p in place of the last frame.
func (v *Live) Frame(s Screen, p Page) string {
	p = s.wrap(p)
	// The cursor cannot go back to rows that have scrolled off the screen.
	for len(p) > 2 && s.rows(p) >= s.Height {
		p = append(p[:len(p)-2], line{tone: faint, text: "and more"})
	}
	// Writing nothing keeps the selection of someone who is copying a command.
	if slices.Equal(p, v.shown) {
		return ""
	}
	back := ""
	if len(v.shown) > 0 {
		// The rows are counted at today's width, as a terminal that is resized wraps them again.
		back = fmt.Sprintf("\r\x1b[%dA\x1b[J", s.rows(v.shown))
	}
	v.shown = p
	return back + s.Text(p)
}
