//go:build long

package agreement_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/yaml"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/decide/nodes"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/labtest"
)

const (
	rolloutID = "roll"
	// rollTimeout allows for several pauses in a row on a busy machine, and stallTimeout for one.
	rollTimeout, stallTimeout = 5 * time.Minute, 4 * pauseAfter
)

// cluster is one seed's lab.
type cluster struct {
	*labtest.Lab
	t *testing.T
	// size is the number of nodes at the start.
	size int32
	pdbs []metav1.Object
	// unreachable names the node that has been silenced, if any.
	unreachable string
	// mended are the pauses that a person has acted on.
	mended events
	// removed are the workloads that were deleted to end a pause. No plan could foresee their downtime, or the wait for their pods to go.
	removed []string
}

func (c *cluster) setPolicy(text string) {
	policy := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "tidegate-policy"}, Data: map[string]string{"policy.yaml": text}}
	_, err := c.Kube.CoreV1().ConfigMaps("tidegate").Create(c.Context(), policy, metav1.CreateOptions{})
	require.NoError(c.t, err)
}

func (c *cluster) plan(spec string) (plan nodes.Plan) {
	result := c.Pipe(spec, "tidegate", "plan", "-f", "-", "-o", "json")
	require.NoError(c.t, json.Unmarshal([]byte(result.Stdout), &plan), "%s", result)
	for _, pause := range plan.Blockers {
		c.t.Logf("listed %s on %s: %s", pause.Reason, pause.Node, pause.Message)
	}
	for _, remark := range plan.Downtime {
		c.t.Logf("listed downtime of %s: %s", remark.Object, remark.Message)
	}
	return plan
}

// roll runs a rollout to its end, and returns every pause that it showed and every workload that was down. Whenever
// nothing can move, it ends the pauses as a person would, so that what lies behind them happens too.
func (c *cluster) roll(spec string) events {
	outages := c.WatchOutages()
	c.start(spec)
	var happened events
	for s := range c.statuses {
		for _, pause := range s.Pauses {
			for _, e := range eventsOfPause(pause) {
				if !slices.Contains(happened, e) && !slices.Contains(c.removed, e.subject) {
					c.t.Logf("paused as %s on %s: %s", pause.Reason, pause.Node, pause.Message)
					happened.add(e)
				}
				if s.Phase == status.Paused {
					c.mend(pause, e)
				}
			}
		}
	}
	for name := range outages() {
		if k, known := kindOfObject(name); known && !k.expendable && !slices.Contains(c.removed, name) {
			happened.add(event{downtime, name})
		}
	}
	return happened
}

// statuses yields the rollout's status until it has completed. It fails the test if the rollout ends otherwise, or stalls.
func (c *cluster) statuses(yield func(status.Status) bool) {
	var last status.Status
	moved := time.Now()
	err := wait.PollUntilContextTimeout(c.t.Context(), time.Second, rollTimeout, false, func(ctx context.Context) (bool, error) {
		answer, err := c.Temporal.QueryWorkflow(ctx, rolloutID, "", status.Query)
		if err != nil {
			c.t.Log("ask for the status: ", err) // A busy server may refuse one.
			return false, nil
		}
		var s status.Status
		require.NoError(c.t, answer.Get(&s))
		if s.Phase != last.Phase || s.Progress != last.Progress || len(s.Pauses) != len(last.Pauses) {
			moved = time.Now()
		}
		last = s
		if time.Since(moved) > stallTimeout {
			return false, errors.New("nothing moves")
		}
		return s.Phase.Final() || !yield(s), nil
	})
	require.NoError(c.t, err, "%s at %+v: %s %+v %+v", last.Phase, last.Progress, last.Message, last.Pauses, last.Nodes)
	require.Equal(c.t, status.Completed, last.Phase, last.Message)
}

func (c *cluster) start(spec string) {
	var input map[string]any
	require.NoError(c.t, yaml.Unmarshal([]byte(spec), &input))
	_, err := c.Temporal.ExecuteWorkflow(c.Context(), client.StartWorkflowOptions{ID: rolloutID, TaskQueue: lab.TaskQueue}, input["kind"], input)
	require.NoError(c.t, err)
}

// mend ends the part of a pause that one event stands for, unless that has been done.
func (c *cluster) mend(pause status.Pause, e event) {
	if pause.Reason == status.ApprovalRequired {
		e.subject = pause.ID // A pause that comes back has a new ID, and needs a new signal.
	}
	if slices.Contains(c.mended, e) {
		return
	}
	c.mended.add(e)
	k, isWorkload := kindOfObject(e.subject)
	switch {
	case pause.Reason == status.NodeUnreachable:
		require.NoError(c.t, c.Cloud.SetState(c.Instance(pause.Node).ID, cloud.Stopped))
	case pause.Reason == status.ApprovalRequired:
		c.Referee.Approve(string(pause.Reason), pause.Objects...)
		require.NoError(c.t, c.Temporal.SignalWorkflow(c.Context(), rolloutID, "", string(status.SignalApprove), status.Payload{Pause: pause.ID}))
	case isWorkload && k.mends[pause.Reason] != nil:
		k.mends[pause.Reason](app{c, k.name})
	case isWorkload:
		c.removed = append(c.removed, k.name)
		app{c, k.name}.remove()
	}
}
