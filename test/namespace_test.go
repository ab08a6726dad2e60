package test_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/plane"
)

const wrongNamespace = "TIDEGATE_NAMESPACE=default"

func namespacesWithALedger(l *labtest.Lab) string {
	return l.Kubectl("get", "configmaps", "--all-namespaces", "--field-selector=metadata.name=tidegate-ledger", "--output=jsonpath={.items[*].metadata.namespace}").OK()
}

func TestCommandsRefuseANamespaceThatTheWorkersDoNotUse(t *testing.T) {
	t.Parallel()
	l := labtest.New(t, labtest.Options{Nodes: 1})
	l.StartWorker()
	typeLine(l, "start replace --pool asg/web --yes --watch").OK()

	for _, line := range []string{"freeze", "unfreeze", "budget", "cleanup web", "plan replace --pool asg/web", "start replace --pool asg/web --yes"} {
		assertErrorLine(t, typeLine(l, line, wrongNamespace), "the ledger is in the namespace tidegate, not in default; set TIDEGATE_NAMESPACE")
	}
	assert.Regexp(t, `Failed +ledger: it is in the namespace tidegate, not in default`, typeLine(l, "doctor", wrongNamespace).Exits(2).Stdout)
	assert.Equal(t, "tidegate", namespacesWithALedger(l))

	// This account may not search other namespaces, which must not keep it from freezing.
	kubeconfig := filepath.Join(l.Dir, "as-worker")
	require.NoError(t, l.Plane.WriteKubeconfig(kubeconfig, plane.Worker))
	assert.Empty(t, typeLine(l, "freeze", "KUBECONFIG="+kubeconfig).Exits(0).Stderr)

	l.Kubectl("create", "configmap", "tidegate-ledger", "--namespace=default").OK()
	for _, line := range []string{"freeze", "plan replace --node " + l.NodeNames()[0]} {
		assert.Equal(t, 1, strings.Count(typeLine(l, line).Stderr, "there is another ledger in the namespace default"), line)
	}
	assert.Regexp(t, `Warning +ledger: there is another ledger in the namespace default`, typeLine(l, "doctor").Stdout)
}

func TestAFreezeBeforeAnyRolloutSaysWhichWorkersItStops(t *testing.T) {
	t.Parallel()
	l := labtest.New(t, labtest.Options{Nodes: 1})

	assert.Contains(t, typeLine(l, "unfreeze", wrongNamespace).OK(), "the namespace default has no ledger")
	assertErrorLine(t, typeLine(l, "unfreeze", "TIDEGATE_NAMESPACE=nowhere"), "TIDEGATE_NAMESPACE")
	assert.Empty(t, namespacesWithALedger(l))
	assert.Contains(t, typeLine(l, "freeze", wrongNamespace).Exits(0).Stderr, "the freeze stops only workers whose TIDEGATE_NAMESPACE is default")

	assertErrorLine(t, typeLine(l, "budget"), "if it is right already, delete the ConfigMap tidegate-ledger")
	l.Kubectl("delete", "configmap", "tidegate-ledger", "--namespace=default").OK()
	typeLine(l, "budget").OK()
}
