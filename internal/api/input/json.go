package input

import (
	"bytes"
	"encoding/json"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// jsonReader builds YAML's tree from JSON. The YAML parser cannot be given JSON itself: it refuses
// the surrogate pairs that many encoders write, and treats some characters as line breaks.
type jsonReader struct {
	data   []byte
	tokens *json.Decoder
	offset int64 // the end of the last token
	line   int   // the line of offset
	size   size
}

func parseJSON(data []byte) (*yaml.Node, error) {
	reader := jsonReader{data: data, tokens: json.NewDecoder(bytes.NewReader(data)), line: 1}
	reader.tokens.UseNumber()
	return reader.value(0)
}

func (r *jsonReader) token() (json.Token, error) {
	token, err := r.tokens.Token()
	if err != nil {
		return nil, errorAt(r.line, "", "not valid JSON: %w", err)
	}
	r.line += bytes.Count(r.data[r.offset:r.tokens.InputOffset()], newline)
	r.offset = r.tokens.InputOffset()
	return token, nil
}

func (r *jsonReader) value(depth int) (*yaml.Node, error) {
	token, err := r.token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Line: r.line}
	switch token {
	case json.Delim('{'):
		node.Kind, node.Tag = yaml.MappingNode, "!!map"
	case json.Delim('['):
		node.Kind, node.Tag = yaml.SequenceNode, "!!seq"
	case nil:
		node.Tag, node.Value = "!!null", "null"
	default:
		node.Value = fmt.Sprint(token)
	}
	if err := r.size.add(node, depth); err != nil {
		return nil, err
	}
	if node.Kind == yaml.ScalarNode {
		return node, nil
	}
	for r.tokens.More() {
		child, err := r.value(depth + 1)
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, child)
	}
	_, err = r.token() // the closing bracket
	return node, err
}
