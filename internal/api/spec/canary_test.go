package spec_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/spec"
)

func decodeCanary(text string) (spec.Spec, error) {
	return spec.Decode([]byte("pools: [asg/web]\ncanary: "+text), spec.ReplaceNodes)
}

func TestACanaryIsOneStageOrAListAndIsStoredAsItWasGiven(t *testing.T) {
	for text, stored := range map[string]string{
		"{}":                  `{"nodes":1}`,
		`{nodes: "3"}`:        `{"nodes":3}`,
		"[{nodes: 100%}]":     `{"nodes":"100%"}`,
		"[{}, {nodes: 25 %}]": `[{"nodes":1},{"nodes":"25%"}]`,
		"\r\n- {nodes: 2, soak: 10m, approval: Yes}\r\n- {nodes: 5}": `[{"nodes":2,"soak":"10m","approval":true},{"nodes":5}]`,
	} {
		s, err := decodeCanary(text)
		require.NoError(t, err, text)
		data, err := json.Marshal(s.Canary)
		require.NoError(t, err)
		assert.JSONEq(t, stored, string(data))
		var again spec.Canary
		require.NoError(t, json.Unmarshal(data, &again))
		assert.Equal(t, s.Canary, again)
	}
}

func TestStagesThatCannotGrowAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"[]":                                    "canary: must list at least one stage",
		"true":                                  "canary: expected fields",
		"{nodes: 0%}":                           "canary.nodes: must be at least 1%, not 0%",
		"[{nodes: -1}]":                         "canary[0].nodes: must be at least 1, not -1",
		"\n- nodes: 3\n- nodes: 2":              "line 4: canary[1].nodes: 2 is no more than the 3 of an earlier stage",
		"[{nodes: 25%}, {nodes: 25%}]":          "canary[1].nodes: 25% is no more than the 25%",
		"[{nodes: 100%}, {nodes: 500}]":         "canary[1].nodes: 500 is no more than the 100%",
		"[{nodes: 10%}, {soak: 1m}]":            "canary[1].nodes: 1 is no more than the 10%",
		"[{nodes: 5}, {nodes: 9%}, {nodes: 4}]": "canary[2].nodes: 4 is no more than the 5",
	} {
		_, err := decodeCanary(text)
		assert.ErrorContains(t, err, want, text)
	}
}
