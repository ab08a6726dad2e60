package input

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/tidegate/tidegate/internal/api/text"
)

const (
	maxQuoted = 64
	maxListed = 12
)

// Nearest returns the candidate that word is most likely a misspelling of, the first if several are
// as near, or "" if none is near. A word is near if it has one slip, or two in a long name, or is the
// candidate's beginning.
func Nearest[S ~string](word string, candidates []S) S {
	word = fold(text.Clip(word, 256))
	var best S
	bestDistance := 0
	for _, candidate := range candidates {
		folded := fold(string(candidate))
		distance := slips(word, folded)
		misspelt := distance <= min(allowedSlips(word), allowedSlips(folded))
		cutShort := len(ownName(word)) >= 4 && strings.HasPrefix(folded, word)
		if (misspelt || cutShort) && (best == "" || distance < bestDistance) {
			best, bestDistance = candidate, distance
		}
	}
	return best
}

// slips counts the letters that are wrong, missing or extra. Two neighbours that are swapped are one slip.
func slips(typed, meant string) int {
	distance := levenshtein.ComputeDistance(typed, meant)
	if distance != 2 || len(typed) != len(meant) {
		return distance
	}
	for i := range len(typed) - 1 {
		if typed[:i]+typed[i+1:i+2]+typed[i:i+1]+typed[i+2:] == meant {
			return 1
		}
	}
	return distance
}

// allowedSlips is how many slips leave a word recognisable.
func allowedSlips(word string) int {
	switch length := len(ownName(word)); {
	case length < 2:
		return 0
	case length < 8:
		return 1
	}
	return 2
}

// ownName drops a prefix such as nodepool/, which makes no two names alike.
func ownName(word string) string { return word[strings.LastIndex(word, "/")+1:] }

// Hint is what follows a complaint about an unknown word: `did you mean "x"?`, or else the choices.
func Hint[S ~string](word string, candidates []S) string {
	switch nearest := Nearest(word, candidates); {
	case nearest != "":
		return fmt.Sprintf("did you mean %q?", nearest)
	case len(candidates) == 0:
		return "there are none"
	case len(candidates) == 1:
		return "the only choice is " + text.Terminal(string(candidates[0]))
	}
	return "the choices are " + text.Terminal(text.List(candidates, maxListed))
}

// Enum returns the choice that word spells, in any letter case and with or without dashes.
func Enum[S ~string](word string, choices []S) (S, error) {
	folded := fold(word)
	for _, choice := range choices {
		if fold(string(choice)) == folded {
			return choice, nil
		}
	}
	return "", fmt.Errorf("unknown value %s; %s", Quote(word), Hint(word, choices))
}

// Quote shows a user's value in a message: quoted, short, and without the user, password or query
// of a URL, since a typo can put a URL in any field.
func Quote(value string) string {
	if query := strings.Index(value, "?"); query >= 0 && strings.Contains(value[query:], "=") {
		value = value[:query] + "?…"
	}
	if scheme, _, found := strings.Cut(value, "://"); found {
		value = scheme + "://…"
	} else if at := strings.LastIndex(value, "@"); at > 0 {
		value = "…" + value[at:]
	}
	return strconv.Quote(text.Clip(value, maxQuoted))
}

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

func fold(word string) string { return separators.Replace(strings.ToLower(word)) }
