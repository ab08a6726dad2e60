package test_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/nodes"
	"github.com/tidegate/tidegate/internal/operate/render"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

// typeLine runs a command line whose words hold no spaces, with more variables in its environment.
func typeLine(l *labtest.Lab, line string, env ...string) labtest.Result {
	command := l.Command("tidegate", strings.Fields(line)...)
	command.Env = append(command.Env, env...)
	return l.Run(command)
}

func printedJSON[T any](t require.TestingT, r labtest.Result) T {
	var value T
	require.NoError(t, json.Unmarshal([]byte(r.Stdout), &value), "%s", r)
	return value
}

func assertErrorLine(t *testing.T, r labtest.Result, cause string) {
	t.Helper()
	assert.Equal(t, 1, r.Code, "%s", r)
	assert.Regexp(t, `^tidegate: [^\n]*\n$`, r.Stderr)
	assert.Contains(t, r.Stderr, cause)
}

func TestCommandsTakeARolloutFromItsStartToItsEnd(t *testing.T) {
	t.Parallel()
	l := labtest.New(t, labtest.Options{Nodes: 2, Workers: 1})
	stuck := l.NodeNames()[0]
	l.DeployOn(stuck, workload.Deployment("db", 1), workload.MinAvailable("db", "1"))
	l.Drift()
	const start = "start replace --pool asg/web --max-surge 0"

	assertErrorLine(t, typeLine(l, start), "give --yes")
	assertErrorLine(t, typeLine(l, "status replace-web"), `there is no rollout "replace-web"`)
	assert.Equal(t, "[]\n", typeLine(l, "list -o json").OK())

	assert.Contains(t, typeLine(l, start+" --yes").OK(), "Started replace-web.")
	assert.Contains(t, typeLine(l, "wait replace-web --for paused").OK(), "tidegate resume replace-web --max-surge 1\n")
	assert.Regexp(t, `^Attached to replace-web[^\n]*\n$`, typeLine(l, start).OK())
	assertErrorLine(t, typeLine(l, start+" --all --yes"), "already running with another spec")
	assertErrorLine(t, typeLine(l, "abort replace-web", "TIDEGATE_TASK_QUEUE=other"), "runs on the task queue tidegate")
	typeLine(l, "wait replace-web --timeout 1s").Exits(2)
	assert.Contains(t, typeLine(l, "budget").OK(), "Rollout replace-web\n  maxDisrupted 10% of 2 nodes allows 1; 0 disrupted; 1 free\n")
	l.Eventually(func(t *assert.CollectT) {
		assert.Regexp(t, `\nreplace-web +ReplaceNodes +Paused +0/2 +\w+ +(SurgeLimit|PDBBlocked) +\w`, typeLine(l, "list").Stdout)
	})
	assert.Equal(t, "[]\n", typeLine(l, "list -o json", `TIDEGATE_TASK_QUEUE=it's\`).OK())

	assertErrorLine(t, typeLine(l, "approve replace-web p99"), `rejected approve: "p99" is not an open pause`)
	assertErrorLine(t, typeLine(l, "resume replace-web --max-unavailable 1"), "rejected resume: budget.maxUnavailable")
	assert.Equal(t, "replace-web accepted resume.\n", typeLine(l, "resume replace-web --max-surge 1 --reason agreed").OK())
	assert.Contains(t, typeLine(l, start).OK(), "Attached", "the first command still finds it after its budget has changed")
	l.Eventually(func(t *assert.CollectT) {
		shown := typeLine(l, "status replace-web")
		assert.Equal(t, 2, shown.Code)
		assert.Contains(t, shown.Stdout, "1 of 2 done")
		assert.Contains(t, shown.Stdout, "tidegate skip replace-web "+stuck+"\n")
	})
	typeLine(l, "skip replace-web "+stuck).OK()
	assert.Contains(t, typeLine(l, "status replace-web --watch").Exits(3).Stdout, "replace-web: Partial, 1 of 2 done, 1 skipped\n")
	typeLine(l, "wait replace-web").Exits(3)
	assertErrorLine(t, typeLine(l, "pause replace-web"), "has ended as Partial")

	l.Kubectl("delete", "pdb", "--all").OK()
	again := l.Pipe("\ufeffkind: replacenodes\r\npools: [asg/web]\r\n", "tidegate", "start", "-f", "-", "--yes", "--watch", "-o", "json").Exits(0)
	result := printedJSON[status.Status](t, again)
	assert.Equal(t, status.Completed, result.Phase)
	assert.Equal(t, status.Progress{Total: 1, Done: 1}, result.Progress)
	assert.Contains(t, string(result.Spec), `"by"`)
	assert.NotContains(t, again.Stderr, "\x1b")
	l.Eventually(func(t *assert.CollectT) {
		listed := printedJSON[[]status.Status](t, typeLine(l, "list -o json"))
		require.Len(t, listed, 1, "neither the nodes' workflows nor the earlier run")
		assert.Equal(t, status.Completed, listed[0].Phase)
	})
	l.RequireClean()
}

func TestCommandsSayWhenThereIsNoWorkerAndHowAWorkflowEnded(t *testing.T) {
	t.Parallel()
	l := labtest.New(t, labtest.Options{Nodes: 1})
	const start = "start replace --pool asg/web --all --max-surge 0 --id web --yes"

	assert.Regexp(t, "no worker polls the task queue tidegate.*TIDEGATE_TASK_QUEUE", typeLine(l, start).Exits(0).Stderr)
	assert.Contains(t, typeLine(l, start).OK(), "Attached")
	assert.Contains(t, typeLine(l, "pause web --reason early").OK(), "is queued")
	assert.Contains(t, typeLine(l, "wait web --timeout 0").Exits(4).Stdout, "no worker polls")

	worker := l.StartWorker()
	l.Eventually(func(t *assert.CollectT) { assert.Contains(t, typeLine(l, "status web").Stdout, "p1 Requested") })
	l.TemporalCLI("workflow", "start", "--type", "ReplaceNodes", "--task-queue", "tidegate", "--workflow-id", "typo", "--input", `{"pool": 1}`).OK()
	assert.Contains(t, typeLine(l, "wait typo").Exits(1).Stdout, `did you mean "pools"?`)

	worker.Kill()
	recorded := printedJSON[status.Status](t, typeLine(l, "status web -o json").Exits(2))
	assert.Equal(t, "no worker answers on the task queue tidegate, so this is only what Temporal last recorded", recorded.Message)
	require.Len(t, recorded.Pauses, 1)
	assert.Equal(t, status.Requested, recorded.Pauses[0].Reason)
	assert.Regexp(t, "^the rollout was paused.*: early$", recorded.Pauses[0].Message)

	l.TemporalCLI("workflow", "terminate", "--workflow-id", "web").OK()
	assert.Contains(t, typeLine(l, "status web").Exits(1).Stdout, "it was terminated in Temporal")

	noTemporal := "TEMPORAL_ADDRESS=" + labtest.ClosedAddress(t)
	assert.NotEmpty(t, typeLine(l, "cleanup web --dry-run", noTemporal).OK())
	assert.NotEmpty(t, l.Leftovers())
	typeLine(l, "cleanup web", noTemporal).OK()
	l.RequireClean()
	assertErrorLine(t, typeLine(l, "cleanup web", noTemporal), "web")
}

func TestCommandsWorkWithoutTemporalAndNameWhatTheyCannotReach(t *testing.T) {
	t.Parallel()
	l := labtest.New(t, labtest.Options{Nodes: 3})
	l.Drift()
	closed := labtest.ClosedAddress(t)
	run := func(line string, env ...string) labtest.Result {
		return typeLine(l, line, append(env, "TEMPORAL_ADDRESS="+closed)...)
	}
	const replace = "plan replace --pool asg/web"

	assert.Contains(t, run(replace).OK(), "3 nodes, at most 1 disrupted at once; 3 to launch, peak surge 1")
	assert.Len(t, printedJSON[nodes.Plan](t, run("plan scale-down --pool asg/web --to 2 -o json").Exits(0)).Nodes, 1)
	assert.Contains(t, run("plan evacuate us-east-1c").OK(), "us-east-1c 1 -> 0")
	assertErrorLine(t, run("plan replace --pool asg/wbe"), `did you mean "asg/web"?`)
	assertErrorLine(t, run("plan evacuate mars"), "us-east-1a")
	assertErrorLine(t, l.Pipe("{kind: ReplaceNodes, pools: [asg/web], cluster: other}", "tidegate", "start", "-f", "-", "--yes"), `for the cluster "other"`)

	run("freeze --reason incident").OK()
	assert.Regexp(t, `Frozen\n +every rollout is frozen.*: incident\n`, run(replace).Exits(2).Stdout)
	assert.Equal(t, "incident", printedJSON[render.Budgets](t, run("budget -o json").Exits(0)).Freeze.Reason)
	assert.Equal(t, "The freeze is lifted.\n", run("unfreeze").OK())
	assert.Equal(t, "The cluster was not frozen.\n", run("unfreeze").OK())
	assertErrorLine(t, run("freeze", "TIDEGATE_NAMESPACE=nowhere"), "TIDEGATE_NAMESPACE")

	l.Kubectl("create", "configmap", "tidegate-policy", "-n", "tidegate", "--from-literal", "policy.yaml=\nbudgts: []").OK()
	assert.Regexp(t, `Misconfigured.*line 2`, run("budget").Exits(2).Stdout)
	assert.Regexp(t, `Misconfigured\n.*line 2`, run(replace).Exits(2).Stdout)

	for _, line := range []string{"list", "status web", "abort web", "start replace --pool asg/web --yes"} {
		assertErrorLine(t, run(line), "reach Temporal at "+closed)
	}
	assertErrorLine(t, run(replace, "AWS_ENDPOINT_URL=http://"+closed), "no answer from "+closed)

	config, err := clientcmd.Load([]byte(l.Kubectl("config", "view", "--raw").OK()))
	require.NoError(t, err)
	for _, cluster := range config.Clusters {
		cluster.Server = "https://" + closed
	}
	require.NoError(t, clientcmd.WriteToFile(*config, filepath.Join(l.Dir, "closed")))
	for _, line := range []string{replace, "budget", "freeze", "cleanup web"} {
		assertErrorLine(t, run(line+" --kubeconfig closed"), closed)
	}
	l.RequireClean()
}
