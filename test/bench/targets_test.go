//go:build bench

package bench_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/workflows"
)

const (
	manyTargets = 5000
	// window is the most holds that a cluster may have, and stride how many end between two admissions.
	window, stride = 500, 100
)

// BenchmarkTargets runs the real workflow of a rollout on the real Temporal server, with stand-ins
// for its steps and children. A child's history does not depend on the number of targets, and
// BenchmarkScale has the real ones.
func BenchmarkTargets(b *testing.B) {
	s := &series[histories]{name: fmt.Sprint(manyTargets, " targets"), limit: 1, run: func(t *trial) histories {
		c := newCluster(t, labtest.Options{Nodes: 1, OwnTemporal: true, Workers: 1, Patience: time.Hour})
		require.NoError(t, c.Workers[0].Stop()) // It has registered the search attributes.
		serveStandIns(t, c.Temporal)
		t.begin()
		_, err := c.Temporal.ExecuteWorkflow(c.Context(), client.StartWorkflowOptions{ID: rolloutID, TaskQueue: lab.TaskQueue},
			string(spec.ReplaceNodes), map[string][]string{"pools": {"asg/web"}})
		require.NoError(t, err)
		c.finish()
		return readHistories(t, c.Temporal, manyTargets)
	}}
	measure(b, 1, s)
	report("Targets: events in the longest run", s.median(func(h histories) float64 { return h.longestRun }), "", atMost(5000))
	report("Targets: the largest payload", s.median(func(h histories) float64 { return h.largestKiB }), "KiB", atMost(512))
}

// withoutNodes registers an empty workflow in place of a node's.
type withoutNodes struct{ worker.Worker }

func (w withoutNodes) RegisterWorkflowWithOptions(run any, options workflow.RegisterOptions) {
	if options.Name == call.NodeWorkflow {
		run = func(workflow.Context, call.NodeInput) error { return nil }
	}
	w.Worker.RegisterWorkflowWithOptions(run, options)
}

func serveStandIns(t *trial, temporal client.Client) {
	options := worker.Options{Interceptors: []interceptor.WorkerInterceptor{workflows.Interceptor()}, DeadlockDetectionTimeout: time.Minute}
	main, waits := worker.New(temporal, lab.TaskQueue, options), worker.New(temporal, call.WaitQueue(lab.TaskQueue), options)
	workflows.Register(withoutNodes{main})
	succeed := func(context.Context, call.Request) (call.Result, error) { return call.Result{Done: true}, nil }
	standIn(main, call.Prepare, func(_ context.Context, raw call.RawSpec) (spec.Spec, error) {
		return spec.Decode([]byte(raw.Text), raw.Kind)
	})
	standIn(waits, call.Open, succeed)
	standIn(waits, call.Admit, func(ctx context.Context, req call.AdmitRequest) (call.Admitted, error) {
		return admit(ctx, temporal, req)
	})
	standIn(main, call.Close, succeed)
	for _, w := range []worker.Worker{main, waits} {
		require.NoError(t, w.Start())
		t.Cleanup(w.Stop)
	}
}

func standIn[In, Out any](w worker.Worker, a call.Activity[In, Out], run func(context.Context, In) (Out, error)) {
	w.RegisterActivityWithOptions(func(ctx context.Context, in call.Input[In]) (Out, error) { return run(ctx, in.Request) }, activity.RegisterOptions{Name: a.Name})
}

// admit keeps the window full. Each node reports three pauses, the most that it may, as soon as it has started.
func admit(ctx context.Context, temporal client.Client, req call.AdmitRequest) (call.Admitted, error) {
	last := min(max(req.LastHold+stride, window), manyTargets)
	first := last - window + 1
	if req.LastHold == manyTargets {
		first = last + 1
	}
	queue := &call.Queue{Stage: ledger.Active, Tally: ledger.Tally{Total: manyTargets, Done: first - 1}}
	for id := first; id <= last; id++ {
		node := fmt.Sprintf("ip-10-%d-%d-%d.eu-central-1.compute.internal", id%3, id/250, id%250)
		queue.Holds = append(queue.Holds, id)
		if id > req.LastHold {
			queue.New = append(queue.New, call.Task{Hold: id, Node: node, Zone: "eu-central-1a", Route: ledger.Replace, Replacement: true})
		} else if id > req.LastHold-stride || req.LastHold == window {
			activity.RecordHeartbeat(ctx)
			// The rollout may interrupt this step to continue as new.
			if err := temporal.SignalWorkflow(context.WithoutCancel(ctx), rolloutID, "", call.ReportSignal, stuck(req.Rollout, id, node)); err != nil {
				return call.Admitted{}, err
			}
		}
	}
	return call.Admitted{Result: call.Result{Done: first > last}, Queue: queue}, nil
}

// nodeReport is the JSON that a node's workflow sends to its rollout.
type nodeReport struct {
	Run    string      `json:"run"`
	Hold   int         `json:"hold"`
	Serial int64       `json:"serial"`
	Step   status.Step `json:"step"`
	Pauses []nodePause `json:"pauses"`
}

type nodePause struct {
	status.Pause
	Key string `json:"key"`
}

func stuck(rollout ledger.Key, id int, node string) nodeReport {
	report := nodeReport{Run: rollout.Run, Hold: id, Serial: 1, Step: status.Draining}
	random := rand.New(rand.NewPCG(uint64(id), 0))
	for i := range 3 {
		app := fmt.Sprintf("team-%d/service-%08x", random.IntN(50), random.Uint32())
		pod := func() string { return fmt.Sprintf("%s-7d9f8b6c5d-%05x", app, random.IntN(1<<20)) }
		ours, ailing := pod(), pod()
		b := status.Blocker{
			Reason: status.PDBBlocked, Node: node, Objects: []string{"pod/" + ours, "poddisruptionbudget/" + app, "pod/" + ailing},
			Message:  fmt.Sprintf("PDB %s needs 14 healthy pods and has 14, so %s cannot be evicted: %s is not ready (CrashLoopBackOff)", app, ours, ailing),
			Remedies: []status.Remedy{status.Fix("make the other pods ready, or relax the PDB"), status.Skip(node)},
		}
		report.Pauses = append(report.Pauses, nodePause{b.Pause(fmt.Sprintf("n%dp%d", id, i+1), time.Now().UTC()), b.Key()})
	}
	return report
}
