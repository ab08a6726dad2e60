// Package render lays out plans, statuses and budgets for a terminal or a pipe.
package render

import (
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/text/width"

	"github.com/tidegate/tidegate/internal/api/text"
)

// Page is a view before it is wrapped and coloured. It may hold user input as it is, since
// Screen.Text escapes every line.
type Page []line

type line struct {
	indent int
	tone   tone
	text   string
	// whole keeps a line from being wrapped, which would spoil a command or a table.
	whole bool
	// keep, if set, lets a line be clipped, to no fewer than this many characters.
	keep int
}

func (l *line) clip(width int) {
	if l.keep > 0 && width > 0 {
		l.text = text.Clip(l.text, max(l.keep, width-l.indent))
	}
}

// tone is the parameter of an ANSI colour sequence.
type tone string

const (
	plain  tone = ""
	strong tone = "1"
	faint  tone = "2"
	good   tone = "1;32"
	notice tone = "1;33"
	bad    tone = "1;31"
	typed  tone = "36"
)

// Line returns a page of one line.
func Line(format string, args ...any) Page {
	var p Page
	p.add(0, plain, format, args...)
	return p
}

func (p *Page) add(indent int, t tone, format string, args ...any) {
	*p = append(*p, line{indent: indent, tone: t, text: fmt.Sprintf(format, args...)})
}

func (p *Page) gap() {
	if len(*p) > 0 {
		*p = append(*p, line{})
	}
}

func (p *Page) command(indent int, command string) {
	*p = append(*p, line{indent: indent, tone: typed, text: command, whole: true})
}

// more notes what a list has left out, if anything.
func (p *Page) more(indent, count int) {
	if count > 0 {
		p.add(indent, faint, "and %d more", count)
	}
}

// table aligns rows of cells. A narrow screen clips the last cell of each row, but never to nothing.
func (p *Page) table(indent int, rows [][]string) {
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], columns(text.Terminal(cell)))
		}
	}
	for _, row := range rows {
		var out strings.Builder
		keep := 0
		for i, cell := range row {
			cell = text.Terminal(cell)
			keep = columns(out.String()) + 20
			out.WriteString(cell + strings.Repeat(" ", widths[i]-columns(cell)+2))
		}
		*p = append(*p, line{indent: indent, text: strings.TrimRight(out.String(), " "), whole: true, keep: keep})
	}
}

// titledTable adds a table as a section, unless it has no rows. It leaves out unlisted more.
func (p *Page) titledTable(title string, rows [][]string, unlisted int) {
	if len(rows) == 0 {
		return
	}
	p.gap()
	p.add(0, strong, "%s", title)
	p.table(2, rows)
	p.more(2, unlisted)
}

// list adds a counted title and the first few messages, unless there are none. The count includes unlisted more.
func (p *Page) list(t tone, title string, messages []string, unlisted int, d detail) {
	if len(messages) == 0 {
		return
	}
	total, shown := len(messages)+unlisted, first(messages, d.remarks)
	p.add(0, t, "%s (%d)", title, total)
	for _, message := range shown {
		p.add(2, plain, "%s", text.Clip(message, d.message))
	}
	p.more(2, total-len(shown))
}

// Screen is where a page is shown. The zero Screen is a pipe, which gets no colour and no wrapping.
type Screen struct {
	Width, Height int
	Colour        bool
}

// Text returns the page as it is written to the screen.
func (s Screen) Text(p Page) string {
	var out strings.Builder
	for _, l := range s.wrap(p) {
		if s.Colour && l.tone != plain {
			l.text = "\x1b[" + string(l.tone) + "m" + l.text + "\x1b[0m"
		}
		out.WriteString(strings.Repeat(" ", l.indent) + l.text + "\n")
	}
	return out.String()
}

// wrap makes each line inert, and breaks it at spaces. A longer word is left to the terminal.
func (s Screen) wrap(p Page) Page {
	var wrapped Page
	for _, l := range p {
		l.text = text.Terminal(l.text)
		l.clip(s.Width)
		if s.Width > 0 && !l.whole {
			words, hanging := strings.Split(l.text, " "), l.indent+2
			l.text = words[0]
			for _, word := range words[1:] {
				if l.indent+columns(l.text+" "+word) <= s.Width {
					l.text += " " + word
					continue
				}
				wrapped = append(wrapped, l)
				l.indent, l.text = hanging, word
			}
		}
		wrapped = append(wrapped, l)
	}
	return wrapped
}

// rows counts the rows that lines from wrap take up. The screen must have a width.
func (s Screen) rows(wrapped Page) int {
	rows := 0
	for _, l := range wrapped {
		rows += 1 + max(0, l.indent+columns(l.text)-1)/s.Width
	}
	return rows
}

func first[T any](items []T, n int) []T { return items[:min(n, len(items))] }

// columns returns how wide a terminal draws s.
func columns(s string) int {
	n := 0
	for _, r := range s {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}
