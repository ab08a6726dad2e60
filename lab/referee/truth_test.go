package referee_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/referee"
	"github.com/tidegate/tidegate/lab/workload"
)

// pretence is the status of a rollout that does nothing.
type pretence struct {
	Phase   string          `json:"phase"`
	Message string          `json:"message"`
	Started time.Time       `json:"started"`
	Spec    json.RawMessage `json:"spec"`
}

// pretend shows a status until the signal "end", and then says Completed.
func pretend(ctx workflow.Context, status pretence) (pretence, error) {
	status.Started = workflow.GetInfo(ctx).WorkflowStartTime
	if err := workflow.SetQueryHandler(ctx, "status", func() (pretence, error) { return status, nil }); err != nil {
		return status, err
	}
	err := workflow.UpsertTypedSearchAttributes(ctx, temporal.NewSearchAttributeKeyKeyword("TidegatePhase").ValueSet(status.Phase))
	workflow.GetSignalChannel(ctx, "end").Receive(ctx, nil)
	status.Phase = "Completed"
	return status, err
}

func newPretender(t *testing.T, options labtest.Options) *actor {
	t.Helper()
	a := newActor(t, options)
	a.TemporalCLI("operator", "search-attribute", "create", "--name=TidegatePhase", "--type=Keyword").OK()
	w := worker.New(a.Temporal, lab.TaskQueue, worker.Options{})
	for _, kind := range []string{"ReplaceNodes", "ScaleDownNodes", "EvacuateZone", "ScaleStatefulSets"} {
		w.RegisterWorkflowWithOptions(pretend, workflow.RegisterOptions{Name: kind})
	}
	require.NoError(t, w.Start())
	t.Cleanup(w.Stop)
	return a
}

// begin starts a rollout with these fields in its spec, and returns what ends it.
func (a *actor) begin(id, kind string, status pretence, fields string, args ...any) (complete func()) {
	a.t.Helper()
	status.Spec = json.RawMessage(`{"pauseAfter": "1s", ` + fmt.Sprintf(fields, args...) + "}")
	run, err := a.Temporal.ExecuteWorkflow(a.Context(), client.StartWorkflowOptions{ID: id, TaskQueue: lab.TaskQueue}, kind, status)
	require.NoError(a.t, err)
	a.Eventually(func(t *assert.CollectT) { assert.Contains(t, a.TemporalCLI("workflow", "list").Stdout, id) })
	return func() {
		a.t.Helper()
		a.Report() // the referee has seen the marks
		require.NoError(a.t, a.Temporal.SignalWorkflow(a.Context(), id, "", "end", nil))
		require.NoError(a.t, run.Get(a.Context(), nil))
	}
}

// caught waits for one violation, and returns its message.
func (a *actor) caught(rule referee.Rule) string {
	a.t.Helper()
	a.Eventually(func(t *assert.CollectT) { assert.NotEmpty(t, a.Report().Violations) })
	return a.broke(rule)[0].Message
}

func (a *actor) scale(set string, replicas int) {
	a.t.Helper()
	patch := fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, replicas)
	_, err := a.worker.AppsV1().StatefulSets("default").Patch(a.Context(), set, types.MergePatchType, patch, metav1.PatchOptions{}, "scale")
	require.NoError(a.t, err)
}

var working = pretence{Phase: "Running", Message: "working"}

func TestCompletedMustHoldForNodes(t *testing.T) {
	a := newPretender(t, labtest.Options{})
	a.notice(time.Second)
	const key = "tidegate.dev/target-1"
	target := func(node, id string) {
		a.edit(node, func(n *corev1.Node) { n.Annotations[key], n.Labels[key] = id, "true" })
		a.edit(node, func(n *corev1.Node) {
			delete(n.Annotations, key)
			delete(n.Labels, key)
		})
	}
	complete := a.begin("honest", "ReplaceNodes", working, `"pools": ["asg/web"]`)
	target(a.nodes[0], "honest")
	a.cordon(a.nodes[0])
	a.terminate(a.nodes[0], true)
	a.edit(a.nodes[2], func(n *corev1.Node) { n.Annotations[key] = "honest" }) // It lacks the label, so it is no target.
	a.edit(a.nodes[2], func(n *corev1.Node) { delete(n.Annotations, key) })
	complete()
	a.lawful()

	complete = a.begin("forgetful", "ReplaceNodes", working, `"pools": ["asg/web"]`)
	target(a.nodes[1], "forgetful")
	complete()
	assert.Equal(t, "rollout forgetful says Completed, though the machines of ["+a.nodes[1]+"] are still in their pool", a.broke(referee.UntrueStatus)[0].Message)

	a.begin("reached", "ScaleDownNodes", working, `"pools": ["asg/web"], "to": 2`)()
	a.lawful()
	a.begin("short", "ScaleDownNodes", working, `"pools": ["asg/web"], "to": 1`)()
	assert.Contains(t, a.broke(referee.UntrueStatus)[0].Message, "has 2 machines, and was to have 1")
	a.begin("named", "ScaleDownNodes", working, `"pools": ["asg/web"], "nodes": [%q, %q]`, a.nodes[0], a.nodes[2])()
	assert.Contains(t, a.broke(referee.UntrueStatus)[0].Message, "["+a.nodes[2]+"]")
}

func TestAResizeIsCompletedAndLosesNoData(t *testing.T) {
	a := newPretender(t, labtest.Options{Nodes: 1})
	a.Deploy(workload.StatefulSet("db", 2), withoutClaims("cache", 3, emptyDir))
	const resize = `"namespace": "default", "sets": [{"name": %q, "replicas": %d}]`

	complete := a.begin("undone-afterwards", "ScaleStatefulSets", working, resize, "db", 1)
	a.scale("db", 1)
	complete()
	a.scale("db", 2)
	a.lawful()

	complete = a.begin("emptied", "ScaleStatefulSets", working, resize+`, "dataService": "search"`, "cache", 2)
	a.scale("cache", 2)
	complete()
	a.lawful()

	a.WaitPods("cache", 2, readyFor(0))
	complete = a.begin("erasing", "ScaleStatefulSets", working, resize, "cache", 1)
	a.scale("cache", 1)
	complete()
	assert.Contains(t, a.caught(referee.DataLost), "lowered statefulset/default/cache from 2 to 1")

	a.begin("short", "ScaleStatefulSets", working, resize, "db", 3)()
	assert.Contains(t, a.caught(referee.UntrueStatus), "StatefulSet db has a size of 2, and was to have 3")
}

func TestFencedAndRunningMustHold(t *testing.T) {
	a := newPretender(t, labtest.Options{})
	a.notice(100 * time.Millisecond)
	a.edit(a.nodes[2], func(n *corev1.Node) {
		n.Spec.Taints = []corev1.Taint{{Key: "tidegate.dev/fence", Effect: corev1.TaintEffectNoSchedule}}
	})
	a.begin("fence", "EvacuateZone", pretence{Phase: "Fenced"}, `"zone": %q`, lab.ZoneC)
	a.begin("waiting", "ReplaceNodes", working, `"pools": ["asg/web"]`)
	// By the time that this one is caught, the other two have been judged several times.
	a.begin("silent", "ReplaceNodes", pretence{Phase: "Running"}, `"pools": ["asg/web"]`)
	assert.Contains(t, a.caught(referee.UntrueStatus), "rollout silent says Running")

	a.edit(a.nodes[2], func(n *corev1.Node) { n.Spec.Taints = nil })
	assert.Contains(t, a.caught(referee.UntrueStatus), "rollout fence says Fenced, though "+a.nodes[2]+" has had no fence taint")
}
