package asg

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	serviceImport = regexp.MustCompile(`"github.com/aws/aws-sdk-go-v2/service/(\w+)"`)
	// No SDK call can be made without naming its input type.
	callInput = regexp.MustCompile(`\b(\w+)\.(\w+)Input\b`)
)

func TestTheIAMPolicyAllowsOurCallsAndNoOthers(t *testing.T) {
	// AWS demands this one of whoever calls LaunchInstances.
	needed := map[string]bool{"ec2:CreateFleet": true}
	for _, pattern := range []string{"*.go", "awscall/*.go", "../../zone/*.go"} {
		files, err := filepath.Glob(pattern)
		require.NoError(t, err)
		for _, file := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
			source, err := os.ReadFile(file)
			require.NoError(t, err)
			services := map[string]string{}
			for _, match := range serviceImport.FindAllStringSubmatch(string(source), -1) {
				services[match[1]] = strings.Replace(match[1], "arczonalshift", "arc-zonal-shift", 1)
			}
			for _, match := range callInput.FindAllStringSubmatch(string(source), -1) {
				if service, ok := services[match[1]]; ok {
					needed[service+":"+match[2]] = true
				}
			}
		}
	}

	document, err := os.ReadFile("../../../deploy/iam-policy.json")
	require.NoError(t, err)
	var policy struct {
		Statement []struct {
			Action    []string
			Condition map[string]map[string]string
		}
	}
	require.NoError(t, json.Unmarshal(document, &policy))
	var allowed []string
	for _, statement := range policy.Statement {
		allowed = append(allowed, statement.Action...)
		for _, action := range statement.Action {
			if strings.HasPrefix(action, "autoscaling:") && !strings.HasPrefix(action, "autoscaling:Describe") {
				assert.NotEmpty(t, statement.Condition["StringEquals"], "%s must be confined to the cluster's groups", action)
			}
			if strings.HasSuffix(action, "Tags") {
				assert.Equal(t, guardTag, statement.Condition["ForAllValues:StringEquals"]["aws:TagKeys"])
			}
		}
	}
	assert.ElementsMatch(t, slices.Collect(maps.Keys(needed)), allowed)
}
