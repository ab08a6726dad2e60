package test_test

import (
	"html"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkpb "go.temporal.io/api/sdk/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/labtest"
)

// makeDemo prepares make demo, and returns the temporary directory that it alone uses.
func makeDemo(t *testing.T, variables ...string) (command *exec.Cmd, temporary string) {
	temporary = t.TempDir()
	command = exec.Command("make", append([]string{"--silent", "demo"}, variables...)...)
	command.Dir, command.Env = "..", append(os.Environ(), "TMPDIR="+temporary)
	return command, temporary
}

func requireEmptyDirectory(t *testing.T, dir string) {
	t.Helper()
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)
}

// requireDemo runs a scenario to its end, and checks that it shows these things in this order.
func requireDemo(t *testing.T, scenario string, shown ...string) {
	t.Helper()
	command, temporary := makeDemo(t, "SCENARIO="+scenario)
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
	rest, found := string(output), false
	for _, want := range append(shown, "No safety rule was broken") {
		_, rest, found = strings.Cut(rest, want)
		require.True(t, found, "%q is missing or out of order in:\n%s", want, output)
	}
	requireEmptyDirectory(t, temporary)
}

func TestTheDemoMovesALoneReplicaAndGetsPastASurgeLimitAndAStuckPDB(t *testing.T) {
	t.Parallel()
	requireDemo(t, "", "$ tidegate plan", "Blockers (2)", "$ tidegate start",
		"SurgeLimit", "Temporal UI: http://127.0.0.1:", "$ tidegate resume",
		"is ready: 2 serving", "is going: 1 serving", "login never had fewer than 1 ready pod",
		"PDBBlocked", "--start-first Always", "tidegate skip", "Temporal UI: http://127.0.0.1:", "$ tidegate resume replace-web --start-first Always",
		"Completed", "is ready: 2 serving", "is going: 1 serving", "billing never had fewer than 1 ready pod", "launches 6, terminations 6")
}

// currentDetails returns a rollout's current details as the HTML that the real Temporal UI makes of them.
func (r *rollout) currentDetails() string {
	t := r.c.t
	t.Helper()
	answer, err := r.c.Temporal.QueryWorkflow(r.c.Context(), r.id, "", "__temporal_workflow_metadata")
	require.NoError(t, err)
	var metadata sdkpb.WorkflowMetadata
	require.NoError(t, answer.Get(&metadata))
	response, err := http.Get(r.c.TemporalServer.UI() + "/render?content=" + url.QueryEscape(metadata.GetCurrentDetails()))
	require.NoError(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	_, details, found := strings.Cut(string(page), "<main>")
	require.True(t, found, "%s", page)
	return details
}

func TestTheTemporalUIShowsCommandsAndPeoplesWordsAsTheyAre(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 1, MaxSize: 1})
	r := c.replace("select: All")
	tags := regexp.MustCompile(`<[^>]*>`)
	requireShown := func(words string) {
		t.Helper()
		details := r.currentDetails()
		assert.NotRegexp(t, `<(a|img|b|del|sup)\b`, details)
		require.Contains(t, html.UnescapeString(tags.ReplaceAllString(details, "")), words)
	}

	remedy := r.paused(status.SurgeLimit).Remedies[0].Text
	require.Contains(t, remedy, "--max-size")
	requireShown(remedy)

	reason := strings.Join([]string{
		"<b>x</b> <img src=x> [l](http://a.test) **b** _i_ `c` # h | $a$ &amp; \\ ~~s~~", "``` fence", "- item",
		"=x", "ops@a.test", "mailto:ops", "a--b", `"q"`, "-p '{}'", "5/4", "(c)", "wait...",
	}, "; ")
	r.send(status.SignalPause, `{"reason": %q}`, reason)
	r.paused(status.Requested)
	requireShown(reason)
}
