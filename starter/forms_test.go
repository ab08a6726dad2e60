package starter

import (
	"context"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/spec"
)

func TestEveryKindHasItsShortForm(t *testing.T) {
	cmd := &cobra.Command{Use: "start"}
	(&specSource{}).attach(cmd)
	var forms, commands []string
	for _, form := range cmd.Commands() {
		forms = append(forms, form.Name())
	}
	for _, kind := range spec.Kinds() {
		commands = append(commands, kind.Command())
	}
	assert.ElementsMatch(t, commands, forms)
}

// specOf returns the ID and the spec that plan or start would get from these arguments.
func specOf(t *testing.T, args, stdin string) (id string, got spec.Spec) {
	c, _, _ := offline(t, stdin)
	root, probe := c.root(), &cobra.Command{Use: "probe"}
	use := func(_ context.Context, givenID string, s spec.Spec) error {
		id, got = givenID, s
		return nil
	}
	(&specSource{cli: c, use: use}).attach(probe)
	root.AddCommand(probe)
	root.SetArgs(strings.Fields("probe " + args))
	require.NoError(t, root.Execute(), args)
	return id, got
}

func decode(t *testing.T, document string) spec.Spec {
	s, err := spec.Decode([]byte(document), "")
	require.NoError(t, err)
	return s
}

func TestFlagsOverrideAFile(t *testing.T) {
	const web, zone = "kind: ReplaceNodes\npools: [asg/web]\n", "kind: EvacuateZone\nzone: c\n"
	const sets = "kind: ScaleStatefulSets\nnamespace: a\n"
	for _, test := range []struct{ file, flags, want, id string }{
		{web + "budget: {maxSurge: 1, maxZones: 1}", "--max-surge 3", web + "budget: {maxSurge: 3, maxZones: 1}", "replace-web"},
		{web, "--max-disrupted 4 --pause-after 1h", web + "budget: {maxDisrupted: 4, maxSurge: 4}\npauseAfter: 1h\nreadyTimeout: 2h", "replace-web"},
		{web + "canary: {nodes: 2, approval: true}", "--soak 1m", web + "canary: {nodes: 2, soak: 1m, approval: true}", "replace-web"},
		{web + "canary: [{soak: 1m}]", "--canary 3", web + "canary: {nodes: 3, soak: 1m}", "replace-web"},
		{web + "select: All", "--all=false --start-first never", web + "startFirst: Never", "replace-web"},
		{web + "nodes: [a, b]", "", web + "nodes: [a, b]", "replace-web"},
		{web + "nodes: [a, b]", "--node c", web + "nodes: [c]\nselect: All", "replace-c"},
		{"kind: ReplaceNodes", "--pool asg/web --id mine", web, "mine"},
		{zone + "mode: Fence\nrespread: true", "--fence-only=false --respread=false", zone, "evacuate-c"},
		{sets + "sets: [{name: zk, replicas: 3, quorum: true}]", "--to 5", sets + "sets: [{name: zk, replicas: 5, quorum: true}]", "scale-a-zk"},
	} {
		id, got := specOf(t, "-f - "+test.flags, test.file)
		assert.Equal(t, decode(t, test.want), got, test.flags)
		assert.Equal(t, test.id, id, test.flags)
	}
}

func TestSelectorsThatDifferGetDifferentIDs(t *testing.T) {
	id := func(selector string) string {
		id, _ := specOf(t, "replace --pool asg/web --selector "+selector, "")
		return id
	}
	assert.NotEqual(t, id("team=a"), id("team!=a"))
	assert.Equal(t, id("a=1,b=2"), id("b=2,a=1"))
}
