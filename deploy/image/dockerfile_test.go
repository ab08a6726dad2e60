package main

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// imageConfig is what the two ways of building an image must agree on.
type imageConfig struct {
	User                       string
	Entrypoint, Command, Files []string
}

// configOfDockerfile reads the Dockerfile's last stage, and fails on an instruction that it cannot compare.
func configOfDockerfile(t *testing.T) (o imageConfig) {
	build, last, found := strings.Cut(string(must(os.ReadFile("../../Dockerfile"))), "\nFROM scratch\n")
	require.True(t, found, "the image has no base")
	for line := range strings.Lines(last) {
		switch instruction, rest, _ := strings.Cut(strings.TrimSpace(line), " "); instruction {
		case "", "#":
		case "USER":
			o.User = rest
		case "ENTRYPOINT":
			require.NoError(t, json.Unmarshal([]byte(rest), &o.Entrypoint))
		case "CMD":
			require.NoError(t, json.Unmarshal([]byte(rest), &o.Command))
		case "COPY":
			words := strings.Fields(rest)
			require.Len(t, words, 3, line)
			require.Equal(t, "--from=build", words[0])
			o.Files = append(o.Files, copied(t, build, words[1], words[2])...)
		default:
			require.FailNow(t, "make image has no such instruction", line)
		}
	}
	slices.Sort(o.Files)
	return o
}

// copied lists the files that a COPY into a directory makes. A source directory holds what the build stage's make install writes.
func copied(t *testing.T, buildStage, from, to string) (files []string) {
	if !strings.HasSuffix(from, "/") {
		return []string{path.Join(to, path.Base(from))}
	}
	variables := regexp.MustCompile(`make install (.*)`).FindStringSubmatch(buildStage)
	require.NotNil(t, variables)
	recipe, err := exec.CommandContext(t.Context(), "make", append([]string{"--dry-run", "--directory=../..", "install"}, strings.Fields(variables[1])...)...).Output()
	require.NoError(t, err)
	for _, written := range regexp.MustCompile(`"`+regexp.QuoteMeta(from)+`([^"]+)"`).FindAllStringSubmatch(string(recipe), -1) {
		files = append(files, path.Join(to, written[1]))
	}
	return files
}

func TestTheDockerfileGivesTheSameUserEntryPointAndFiles(t *testing.T) {
	image := must(buildImage("v1.2.3", "amd64", must(parsePrograms(standIns(t, "amd64")))["amd64"]))
	config := must(image.ConfigFile()).Config
	built := imageConfig{config.User, config.Entrypoint, config.Cmd, slices.Sorted(maps.Keys(filesOf(t, image)))}
	assert.Equal(t, configOfDockerfile(t), built)
	assert.Contains(t, built.Files, built.Entrypoint[0])
}
