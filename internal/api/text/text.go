// Package text formats messages, and escapes user input for terminals, Markdown and shells.
package text

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Terminal returns s as one line that cannot move the cursor, change colours or reorder the text
// around it. A run of line breaks and tabs becomes a space; other unprintables are spelled out.
func Terminal(s string) string {
	var out strings.Builder
	for i, line := range strings.FieldsFunc(s, breaksLine) {
		if i > 0 {
			out.WriteByte(' ')
		}
		for _, r := range line {
			if unicode.IsGraphic(r) {
				out.WriteRune(r)
			} else {
				out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
			}
		}
	}
	return out.String()
}

func breaksLine(r rune) bool { return strings.ContainsRune("\t\n\v\f\r\u0085\u2028\u2029", r) }

// Markdown returns s as one line that renders as itself in a paragraph, list item or table cell.
func Markdown(s string) string {
	s = strings.TrimSpace(Terminal(s))
	digits := len(s) - len(strings.TrimLeft(s, "0123456789"))
	var out strings.Builder
	for i, r := range s {
		startsBlock := i == 0 && strings.ContainsRune("+-=", r) || i > 0 && i == digits && (r == '.' || r == ')')
		// GitHub's dialect makes links of bare addresses.
		startsLink := strings.HasPrefix(s[i:], "://") || r == '.' && strings.EqualFold(s[max(0, i-3):i], "www")
		if startsBlock || startsLink || strings.ContainsRune("\\`*_[]<>#|~&$@", r) {
			out.WriteByte('\\')
		}
		out.WriteRune(r)
	}
	return out.String()
}

// Code returns s as a Markdown code span that no backtick inside it can close. It is not for table
// cells, which end at a pipe even inside a span.
func Code(s string) string {
	s = Terminal(s)
	if s == "" {
		return "` `"
	}
	longest := 0
	for run := range strings.FieldsFuncSeq(s, func(r rune) bool { return r != '`' }) {
		longest = max(longest, len(run))
	}
	// A renderer strips one space from each end, unless there is nothing but spaces.
	if strings.Trim(s, "` ") != s && strings.Trim(s, " ") != "" {
		s = " " + s + " "
	}
	fence := strings.Repeat("`", longest+1)
	return fence + s + fence
}

// Shell returns s as one word of a POSIX shell command, quoted only if it needs to be.
func Shell(s string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789@%+=:,./_-"
	// zsh expands a leading "=".
	if s != "" && s[0] != '=' && strings.Trim(s, plain) == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// Clip shortens s to at most n characters, the last of which is then an ellipsis.
func Clip(s string, n int) string {
	if n <= 0 {
		return ""
	}
	if utf8.RuneCountInString(s) <= n {
		return s
	}
	return fmt.Sprintf("%.*s…", n-1, s) // A precision counts characters, not bytes.
}

// List names at most limit items, as in "a, b and c" or "a, b and 3 more".
func List[S ~string](items []S, limit int) string {
	limit = max(limit, 1)
	var words []string
	for _, item := range items[:min(limit, len(items))] {
		words = append(words, string(item))
	}
	if more := len(items) - limit; more > 0 {
		words = append(words, fmt.Sprintf("%d more", more))
	}
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	last := len(words) - 1
	return strings.Join(words[:last], ", ") + " and " + words[last]
}

// Count returns n with a regular noun in the right number, as in "1 pod" and "2 pods".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
