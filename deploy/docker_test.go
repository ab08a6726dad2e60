package deploy_test

import (
	"encoding/json"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestComposeKeepsItsDataAndStaysOnLoopback(t *testing.T) {
	compose := tool(t, "docker-compose", "--file=../docker-compose.yaml", "--env-file=/dev/null", "config", "--format=json")
	// No engine is needed, and none is to be found.
	compose.Env = append(compose.Env, "DOCKER_HOST=unix://"+filepath.Join(t.TempDir(), "none"))
	var warnings strings.Builder
	compose.Stderr = &warnings
	output, err := compose.Output()
	require.NoError(t, err, warnings.String())
	assert.Empty(t, warnings.String())

	type volume struct{ Type, Source, Target string }
	var project struct {
		Services map[string]struct {
			Image   string
			Volumes []volume
			Ports   []struct {
				HostIP string `json:"host_ip"`
			}
		}
	}
	require.NoError(t, json.Unmarshal(output, &project))
	services := project.Services
	require.ElementsMatch(t, []string{"postgres", "schema", "temporal", "namespace", "ui", "worker"}, slices.Collect(maps.Keys(services)))
	for name, service := range services {
		for _, port := range service.Ports {
			assert.Equal(t, "127.0.0.1", port.HostIP, name)
		}
	}
	assert.Equal(t, []volume{{"volume", "postgres", "/var/lib/postgresql/data"}}, services["postgres"].Volumes)
	assert.Equal(t, strings.Replace(services["temporal"].Image, "server", "admin-tools", 1), services["schema"].Image, "the schema is the server's")
}

func TestTheImagesContextHoldsEveryPackageOfTheProgram(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.ImportPath}}{{end}}", "..").Output()
	require.NoError(t, err)
	packages := strings.Fields(string(output))
	require.Greater(t, len(packages), 1)
	// The program comes last.
	module, rules := packages[len(packages)-1], strings.Split(read(t, "../.dockerignore"), "\n")
	for _, path := range packages[:len(packages)-1] {
		dir := strings.TrimPrefix(path, module+"/")
		top, _, _ := strings.Cut(dir, "/")
		assert.Contains(t, rules, "!"+top, "%s is left out", dir)
		assert.False(t, slices.ContainsFunc(rules, func(rule string) bool { return strings.HasPrefix(dir+"/", rule+"/") }), "%s is left out", dir)
	}
}
