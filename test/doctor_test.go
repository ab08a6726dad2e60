package test_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/layout"
	"github.com/tidegate/tidegate/internal/operate/render"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/plane"
	"github.com/tidegate/tidegate/lab/workload"
)

func strayMark(rollout string) func(*corev1.Node) {
	return func(node *corev1.Node) { mark.Target(node, rollout) }
}

// diagnose runs doctor, and requires that it finds only these problems. Each is a pattern for "RESULT CHECK: MESSAGE | FIX".
func diagnose(t *testing.T, run labtest.Result, want ...string) {
	t.Helper()
	var problems []string
	code := 0
	for _, f := range printedJSON[render.Diagnosis](t, run).Findings {
		if f.Result == render.Failed {
			code = 2
		}
		if f.Result != render.OK {
			problems = append(problems, string(f.Result)+" "+f.Check+": "+f.Message+" | "+f.Fix)
		}
		assert.Equal(t, f.Result == render.Failed || f.Result == render.Warning, f.Fix != "", "the fix of %+v", f)
	}
	assert.Equal(t, code, run.Code)
	if assert.Len(t, problems, len(want), "%s", strings.Join(problems, "\n")) {
		for i, pattern := range want {
			assert.Regexp(t, "^"+pattern, problems[i])
		}
	}
}

const doctor = "doctor -o json"

func TestDoctorFindsEveryFaultAtOnceAndGivesItsFix(t *testing.T) {
	t.Parallel()
	l := labtest.New(t, labtest.Options{Nodes: 2})
	c := &cluster{l, t}
	diagnose(t, typeLine(l, doctor),
		"Failed search-attributes: .* lacks TidegatePhase, .*: temporal operator search-attribute create .* --name TidegateCluster --type Keyword$",
		"Failed workers: no worker polls the task queue tidegate .*: tidegate worker$")

	worker := l.StartWorker()
	l.Eventually(func(t *assert.CollectT) { assert.Equal(t, 0, typeLine(l, doctor).Code) })
	diagnose(t, typeLine(l, doctor, watchShifts...))
	kubeconfig := filepath.Join(l.Dir, "as-worker")
	require.NoError(t, l.Plane.WriteKubeconfig(kubeconfig, plane.Worker))
	diagnose(t, typeLine(l, doctor, "KUBECONFIG="+kubeconfig))
	healthy := typeLine(l, "doctor").OK()
	assert.Contains(t, healthy, "OK       rbac: the ServiceAccount tidegate/tidegate has all ")
	assert.Regexp(t, `^(OK +[a-z-]+: [[:print:]]+\n){11}\nFound nothing wrong.\n$`, healthy)
	t.Log(healthy)

	c.Drift()
	c.replace("budget: {maxSurge: 0}").paused(status.SurgeLimit)
	diagnose(t, typeLine(l, doctor))
	worker.Kill()
	require.NoError(t, l.Temporal.TerminateWorkflow(l.Context(), "web", "", ""))
	l.EditNode(l.NodeNames()[0], strayMark("it's gone"))
	l.UpdateGroup(lab.DefaultGroup, func(g *cloud.Group) { g.Refresh = "InProgress" })
	l.Kubectl("create", "serviceaccount", "weak", "-n", "tidegate").OK()
	l.InstallWebhook(labtest.ClosedAddress(t))
	c.setPolicy("budgts: []")
	typeLine(l, "freeze --reason drill").OK()
	broken := typeLine(l, doctor+" --service-account weak")
	diagnose(t, broken,
		"Failed workers: no worker answers",
		"Failed rbac: the ServiceAccount tidegate/weak may not get namespaces, ",
		"Warning rbac: .* may not create events and patch events, as a worker must for Events",
		"Warning rbac: ", "Warning rbac: .* may not patch pods, as a worker must for startFirst",
		"Warning rbac: .*NodePools", "Warning rbac: ", "Warning rbac: ", "Warning rbac: ", "Warning rbac: ", "Warning rbac: ", "Warning rbac: ",
		`Failed policy: .*did you mean "budgets".*: kubectl -n tidegate edit configmap tidegate-policy$`,
		"Failed webhook: no worker has filled in the caBundle",
		"Warning controllers: rollouts of asg/web would pause: instance refresh .*cancel-instance-refresh",
		"Warning ledger: Frozen .*drill .*: tidegate unfreeze$",
		`Failed leftovers: the rollout it's gone is not in the ledger.*: tidegate cleanup 'it'\\''s gone'$`,
		"Failed leftovers: the workflow of the rollout web has closed.*: tidegate cleanup web$")

	closed := labtest.ClosedAddress(t)
	l.Tidegate("cleanup", "it's gone").OK()
	typeLine(l, "cleanup web").OK()
	typeLine(l, "unfreeze").OK()
	l.Kubectl("delete", "mutatingwebhookconfiguration", "tidegate").OK()
	l.Create(workload.StatefulSet("data", 1, workload.Label(layout.OrderLabel, "true")))
	l.WaitPods("data", 1, func(*corev1.Pod) bool { return true })
	c.setPolicy(`dataServices: [{name: logs, type: OpenSearch, url: "http://` + closed + `", secret: absent}]`)
	require.NoError(t, l.Cloud.Inject(cloud.Denied, cloud.AnyAction, cloud.Always))
	noTemporal := "TEMPORAL_ADDRESS=" + closed
	down := []string{"Failed temporal: reach Temporal at " + closed + ".*: tidegate worker --dev$", "Skipped search-attributes", "Skipped workers"}
	diagnose(t, typeLine(l, doctor, noTemporal), append(down,
		"Failed aws: .*AccessDenied.*iam-policy.json", "Warning policy: the data service logs: read Secret absent",
		"Warning webhook: .*default/data-0 ask for zone order", "Skipped controllers")...)
	t.Log(typeLine(l, "doctor", noTemporal).Exits(2).Stdout)

	diagnose(t, typeLine(l, doctor+" --kubeconfig absent", noTemporal), append(append([]string{"Failed cluster: .*absent"}, down...),
		"Skipped rbac", "Skipped aws", "Skipped policy", "Skipped webhook", "Skipped controllers", "Skipped ledger", "Skipped leftovers")...)
	assert.Contains(t, typeLine(l, "doctor", noTemporal, "TIDEGATE_NAMESPACE=nowhere").Exits(2).Stdout, "  kubectl create namespace nowhere\n")

	for _, node := range l.NodeNames() {
		l.EditNode(node, func(n *corev1.Node) { n.Labels["karpenter.sh/nodepool"] = "web" })
	}
	calls := len(l.Cloud.Calls(cloud.AnyAction))
	assert.Contains(t, typeLine(l, "doctor", noTemporal, "AWS_PROFILE=absent").Stdout, "OK       aws: no node is in an Auto Scaling group")
	assert.Len(t, l.Cloud.Calls(cloud.AnyAction), calls, "Karpenter's nodes need no AWS")
}
