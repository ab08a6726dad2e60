package input

import (
	"reflect"
	"strings"
)

// fieldHint is the Hint for a key that is not among keys. If it is a field of another part of the
// document, and no misspelling of one here, it says where the field belongs.
func (d Doc) fieldHint(key string, keys []string) string {
	homes := homesOf(key, d.root, "", "at the top level")
	if len(homes) == 0 || Nearest(key, keys) != "" {
		return Hint(key, keys)
	}
	return "it belongs " + strings.Join(homes, ", or ")
}

// homesOf describes each place that takes the key, in a struct type and in those below it. The
// struct is at path, which place describes.
func homesOf(key string, t reflect.Type, path, place string) []string {
	var homes []string
	for _, field := range Fields(t) {
		if field.Key == key {
			homes = append(homes, place)
		} else if fold(field.Key) == fold(key) {
			homes = append(homes, place+", as "+field.Key)
		}

		inner, innerPath := field.Type, fieldPath(path, field.Key)
		innerPlace := "under " + innerPath
		if inner.Kind() == reflect.Slice && !TakesOneMapping(inner) {
			innerPlace = "under an item of " + innerPath
		}
		for inner.Kind() == reflect.Slice || inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		if !isScalar(inner) {
			homes = append(homes, homesOf(key, inner, innerPath, innerPlace)...)
		}
	}
	return homes
}
