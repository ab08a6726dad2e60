package status_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/status"
)

// documented returns the names that begin the table rows of a page.
func documented(t *testing.T, page string) []string {
	t.Helper()
	text, err := os.ReadFile("../../../docs/" + page)
	require.NoError(t, err)
	var names []string
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)` \\|").FindAllStringSubmatch(string(text), -1) {
		names = append(names, row[1])
	}
	return names
}

func TestThePageOfPausesHasEveryReasonAndNoOther(t *testing.T) {
	source, err := parser.ParseFile(token.NewFileSet(), "reason.go", nil, 0)
	require.NoError(t, err)
	var reasons []string
	for node := range ast.Preorder(source) {
		if literal, ok := node.(*ast.BasicLit); ok {
			reasons = append(reasons, strings.Trim(literal.Value, `"`))
		}
	}

	require.Contains(t, reasons, string(status.PDBBlocked))
	assert.ElementsMatch(t, reasons, documented(t, "pauses.md"))
}

func TestThePageOfSignalsHasEverySignal(t *testing.T) {
	rows := documented(t, "signals.md")
	for _, signal := range status.Signals() {
		assert.Contains(t, rows, string(signal))
	}
}
