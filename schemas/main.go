// Command schemas writes the JSON Schemas for editors, from the types and their comments.
package main

//go:generate go run .

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/api/spec"
)

const (
	specFile   = "spec.schema.json"
	policyFile = "policy.schema.json"
)

func main() {
	files, err := generate()
	if err != nil {
		log.Fatal(err)
	}
	for name, data := range files {
		if err := os.WriteFile(name, data, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// generate returns each schema by its file's name.
func generate() (map[string][]byte, error) {
	comments, err := readComments("../internal/api/spec/*.go", "../internal/api/policy/*.go")
	if err != nil {
		return nil, err
	}
	specs, policies := comments.schema(reflect.TypeFor[spec.Spec]()), comments.schema(reflect.TypeFor[policy.Policy]())
	specs.Title, policies.Title = "tidegate spec", "tidegate policy"
	specs.Required, specs.AllOf = []string{"kind"}, kindRules()

	files := map[string][]byte{}
	for name, schema := range map[string]*jsonschema.Schema{specFile: specs, policyFile: policies} {
		schema.Schema = "http://json-schema.org/draft-07/schema#"
		schema.Comment = "Written by go generate ./schemas. Do not edit."
		data, err := json.MarshalIndent(schema, "", "  ")
		if err != nil {
			return nil, fmt.Errorf("encode %s: %w", name, err)
		}
		files[name] = append(data, '\n')
	}
	return files, nil
}
