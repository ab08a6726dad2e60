package ledger_test

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module, moduleRoot = "github.com/tidegate/tidegate/", "../../.."

// checker type-checks this module from its source. Other imports fail, which is quick, and loses only their own types.
type checker struct {
	t        *testing.T
	files    *token.FileSet
	standard types.Importer
	packages map[string]*types.Package
	// assigned lists the places that assign a field of a hold.
	assigned []string
}

func (c *checker) Import(path string) (*types.Package, error) {
	dir, ours := strings.CutPrefix(path, module)
	switch {
	case path == "slices": // Its functions return holds.
		return c.standard.Import(path)
	case !ours:
		return nil, fs.ErrNotExist
	case c.packages[path] != nil:
		return c.packages[path], nil
	}
	names, err := filepath.Glob(filepath.Join(moduleRoot, dir, "*.go"))
	require.NoError(c.t, err)
	var files []*ast.File
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		file, err := parser.ParseFile(c.files, name, nil, parser.SkipObjectResolution)
		require.NoError(c.t, err)
		files = append(files, file)
	}
	info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
	c.packages[path], _ = (&types.Config{Importer: c, Error: func(error) {}}).Check(path, c.files, files, info)
	for _, file := range files {
		for node := range ast.Preorder(file) {
			if slices.ContainsFunc(assignedBy(node), func(target ast.Expr) bool { return partOfHold(info, target) }) {
				c.assigned = append(c.assigned, c.files.Position(node.Pos()).String())
			}
		}
	}
	return c.packages[path], nil
}

func assignedBy(node ast.Node) []ast.Expr {
	switch statement := node.(type) {
	case *ast.AssignStmt:
		return statement.Lhs
	case *ast.IncDecStmt:
		return []ast.Expr{statement.X}
	}
	return nil
}

func partOfHold(info *types.Info, target ast.Expr) bool {
	var whole ast.Expr
	switch part := target.(type) {
	case *ast.SelectorExpr:
		whole = part.X
	case *ast.IndexExpr:
		whole = part.X
	case *ast.StarExpr:
		whole = part.X
	default:
		return false
	}
	isHold := strings.TrimPrefix(types.TypeString(info.TypeOf(whole), nil), "*") == module+"internal/api/ledger.Hold"
	return isHold || partOfHold(info, whole)
}

func TestOnlyThisPackageAssignsAHoldsFields(t *testing.T) {
	files := token.NewFileSet()
	c := &checker{t: t, files: files, standard: importer.ForCompiler(files, "source", nil), packages: map[string]*types.Package{}}
	_, err := c.Import(module + "internal/api/ledger")
	require.NoError(t, err)
	require.NotEmpty(t, c.assigned, "the check must find the transitions' own assignments")

	c.assigned = nil
	for _, top := range []string{"activities", "internal", "starter", "worker", "workflows"} {
		require.NoError(t, fs.WalkDir(os.DirFS(moduleRoot), top, func(dir string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_, err = c.Import(module + dir)
			}
			return err
		}))
	}
	assert.Empty(t, c.assigned, "give the change a name, as a transition in package ledger")
}
