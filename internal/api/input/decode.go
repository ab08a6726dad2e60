package input

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Decode reads one YAML or JSON document into a struct, by its json tags. It sets only the fields
// that are given, and an empty document gives none. The same input always yields the same error.
//
// A value is read by the type of its field and not by how it was quoted. The types are structs,
// slices, pointers, string, int, bool, enumerations (see Choices) and encoding.TextUnmarshalers.
func Decode[T any](data []byte, into *T) (Doc, error) {
	root, err := parse(data)
	if err != nil {
		return Doc{}, err
	}
	if root == nil || isNull(root) || isBlank(root) && root.Kind == yaml.ScalarNode {
		root = &yaml.Node{Kind: yaml.MappingNode}
	}
	doc := Doc{lines: map[string]int{}, root: reflect.TypeFor[T]()}
	return doc, doc.value(root, "", reflect.ValueOf(into).Elem())
}

func (d Doc) value(node *yaml.Node, path string, into reflect.Value) error {
	switch {
	case into.Kind() == reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		return d.value(node, path, into.Elem())
	case into.Kind() == reflect.Slice:
		return d.list(node, path, into)
	case !isScalar(into.Type()):
		return d.mapping(node, path, into)
	case node.Kind != yaml.ScalarNode || isNull(node):
		return errorAt(node.Line, path, "expected a single value, not %s", describe(node))
	}
	if err := scalar(strings.TrimSpace(node.Value), into); err != nil {
		return &Error{Line: node.Line, Path: path, Err: err}
	}
	return nil
}

func isScalar(t reflect.Type) bool {
	return t.Kind() != reflect.Struct || reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func scalar(word string, into reflect.Value) (err error) {
	if parser, ok := reflect.TypeAssert[encoding.TextUnmarshaler](into.Addr()); ok {
		return parser.UnmarshalText([]byte(word))
	}
	switch into.Kind() {
	case reflect.String:
		if choices := Choices(into.Type()); choices != nil {
			word, err = Enum(word, choices)
		}
		into.SetString(word)
	case reflect.Int:
		var n int
		n, err = Int(word)
		into.SetInt(int64(n))
	case reflect.Bool:
		var b bool
		b, err = boolean(word)
		into.SetBool(b)
	default:
		err = fmt.Errorf("cannot decode into %s", into.Type())
	}
	return err
}

func (d Doc) list(node *yaml.Node, path string, into reflect.Value) error {
	items := node.Content
	switch {
	case node.Kind == yaml.SequenceNode:
	case TakesOneMapping(into.Type()):
		// An override changes the item that is there, and keeps its other fields.
		if into.Len() != 1 {
			into.Set(reflect.MakeSlice(into.Type(), 1, 1))
		} else if d.Has(itemPath(path, 0)) {
			path = itemPath(path, 0)
		}
		return d.value(node, path, into.Index(0))
	case node.Kind != yaml.ScalarNode || !isScalar(into.Type().Elem()):
		return errorAt(node.Line, path, "expected a list, not %s", describe(node))
	case strings.Contains(node.Value, ","):
		return errorAt(node.Line, path, `%s could be one item or several; write a list, as in ["a", "b"]`, Quote(node.Value))
	default:
		items = []*yaml.Node{node}
	}
	// An empty list stays nil, which is what it is again after a trip through JSON.
	into.SetZero()
	into.Grow(len(items))
	into.SetLen(len(items))
	for i, item := range items {
		d.lines[itemPath(path, i)] = item.Line
		if err := d.value(item, itemPath(path, i), into.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func (d Doc) mapping(node *yaml.Node, path string, into reflect.Value) error {
	entries, err := entriesOf(node, path)
	if err != nil {
		return err
	}
	fields := Fields(into.Type())
	var keys []string
	for _, field := range fields {
		keys = append(keys, field.Key)
	}
	for _, entry := range entries {
		key, line := entry.key.Value, entry.key.Line
		index := slices.Index(keys, key)
		if index < 0 {
			return errorAt(line, path, "unknown field %s; %s", Quote(key), d.fieldHint(key, keys))
		}
		field, at := fields[index], fieldPath(path, key)
		switch blank := isBlank(entry.value); {
		case blank && field.NonEmpty:
			return errorAt(line, at, "is empty; give it a value or leave it out")
		case isNull(entry.value), blank && field.Required:
			continue
		}
		d.lines[at] = line
		if err := d.value(entry.value, at, into.FieldByIndex(field.Index)); err != nil {
			return err
		}
	}
	for _, field := range fields {
		if at := fieldPath(path, field.Key); field.Required && !d.Has(at) {
			return d.Errorf(at, "is required")
		}
	}
	return nil
}

type entry struct{ key, value *yaml.Node }

// entriesOf returns a mapping's own entries, then those of a merge key that it does not override.
func entriesOf(node *yaml.Node, path string) ([]entry, error) {
	if node.Kind != yaml.MappingNode {
		return nil, errorAt(node.Line, path, `expected fields, as in {"name": "value"}, not %s`, describe(node))
	}
	var entries []entry
	var merged []*yaml.Node
	seen := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], pair[1]
		switch {
		case key.Kind != yaml.ScalarNode:
			return nil, errorAt(key.Line, path, "expected a field's name, not %s; is there a template still to be filled in?", describe(key))
		case seen[key.Value] > 0:
			return nil, errorAt(key.Line, path, "duplicate field %s; it is first given on line %d", Quote(key.Value), seen[key.Value])
		case key.Tag != "!!merge":
			entries = append(entries, entry{key, value})
		case value.Kind == yaml.SequenceNode:
			merged = value.Content
		default:
			merged = []*yaml.Node{value}
		}
		seen[key.Value] = key.Line
	}
	for _, source := range merged {
		inherited, err := entriesOf(source, path)
		if err != nil {
			return nil, err
		}
		for _, e := range inherited {
			if seen[e.key.Value] == 0 {
				seen[e.key.Value] = e.key.Line
				entries = append(entries, e)
			}
		}
	}
	return entries, nil
}

func describe(node *yaml.Node) string {
	switch {
	case node.Kind == yaml.MappingNode:
		return "a mapping"
	case node.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(node):
		return "an empty value"
	}
	return Quote(node.Value)
}
