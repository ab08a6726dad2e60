package input

import (
	"reflect"
	"strings"
)

// Field is a struct field as the input spells it.
type Field struct {
	reflect.StructField
	// Key is the name in its json tag.
	Key string
	// Required is set by the tag input:"required": the field must have a value.
	Required bool
	// NonEmpty is set by the tag input:"nonempty": the field may be left out, but not left empty.
	// It is for filters, where a template's unset variable would otherwise widen the choice.
	NonEmpty bool
}

// Fields returns the fields of a struct type that have a json tag, in order.
func Fields(t reflect.Type) []Field {
	var fields []Field
	for field := range t.Fields() {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" {
			option := field.Tag.Get("input")
			fields = append(fields, Field{field, key, option == "required", option == "nonempty"})
		}
	}
	return fields
}

// TakesOneMapping reports whether a list of structs may be given as its only item, which it says by a method of this name.
func TakesOneMapping(t reflect.Type) bool {
	return t.Implements(reflect.TypeFor[interface{ TakesOneMapping() }]())
}

// Choices returns the values of an enumeration, which is a string type T with a method
// Choices() []T. It returns nil for any other type.
func Choices(t reflect.Type) []string {
	method := reflect.Zero(t).MethodByName("Choices")
	if t.Kind() != reflect.String || !method.IsValid() {
		return nil
	}
	var choices []string
	for _, choice := range method.Call(nil)[0].Seq2() {
		choices = append(choices, choice.String())
	}
	return choices
}
