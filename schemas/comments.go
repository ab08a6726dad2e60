package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/tidegate/tidegate/internal/api/input"
)

// comments holds the comment of each struct field, by package.Type.Field.
type comments map[string]string

func readComments(patterns ...string) (comments, error) {
	found := comments{}
	for _, pattern := range patterns {
		names, err := filepath.Glob(pattern)
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", pattern, err)
		}
		for _, name := range names {
			file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
			if err != nil {
				return nil, fmt.Errorf("read comments: %w", err)
			}
			found.add(file)
		}
	}
	return found, nil
}

func (c comments) add(file *ast.File) {
	for node := range ast.Preorder(file) {
		declared, ok := node.(*ast.TypeSpec)
		if !ok {
			continue
		}
		if structure, ok := declared.Type.(*ast.StructType); ok {
			for _, field := range structure.Fields.List {
				for _, name := range field.Names {
					c[file.Name.Name+"."+declared.Name.Name+"."+name.Name] = field.Doc.Text()
				}
			}
		}
	}
}

// describe returns a field's comment on one line, starting with the name that users know.
func (c comments) describe(owner reflect.Type, field input.Field) string {
	words := strings.Fields(c[owner.String()+"."+field.Name])
	if len(words) > 0 && words[0] == field.Name {
		words[0] = field.Key
	}
	return strings.Join(words, " ")
}
