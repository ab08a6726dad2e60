package test_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/workload"
)

var recordTo = flag.String("record", "", "write each test's workflow histories to this directory, for the replay test")

func (c *cluster) history(ctx context.Context, id, run string) *historypb.History {
	c.t.Helper()
	history := &historypb.History{}
	for events := c.Temporal.GetWorkflowHistory(ctx, id, run, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		require.NoError(c.t, err)
		history.Events = append(history.Events, event)
	}
	return history
}

// record writes the history of every workflow of the test, less the names of the machine.
func (c *cluster) record() {
	ctx, cancel := context.WithTimeout(context.Background(), labtest.Patience)
	defer cancel()
	listed, err := c.Temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{})
	require.NoError(c.t, err)
	machine := regexp.MustCompile(`("identity":\s*|"name":\s*)"[^"]*[@][^"]*"|("name":\s*)"[^":]*:[0-9a-f-]{36}"`)
	for i, info := range slices.Backward(listed.GetExecutions()) {
		data, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(c.history(ctx, info.GetExecution().GetWorkflowId(), info.GetExecution().GetRunId()))
		require.NoError(c.t, err)
		var packed bytes.Buffer
		zip := gzip.NewWriter(&packed)
		_, err = zip.Write(machine.ReplaceAll(data, []byte(`$1$2"lab"`)))
		require.NoError(c.t, err)
		require.NoError(c.t, zip.Close())
		name := fmt.Sprintf("%s-%s-%d.json.gz", regexp.MustCompile(`^Test|\W`).ReplaceAllString(c.t.Name(), ""), info.GetType().GetName(), len(listed.GetExecutions())-i)
		require.NoError(c.t, os.WriteFile(filepath.Join(*recordTo, name), packed.Bytes(), 0o644))
	}
}

func TestAQuietWaitAddsNoEventsAndANodeCostsFew(t *testing.T) {
	c := newCluster(t, labtest.Options{Nodes: 3})
	old := c.NodeNames()
	c.DeployOn(old[1], workload.StatefulSet("db", 1))
	unstick := c.stickInMidDrain(old[0])
	c.Drift()
	r := c.replace("pauseAfter: 3s\nbudget: {maxDisrupted: 1}\nnodes: [%s, %s]", old[0], old[1])
	r.paused(status.PodsTerminating)
	stuck := r.reach(status.Draining).WorkflowID
	events := func(id string) int { return len(c.history(c.Context(), id, "").Events) }

	c.outlast()
	before := events(r.id) + events(stuck)
	c.outlast()
	assert.Equal(t, before, events(r.id)+events(stuck))

	unstick()
	r.ends(status.Completed)
	assert.LessOrEqual(t, events("web:"+old[1]+":2"), 90)
}
