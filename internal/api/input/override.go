package input

import (
	"reflect"

	"go.yaml.in/yaml/v3"
)

// OverrideLine is the Line of an Error in a value that Override has set.
const OverrideLine = -1

// Override reads a second document, such as one made from flags, over what Decode has read. The
// fields that it gives replace those of the first, a list as a whole, and doc then has them too.
func Override[T any](doc Doc, data []byte, into *T) error {
	root, err := parse(data)
	if err != nil || root == nil {
		return err
	}
	markAsOverride(root)
	return doc.value(root, "", reflect.ValueOf(into).Elem())
}

func markAsOverride(node *yaml.Node) {
	node.Line = OverrideLine
	for _, child := range node.Content {
		markAsOverride(child)
	}
}
