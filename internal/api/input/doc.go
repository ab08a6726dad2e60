package input

import (
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"
)

// Doc remembers which fields a decoded document gave and where, so that validation can name the line.
// Its methods take paths such as budget.maxSurge and sets[1].name.
type Doc struct {
	lines map[string]int
	// root is the type of the whole document.
	root reflect.Type
}

// Has reports whether the document gave the field a value other than null.
func (d Doc) Has(path string) bool { return d.lines[path] != 0 }

// Errorf returns an Error at the field's line or, if it was not given, at that of what encloses it.
func (d Doc) Errorf(path, format string, args ...any) error {
	given := path
	for given != "" && !d.Has(given) {
		given = given[:max(0, strings.LastIndexAny(given, ".["))]
	}
	return errorAt(d.lines[given], path, format, args...)
}

// Wrap places err at a field. It returns nil for nil.
func (d Doc) Wrap(path string, err error) error {
	if err == nil {
		return nil
	}
	return d.Errorf(path, "%w", err)
}

// MaxLength refuses a value of more than limit characters.
func (d Doc) MaxLength(path, value string, limit int) error {
	if length := utf8.RuneCountInString(value); length > limit {
		return d.Errorf(path, "has %d characters; the limit is %d", length, limit)
	}
	return nil
}

// List validates the list at path: it has at most limit items, each passes check, and no two have
// the same name. Check is given the item's own path, may put the item in its standard form, and
// returns its name.
func List[T any](d Doc, path string, items []T, limit int, check func(path string, item *T) (string, error)) error {
	if len(items) > limit {
		return d.Errorf(path, "has %d items; the limit is %d", len(items), limit)
	}
	seen := map[string]bool{}
	for i := range items {
		name, err := check(itemPath(path, i), &items[i])
		if err != nil {
			return err
		}
		if seen[name] {
			return d.Errorf(itemPath(path, i), "%s is listed twice", Quote(name))
		}
		seen[name] = true
	}
	return nil
}

func itemPath(list string, index int) string { return fmt.Sprintf("%s[%d]", list, index) }

func fieldPath(parent, key string) string { return strings.TrimPrefix(parent+"."+key, ".") }
