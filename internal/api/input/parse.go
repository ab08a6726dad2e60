package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tidegate/tidegate/internal/api/text"
)

const (
	maxDepth  = 32
	maxValues = 100_000
	// maxSearched is the size up to which a syntax error is located by parsing again.
	maxSearched = 64 << 10
)

// parse returns the one document in data with its aliases resolved, or nil if there is none.
func parse(data []byte) (*yaml.Node, error) {
	if len(data) > MaxSize {
		return nil, ErrTooLarge
	}
	data, err := plainText(data)
	if err != nil {
		return nil, err
	}
	if json.Valid(data) {
		return parseJSON(data)
	}
	// Text copied from a web page has no-break spaces, which look like spaces and are not to a parser.
	data = bytes.ReplaceAll(data, []byte("\u00a0"), []byte(" "))
	// A JSON string cannot span lines, so a line that starts as a comment is one.
	if uncommented := commentLine.ReplaceAll(data, nil); json.Valid(uncommented) {
		return parseJSON(uncommented)
	}
	documents, err := parseYAML(data)
	switch {
	case err != nil:
		return nil, syntaxError(data, err)
	case len(documents) == 0:
		return nil, nil
	case len(documents) > 1:
		return nil, errorAt(documents[1].Line, "", "a second document starts here; give one at a time")
	}
	return documents[0], new(size).resolve(documents[0], 0)
}

// parseYAML returns the first two documents that are not empty.
func parseYAML(data []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for len(documents) < 2 {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if root := document.Content[0]; !isNull(root) {
			documents = append(documents, root)
		}
	}
	return documents, nil
}

// size measures a document as it would be with every alias written out.
type size struct{ values, bytes int }

func (s *size) add(node *yaml.Node, depth int) error {
	s.values++
	s.bytes += len(node.Value)
	switch {
	case depth > maxDepth:
		return errorAt(node.Line, "", "nested more than %d levels deep", maxDepth)
	case s.values > maxValues:
		return errorAt(node.Line, "", "more than %d values, counting those that aliases repeat", maxValues)
	case s.bytes > MaxSize:
		return errorAt(node.Line, "", "with its aliases expanded the text is %w", ErrTooLarge)
	}
	return nil
}

// resolve points each alias's parent at the anchored node. An alias of its own ancestor ends at maxDepth.
func (s *size) resolve(node *yaml.Node, depth int) error {
	if err := s.add(node, depth); err != nil {
		return err
	}
	// Unquoted, the label selector !spot is a tag on an empty value.
	if node.Style&yaml.TaggedStyle != 0 && !plainTag.MatchString(node.Tag) {
		return errorAt(node.Line, "", "YAML reads %s as a tag; put the value in quotes", Quote(node.Tag))
	}
	for i, child := range node.Content {
		if child.Kind == yaml.AliasNode {
			node.Content[i] = child.Alias
		}
		if err := s.resolve(node.Content[i], depth+1); err != nil {
			return err
		}
	}
	return nil
}

var (
	commentLine = regexp.MustCompile(`(?m)^[ \t]*(//|#).*`)
	plainTag    = regexp.MustCompile(`^!!(str|int|float|bool|null|map|seq|merge)$`)
	yamlMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	leadingTab  = regexp.MustCompile(`^ *\t`)
	bareSymbol  = regexp.MustCompile(`(: |- |\[|, ) *[*@%!&]`)
)

// syntaxError rewords the parser's error. The parser often gives the line of the enclosing block,
// or none, so the line is found as the shortest beginning of the text that fails in the same way.
func syntaxError(data []byte, cause error) error {
	match := yamlMessage.FindStringSubmatch(cause.Error())
	line, _ := strconv.Atoi(match[1]) // 0 when there is none
	problem := text.Clip(match[2], 120)
	if strings.HasPrefix(problem, "exceeded max depth") {
		return errorAt(line, "", "nested more than %d levels deep", maxDepth)
	}
	if len(data) <= maxSearched {
		lines := bytes.SplitAfter(data, newline)
		line = 1 + sort.Search(len(lines)-1, func(i int) bool {
			_, err := parseYAML(bytes.Join(lines[:i+1], nil))
			return err != nil && err.Error() == cause.Error()
		})
		problem += syntaxHint(lines[line-1])
	}
	return errorAt(line, "", "not valid YAML or JSON: %s", problem)
}

func syntaxHint(line []byte) string {
	switch {
	case leadingTab.Match(line):
		return "; indent with spaces, not tabs"
	case bytes.HasPrefix(line, []byte("```")):
		return "; remove the Markdown code fence"
	case bytes.Contains(line, []byte(" //")):
		return "; a comment starts with #"
	case bareSymbol.Match(line):
		return "; put a value that starts with *, @, %, ! or & in quotes"
	}
	return ""
}

func isNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}

// isBlank reports whether a value was left empty, which writing null is not.
func isBlank(node *yaml.Node) bool {
	return len(node.Content) == 0 && strings.TrimSpace(node.Value) == ""
}
