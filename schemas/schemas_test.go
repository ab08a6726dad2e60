package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/tidegate/tidegate/internal/api/policy"
	"github.com/tidegate/tidegate/internal/api/spec"
)

var references = map[string]string{specFile: "../docs/specs.md", policyFile: "../docs/policy.md"}

func read(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(name)
	require.NoError(t, err)
	return data
}

func load(t *testing.T, name string) *jsonschema.Schema {
	t.Helper()
	var schema jsonschema.Schema
	require.NoError(t, json.Unmarshal(read(t, name), &schema))
	return &schema
}

func validate(t *testing.T, schemaFile string, document []byte) error {
	t.Helper()
	resolved, err := load(t, schemaFile).Resolve(nil)
	require.NoError(t, err)
	var value any
	require.NoError(t, yaml.Unmarshal(document, &value))
	return resolved.Validate(value)
}

// assertAccepted checks a document, and what the decoder makes of it, against the schema.
func assertAccepted(t *testing.T, schemaFile string, document []byte) {
	t.Helper()
	var decoded any
	var err error
	if schemaFile == policyFile {
		decoded, err = policy.Parse(document)
	} else {
		decoded, err = spec.Decode(document, "")
	}
	require.NoError(t, err)
	encoded, err := json.Marshal(decoded)
	require.NoError(t, err)
	assert.NoError(t, validate(t, schemaFile, document))
	assert.NoError(t, validate(t, schemaFile, encoded))
}

func TestSchemasAreUpToDate(t *testing.T) {
	files, err := generate()
	require.NoError(t, err)
	for name, want := range files {
		assert.Equal(t, string(want), string(read(t, name)), "run go generate ./schemas")
	}
}

func TestEveryExampleLoadsAndMatchesItsSchema(t *testing.T) {
	names, err := filepath.Glob("../examples/*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, names)
	for _, name := range names {
		t.Run(filepath.Base(name), func(t *testing.T) {
			_, rest, found := strings.Cut(string(read(t, name)), "$schema=../schemas/")
			require.True(t, found, "an example names its schema")
			assertAccepted(t, strings.Fields(rest)[0], read(t, name))
		})
	}
}

func TestEveryYAMLBlockInTheReferencesLoads(t *testing.T) {
	for schemaFile, page := range references {
		blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(read(t, page), -1)
		require.NotEmpty(t, blocks)
		for _, block := range blocks {
			assertAccepted(t, schemaFile, block[1])
		}
	}
}

func TestEveryFieldAndValueIsDescribedAndInTheReference(t *testing.T) {
	for schemaFile, page := range references {
		reference := string(read(t, page))
		var visit func(path string, schema *jsonschema.Schema)
		visit = func(path string, schema *jsonschema.Schema) {
			if schema.Items != nil {
				visit(path+"[]", schema.Items)
			}
			for _, choice := range schema.Enum {
				assert.True(t, strings.Contains(reference, "`"+choice.(string)+"`"), "%s lacks %s", page, choice)
			}
			for key, property := range schema.Properties {
				field := strings.TrimPrefix(path+"."+key, ".")
				assert.NotEmpty(t, property.Description, field)
				assert.Regexp(t, "`"+regexp.QuoteMeta(field)+"[`.[]", reference)
				visit(field, property)
			}
		}
		visit("", load(t, schemaFile))
	}
}

func TestSchemaFlagsWhatTheDecoderRefuses(t *testing.T) {
	for _, document := range []string{
		`{pools: [asg/web]}`,
		`{kind: ReplaceNodes}`,
		`{kind: ReplaceNodes, pools: [web]}`,
		`{kind: ReplaceNodes, pools: [asg/web], stratgy: TerminateOnly}`,
		`{kind: ReplaceNodes, pools: [asg/web], zone: us-east-1a}`,
		`{kind: ReplaceNodes, pools: [asg/web], pauseAfter: soon}`,
		`{kind: ReplaceNodes, pools: [asg/web], budget: {maxDisrupted: 101%}}`,
		`{kind: ReplaceNodes, pools: [asg/web], budget: {raiseSurge: true}}`,
		`{kind: ScaleDownNodes, pools: [asg/web], to: 1, nodes: [a]}`,
		`{kind: ScaleStatefulSets, namespace: db, sets: [{name: pg}]}`,
	} {
		_, err := spec.Decode([]byte(document), "")
		assert.Error(t, err, document)
		assert.Error(t, validate(t, specFile, []byte(document)), document)
	}
}
