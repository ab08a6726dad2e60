package spec

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/tidegate/tidegate/internal/api/input"
	"github.com/tidegate/tidegate/internal/api/text"
)

// Decode reads a spec strictly, validates it and applies every default. Kind is the workflow that
// received it, which the spec may leave out but not contradict; "" means a file, which must say.
func Decode(data []byte, kind Kind) (Spec, error) { return DecodeWith(data, nil, kind) }

// DecodeWith is Decode for a spec whose fields are overridden by those of a second document. That
// happens first, so a default that follows another field follows its override.
func DecodeWith(data, overrides []byte, kind Kind) (Spec, error) {
	s := Spec{Kind: kind}
	doc, err := input.Decode(data, &s)
	if err == nil {
		err = input.Override(doc, overrides, &s)
	}
	switch {
	case err != nil:
		return Spec{}, err
	case !s.Kind.Known():
		return Spec{}, doc.Errorf("kind", "is required; %s", input.Hint("", Kinds()))
	case kind != "" && s.Kind != kind:
		return Spec{}, doc.Errorf("kind", "is %s, but the workflow is %s", s.Kind, kind)
	}
	if err := s.validate(doc); err != nil {
		return Spec{}, err
	}
	s.applyDefaults()
	return s, nil
}

// applyDefaults fills the fields that are zero. A zero means "not given", because validate refuses an
// explicit one wherever the default differs.
func (s *Spec) applyDefaults() {
	s.PauseAfter = cmp.Or(s.PauseAfter, Duration(5*time.Minute))
	s.Budget.applyDefaults(s.Kind)
	if s.Kind.OnNodes() {
		s.StartFirst = cmp.Or(s.StartFirst, StartFirstAuto)
	}
	if applyOwn := s.Kind.definition().applyDefaults; applyOwn != nil {
		applyOwn(s)
	}
}

// Scope reads a field's tags: the kinds that take it, nil meaning all, and whether they require it.
func Scope(field input.Field) (kinds []string, needed bool) {
	switch tag := field.Tag.Get("kinds"); tag {
	case "":
	case "OnNodes":
		for _, kind := range Kinds() {
			if kind.OnNodes() {
				kinds = append(kinds, string(kind))
			}
		}
	default:
		kinds = strings.Split(tag, ",")
	}
	return kinds, field.Tag.Get("needed") == "true"
}

// checkScope refuses a field of T that belongs to another kind, and then one that this kind lacks.
func checkScope[T any](doc input.Doc, prefix, kind string) error {
	var missing error
	for _, field := range input.Fields(reflect.TypeFor[T]()) {
		kinds, needed := Scope(field)
		path := prefix + field.Key
		belongs := kinds == nil || slices.Contains(kinds, kind)
		switch {
		case !belongs && doc.Has(path):
			return doc.Errorf(path, "is a field of %s, not of %s", text.List(kinds, len(kinds)), kind)
		case belongs && needed && !doc.Has(path):
			missing = cmp.Or(missing, doc.Errorf(path, "is required for %s", kind))
		}
	}
	return missing
}
