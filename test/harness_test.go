// Package test_test runs the tidegate binary against the lab, as its users would.
package test_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/referee"
)

func TestMain(m *testing.M) { labtest.Main(m) }

// cluster is a test's lab, with the words that the cases are written in.
type cluster struct {
	*labtest.Lab
	t *testing.T
}

// newCluster makes the test parallel, and gives it a quick lab with at least one worker.
func newCluster(t *testing.T, options labtest.Options) *cluster {
	t.Helper()
	t.Parallel()
	options.Workers = max(1, options.Workers)
	options.Boot = cmp.Or(options.Boot, 300*time.Millisecond)
	options.WorkerEnv = append([]string{"TIDEGATE_POLL_INTERVAL=1s"}, options.WorkerEnv...)
	c := &cluster{labtest.New(t, options), t}
	if *recordTo != "" {
		t.Cleanup(c.record)
	}
	return c
}

// limit has the referee hold tidegate to a budget.
func (c *cluster) limit(disrupted, surge int) {
	c.Referee.Limit(referee.Limits{MaxDisrupted: disrupted, MaxSurge: surge})
}

// requireCounts checks the launches and terminations that tidegate has asked for.
func (c *cluster) requireCounts(launches, terminations int) {
	c.t.Helper()
	report := c.Report()
	require.Equal(c.t, [2]int{launches, terminations}, [2]int{report.Launches, report.Terminations}, "launches and terminations")
}

// requireReplaced checks that the cluster has as many nodes as it had, and none of these.
func (c *cluster) requireReplaced(old []string) {
	c.t.Helper()
	c.WaitNodes(len(old))
	for _, name := range c.NodeNames() {
		require.NotContains(c.t, old, name)
	}
	c.RequireClean()
}

func (c *cluster) setPolicy(text string) {
	c.t.Helper()
	maps := c.Kube.CoreV1().ConfigMaps("tidegate")
	policy := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "tidegate-policy"}, Data: map[string]string{"policy.yaml": text}}
	_, err := maps.Update(c.Context(), policy, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = maps.Create(c.Context(), policy, metav1.CreateOptions{})
	}
	require.NoError(c.t, err)
}

// relax makes a PDB allow one disruption.
func (c *cluster) relax(pdb *policyv1.PodDisruptionBudget) {
	c.t.Helper()
	_, err := c.Kube.PolicyV1().PodDisruptionBudgets(pdb.Namespace).Patch(c.Context(), pdb.Name, types.MergePatchType,
		[]byte(`{"spec": {"minAvailable": null, "maxUnavailable": 1}}`), metav1.PatchOptions{})
	require.NoError(c.t, err)
}

func cordoned(node *corev1.Node) bool { return node.Spec.Unschedulable }

// rollout is a workflow that a test has started.
type rollout struct {
	c  *cluster
	id string
}

// replace starts ReplaceNodes on the pool asg/web, with more of its spec as YAML.
func (c *cluster) replace(more string, args ...any) *rollout {
	c.t.Helper()
	return c.start("web", "ReplaceNodes", "pools: [asg/web]\n"+fmt.Sprintf(more, args...))
}

// start starts a workflow with nothing but Temporal's client. The spec is YAML, and is sent as JSON.
func (c *cluster) start(id, kind, spec string) *rollout {
	c.t.Helper()
	input, err := yaml.YAMLToJSON([]byte(spec))
	require.NoError(c.t, err)
	_, err = c.Temporal.ExecuteWorkflow(c.Context(), client.StartWorkflowOptions{ID: id, TaskQueue: lab.TaskQueue}, kind, rawJSON(string(input)))
	require.NoError(c.t, err)
	r := &rollout{c, id}
	c.t.Cleanup(func() {
		if c.t.Failed() {
			r.logState()
		}
	})
	return r
}

func rawJSON(text string) converter.RawValue {
	return converter.NewRawValue(&commonpb.Payload{Metadata: map[string][]byte{"encoding": []byte("json/plain")}, Data: []byte(text)})
}

func (r *rollout) logState() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	s, err := r.query(ctx)
	shown, _ := json.Marshal(s)
	r.c.t.Logf("status of %s: %s %v", r.id, shown, err)
	if ledger, err := r.c.Kube.CoreV1().ConfigMaps("tidegate").Get(ctx, "tidegate-ledger", metav1.GetOptions{}); err == nil {
		r.c.t.Logf("ledger: %s", ledger.Data)
	}
}

func (r *rollout) query(ctx context.Context) (s status.Status, err error) {
	answer, err := r.c.Temporal.QueryWorkflow(ctx, r.id, "", status.Query)
	if err == nil {
		err = answer.Get(&s)
	}
	return s, err
}

// until waits for a status that meets a condition, and fails at once if the rollout ends first.
func (r *rollout) until(what string, met func(status.Status) bool) status.Status {
	r.c.t.Helper()
	var s status.Status
	r.c.Eventually(func(t *assert.CollectT) {
		var err error
		s, err = r.query(r.c.Context())
		assert.True(t, err == nil && (met(s) || s.Phase.Final()), "waiting for %s: %v", what, err)
	})
	require.True(r.c.t, met(s), "the rollout ended %s before %s: %s", s.Phase, what, s.Message)
	return s
}

// pause waits until a pause of this reason is listed.
func (r *rollout) pause(reason status.Reason) status.Pause {
	r.c.t.Helper()
	return pauseOf(r.until("the pause "+string(reason), func(s status.Status) bool { return pauseOf(s, reason).ID != "" }), reason)
}

// paused waits until nothing can move, and a pause of this reason says why.
func (r *rollout) paused(reason status.Reason) status.Pause {
	r.c.t.Helper()
	return pauseOf(r.until("Paused by "+string(reason), func(s status.Status) bool {
		return s.Phase == status.Paused && pauseOf(s, reason).ID != ""
	}), reason)
}

func pauseOf(s status.Status, reason status.Reason) status.Pause {
	if i := slices.IndexFunc(s.Pauses, func(p status.Pause) bool { return p.Reason == reason }); i >= 0 {
		return s.Pauses[i]
	}
	return status.Pause{}
}

// reach waits until a node is at a step, and returns it.
func (r *rollout) reach(step status.Step) status.Node {
	r.c.t.Helper()
	at := func(n status.Node) bool { return n.Step == step }
	s := r.until("a node at "+string(step), func(s status.Status) bool { return slices.ContainsFunc(s.Nodes, at) })
	return s.Nodes[slices.IndexFunc(s.Nodes, at)]
}

// signal sends a signal with a JSON payload, or none if that is "", and returns its fate.
func (r *rollout) signal(name status.Signal, payload string) status.SignalRecord {
	r.c.t.Helper()
	return r.signalThrough(r.id, name, payload)
}

// signalThrough sends a signal to any workflow that passes it to the rollout.
func (r *rollout) signalThrough(workflow string, name status.Signal, payload string) status.SignalRecord {
	r.c.t.Helper()
	now := r.until("an answer", func(status.Status) bool { return true })
	before := len(now.Signals)
	if name == status.SignalApprove {
		r.tellReferee(now.Pauses, payload)
	}
	require.NoError(r.c.t, r.c.Temporal.SignalWorkflow(r.c.Context(), workflow, "", string(name), rawJSON(payload)))
	return r.until("the signal's fate", func(s status.Status) bool { return len(s.Signals) > before }).Signals[before]
}

// tellReferee passes on the consent that an approve gives, before tidegate can act on it.
func (r *rollout) tellReferee(open []status.Pause, payload string) {
	var approved status.Payload
	if yaml.Unmarshal([]byte(payload), &approved) != nil {
		return // tidegate must reject it too
	}
	for _, p := range open {
		if p.ID == approved.Pause {
			r.c.Referee.Approve(string(p.Reason), p.Objects...)
		}
	}
}

// send is signal for one that must be accepted.
func (r *rollout) send(name status.Signal, payload string, args ...any) {
	r.c.t.Helper()
	record := r.signal(name, fmt.Sprintf(payload, args...))
	require.True(r.c.t, record.Accepted, "%s was rejected: %s", name, record.Cause)
}

func (r *rollout) approve(p status.Pause) {
	r.c.t.Helper()
	r.send(status.SignalApprove, `{"pause": %q}`, p.ID)
}

// result waits for the workflow to close.
func (r *rollout) result() (s status.Status, err error) {
	err = r.c.Temporal.GetWorkflow(r.c.Context(), r.id, "").Get(r.c.Context(), &s)
	return s, err
}

// ends waits for the rollout to end in a phase.
func (r *rollout) ends(phase status.Phase) status.Status {
	r.c.t.Helper()
	s, err := r.result()
	require.NoError(r.c.t, err)
	require.Equal(r.c.t, phase, s.Phase)
	return s
}

// outlast waits until the worker has read the pool several more times. What it would do wrongly in
// the present state, it has had the chance to do by then.
func (c *cluster) outlast() {
	c.t.Helper()
	before := len(c.Cloud.Calls("DescribeAutoScalingGroups"))
	c.Eventually(func(t *assert.CollectT) {
		assert.GreaterOrEqual(t, len(c.Cloud.Calls("DescribeAutoScalingGroups")), before+3)
	})
}
