package starter

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/operate/connect"
	"github.com/tidegate/tidegate/lab/labtest"
)

// offline returns a cli that has no cluster to reach, and whose worker only names its server.
func offline(t *testing.T, stdin string) (c *cli, stdout, stderr *strings.Builder) {
	t.Setenv("TEMPORAL_ADDRESS", labtest.ClosedAddress(t))
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("PATH", t.TempDir())
	t.Setenv("TEMPORAL_CONFIG_FILE", os.DevNull)

	stdout, stderr = &strings.Builder{}, &strings.Builder{}
	return &cli{
		stdin: strings.NewReader(stdin), stdout: stdout, stderr: stderr,
		wire: func(*rest.Config, connect.Settings) (observe.Clouds, error) {
			return observe.Clouds{}, errors.New("offline")
		},
		runWorker: func(_ context.Context, kube *rest.Config, _ connect.Wiring) error { return errors.New(kube.Host) },
	}, stdout, stderr
}

func TestBadInputGetsOneLineThatNamesTheCause(t *testing.T) {
	const web = "kind: ReplaceNodes\npools: [asg/web]\n"
	for _, test := range []struct{ args, stdin, want string }{
		{"statt replace --pool asg/web", "", `tidegate has no command "statt"; did you mean "start"?`},
		{"plan replce --pool asg/web", "", `tidegate plan has no command "replce"; did you mean "replace"?`},
		{"completion csh", "", `tidegate completion has no command "csh"; did you mean "zsh"?`},
		{"help statt", "", `tidegate has no command "statt"; did you mean "start"?`},
		{"worker --dev-port 7000", "", "--dev-port needs --dev"},
		{"worker --dev --dev-port 8233", "", "--dev-port and --dev-ui-port must be two different ports, and neither 0"},
		{"worker --dev", "", "--dev needs the temporal program, which is not on PATH; https://docs.temporal.io/cli says how to install it"},
		{"plan", "", "plan needs -f FILE, or one of replace, maintain, scale-down, scale and evacuate"},
		{"plan replace --pol asg/web", "", "unknown flag: --pol; did you mean --pool?"},
		{"plan replace", "", "--pool is required, unless --node names the nodes to replace"},
		{"plan replace --pool web", "", `--pool: expected asg/NAME, nodegroup/NAME or nodepool/NAME, not "web"`},
		{"plan replace --pool asg/web --max-disrupted 0", "", "--max-disrupted: with 0 no node could ever be disrupted; it must be at least 1 or 1%"},
		{"plan replace --pool asg/web --max-surge=", "", `--max-surge: expected a whole number or percentage, such as 2 or 10%, not ""`},
		{"plan scale-down --pool asg/web", "", "--to is required, unless --node names the nodes to remove"},
		{"plan scale-down --node a --to 1", "", "--to cannot be combined with --node; give one of them"},
		{"plan scale data", "", "--to is required: the size to reach"},
		{"plan scale data --to 1 --canary 1", "", "unknown flag: --canary; see tidegate plan scale --help"},
		{"plan replace --pool asg/web --node=", "", "--node: is empty; give it a value or leave it out"},
		{"plan replace --node a --node a", "", `--node: "a" is listed twice`},
		{"plan replace --pool asg/web --selector=", "", "--selector: is empty; give it a value or leave it out"},
		{"plan replace --pool asg/web -l a=b=c", "", `--selector: expected a label selector, such as "team=search" or "tier in (a,b),!spot", not "a=b=c"`},
		{"plan replace --node a --canary 0", "", "--canary: must be at least 1, not 0"},
		{"plan replace --node a --soak 5", "", `--soak: expected a duration with a unit, such as 90s, 5m, 1h30m or 7d, not "5"`},
		{"plan evacuate c --pause-after 0s", "", "--pause-after: must be longer than 0s"},
		{"plan replace --node a", "", errNoCluster.Error()},
		{"plan -f - --max-zones 0", web, "--max-zones: must be at least 1, not 0"},
		{"plan -f - --pool=", web, "--pool: must list at least one pool"},
		{"plan -f - --canary 0", web + "canary: [{nodes: 2}]", "--canary: must be at least 1, not 0"},
		{"plan -f - --max-surge 1", web + "budget:\n  maxZones: 0", "the spec on standard input: line 4: budget.maxZones: must be at least 1, not 0"},
		{"plan -f - --max-surge 1", "pools: [asg/web]", "the spec on standard input: kind: is required; the choices are ReplaceNodes, ScaleDownNodes, MaintainNodes, EvacuateZone and ScaleStatefulSets"},
		{"start -f - --respread", web, "--respread does not apply to the spec's kind, ReplaceNodes; see tidegate start replace --help"},
		{"plan -f - --soak 1m", web + "canary: [{nodes: 1}, {nodes: 2}]", "--canary and --soak change one stage, and the spec's canary has 2; edit the spec"},
		{"plan -f - --node a", "{kind: ScaleDownNodes, pools: [asg/web], to: 1}", "--node cannot be combined with the spec's field to; give one of them"},
		{"plan -f - --to 1", "{kind: ScaleStatefulSets, sets: [{name: a, replicas: 1}, {name: b, replicas: 1}]}", "--to resizes one set, and the spec has 2; edit the spec"},
		{"plan scale data --to -1", "", "--to: must be at least 0, not -1"},
		{"plan evacuate", "", "ZONE is missing; the form is tidegate plan evacuate ZONE"},
		{"plan -f missing.yaml", "", "the spec missing.yaml: no such file or directory"},
		{"plan -f .", "", "the spec .: is a directory"},
		{"plan -f -", "kind: ReplaceNodes\npool: [asg/web]", `the spec on standard input: line 2: unknown field "pool"; did you mean "pools"?`},
		{"plan -f -", strings.Repeat("#", 2<<20), "the spec on standard input: larger than the limit of 1 MiB"},
		{"plan -f - -n b", "{kind: ScaleStatefulSets, namespace: a, sets: [{name: x, replicas: 1}]}", `the spec's namespace is a, but --namespace is "b"`},
		{"start evacuate c --id a\x1b[2J", "", `--id: "a\x1b[2J" is not an ID, which has 1 to 200 bytes of printable text and no space at either end`},
		{"list -o yaml", "", `invalid argument "yaml" for "-o, --output" flag: unknown value "yaml"; the choices are text and json`},
		{"plan replace asg/web", "", `unexpected argument "asg/web"; the form is tidegate plan replace --pool POOL`},
		{"start scale-down --pool asg/web 2", "", `unexpected argument "2"; the form is tidegate start scale-down --pool POOL --to N`},
		{"plan maintain worker-3", "", `unexpected argument "worker-3"; the form is tidegate plan maintain --node NODE`},
		{"plan scale data 6", "", `unexpected argument "6"; the form is tidegate plan scale SET --to N`},
		{"status a b", "", `unexpected argument "b"; the form is tidegate status ID`},
		{"wait a --timeout 5", "", `invalid argument "5" for "--timeout" flag: expected a duration with a unit, such as 90s, 5m, 1h30m or 7d, not "5"`},
		{"approve a", "", "PAUSE is missing; name the pauses, or give --all"},
		{"force a db/pg-1", "", "--reason: is required for force, which overrides a PDB"},
		{"resume a --max-zones 0", "", "--max-zones: must be at least 1, not 0"},
		{"freeze --reason " + strings.Repeat("x", 1001), "", "--reason: has 1001 characters; the limit is 1000"},
	} {
		c, stdout, stderr := offline(t, test.stdin)
		assert.Equal(t, exitError, c.run(t.Context(), strings.Fields(test.args)), test.args)
		assert.Equal(t, "tidegate: "+test.want+"\n", stderr.String())
		assert.Empty(t, stdout.String(), test.args)
	}
}

func TestTheClusterIsFoundAsInKubectlButNeverGuessed(t *testing.T) {
	const contexts = `
clusters: [{name: a, cluster: {server: "https://a.invalid"}}, {name: b, cluster: {server: "http://localhost:8080"}}]
contexts: [{name: a, context: {cluster: a}}, {name: b, context: {cluster: b}}]
`
	for _, test := range []struct{ kubeconfig, context, want string }{
		{"", "", errNoCluster.Error()},
		{contexts, "", errNoCluster.Error()},
		{contexts + "current-context: a", "", "https://a.invalid"},
		{contexts + "current-context: a", "b", "http://localhost:8080"},
		{contexts, "c", `read the kubeconfig: context "c" does not exist`},
	} {
		c, _, stderr := offline(t, "")
		if test.kubeconfig != "" {
			require.NoError(t, os.WriteFile(os.Getenv("KUBECONFIG"), []byte(test.kubeconfig), 0o600))
		}
		c.run(t.Context(), []string{"worker", "--context", test.context})
		assert.Equal(t, "tidegate: "+test.want+"\n", stderr.String())
	}
}

func TestShortFormsGiveTheSpecOfTheirFileAndAStableID(t *testing.T) {
	for _, test := range []struct{ args, file, id string }{
		{"replace --pool asg/web", "{kind: ReplaceNodes, pools: [asg/web]}", "replace-web"},
		{
			"replace --pool asg/web --pool nodepool/db --all --strategy terminate-only --max-disrupted 20% --max-surge 0 --max-zones 1",
			"{kind: ReplaceNodes, pools: [asg/web, nodepool/db], select: All, strategy: TerminateOnly, budget: {maxDisrupted: 20%, maxSurge: 0, maxZones: 1}}",
			"replace-db-web",
		},
		{"replace --pool asg/web --node b --node a", "{kind: ReplaceNodes, pools: [asg/web], select: All, nodes: [b, a]}", "replace-a-b"},
		{"replace --pool asg/web --node a --all=false", "{kind: ReplaceNodes, pools: [asg/web], nodes: [a]}", "replace-a"},
		{"replace --pool asg/web -l spot", "{kind: ReplaceNodes, pools: [asg/web], nodeSelector: spot}", "replace-web-spot"},
		{
			"replace --pool asg/web --canary 10% --soak 10m --pause-after 30m",
			"{kind: ReplaceNodes, pools: [asg/web], canary: {nodes: 10%, soak: 10m}, pauseAfter: 30m}", "replace-web",
		},
		{"replace --pool asg/web --soak 10m", "{kind: ReplaceNodes, pools: [asg/web], canary: {nodes: 1, soak: 10m}}", "replace-web"},
		{"scale-down --pool asg/web --node a", "{kind: ScaleDownNodes, pools: [asg/web], nodes: [a]}", "scale-down-a"},
		{"scale-down --pool asg/web --to 0", "{kind: ScaleDownNodes, pools: [asg/web], to: 0}", "scale-down-web"},
		{"scale data --to 3", "{kind: ScaleStatefulSets, namespace: default, sets: [{name: data, replicas: 3}]}", "scale-default-data"},
		{
			"scale solrcloud/docs --to 3 -n search --max-unavailable 0 --raise-surge",
			"{kind: ScaleStatefulSets, namespace: search, sets: [{name: solrcloud/docs, replicas: 3}], budget: {maxUnavailable: 0, raiseSurge: true}}",
			"scale-search-solrcloud-docs",
		},
		{"evacuate us-east-1c --fence-only --respread", "{kind: EvacuateZone, zone: us-east-1c, mode: Fence, respread: true}", "evacuate-us-east-1c"},
	} {
		id, got := specOf(t, test.args, "")
		assert.Equal(t, decode(t, test.file), got)
		assert.Equal(t, test.id, id)
	}
}

func TestDefaultIDsOfAwkwardNamesAreShortPlainAndDistinct(t *testing.T) {
	long, seen := strings.Repeat("x", 200), map[string]bool{}
	for _, name := range []string{"a-b", "a b", "a'b", "网", long + "1", long + "2"} {
		d := draft{Kind: spec.ReplaceNodes, Pools: []string{"asg/" + name}}
		s, err := d.decodeOver(nil)
		require.NoError(t, err)
		id := d.defaultID(s)
		assert.Regexp(t, `^replace-[a-z0-9-]{1,55}$`, id)
		assert.False(t, seen[id], id)
		seen[id] = true
	}
}

func TestAMaintenanceFileHasTheIDOfItsShortForm(t *testing.T) {
	for args, file := range map[string]string{
		"maintain -l rack=7":         "{kind: MaintainNodes, nodeSelector: rack=7}",
		"maintain --node b --node a": "{kind: MaintainNodes, nodes: [a, b]}",
	} {
		id, _ := specOf(t, args, "")
		assert.NotEqual(t, "maintain", id)
		assert.Equal(t, id, draft{}.defaultID(decode(t, file)))
	}
}

func TestWaitExitCodes(t *testing.T) {
	for phase, want := range map[status.Phase][3]int{
		status.Planning: {4, 4, 4}, status.Running: {4, 4, 4}, status.Aborting: {4, 4, 4},
		status.Paused: {2, 0, 2}, status.Fenced: {4, 4, 0},
		status.Completed: {0, 1, 1}, status.Failed: {1, 1, 1}, status.Partial: {3, 3, 3}, status.Aborted: {3, 3, 3},
	} {
		for i, goal := range []status.Phase{"", status.Paused, status.Fenced} {
			code, _ := verdict(phase, goal)
			assert.Equal(t, want[i], code, "%s while waiting for %q", phase, goal)
		}
	}
}

func TestASignalBeginsWithItsRequestID(t *testing.T) {
	data, err := json.Marshal(request{"r1", status.Payload{Node: "n"}})
	require.NoError(t, err)
	assert.Equal(t, `{"requestId":"r1","node":"n"}`, string(data))
}

func TestJSONSpellsOutWhatATerminalWouldObey(t *testing.T) {
	c, stdout, _ := offline(t, "")
	require.NoError(t, c.printJSON("é<\x1b\u009b\u202e\U000e0001", ""))
	assert.Equal(t, `"é<\u001b\u009b\u202e\udb40\udc01"`+"\n", stdout.String())
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	c, _, _ := offline(t, "")
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		assert.NotEmpty(t, cmd.Example, cmd.CommandPath())
		for line := range strings.Lines(cmd.Example) {
			_, line, _ = strings.Cut(line, "tidegate ")
			line, _, _ = strings.Cut(line, " > ")
			line, _, quoted := strings.Cut(line, `"`)
			if quoted {
				line += "text"
			}
			found, args, err := c.root().Find(strings.Fields(line))
			require.NoError(t, err, line)
			require.NoError(t, found.ParseFlags(args), line)
			assert.NoError(t, found.ValidateArgs(found.Flags().Args()), line)
		}
		for _, child := range cmd.Commands() {
			check(child)
		}
	}
	check(c.root())
}
