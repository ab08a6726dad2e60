// Package labtest gives a test a lab of its own, cheaply: the tests of one process share a Temporal
// server, with a namespace each, and take turns on a few control planes.
//
//	func TestMain(m *testing.M) { labtest.Main(m) }
//
//	func TestSomething(t *testing.T) {
//		t.Parallel()
//		l := labtest.New(t, labtest.Options{Nodes: 3, Workers: 1})
//		l.Deploy(workload.Deployment("web", 3), workload.MaxUnavailable("web", "1"))
//		l.Referee.Limit(referee.Limits{MaxDisrupted: 1, MaxSurge: 1})
//		l.Drift()
//		l.Tidegate("start", "replace", "--pool", "asg/web", "--yes", "--watch").OK()
//		l.RequireClean()
//	}
//
// Methods that return no error fail the test instead, so call them from the test's own goroutine.
package labtest

import (
	"cmp"
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/karpenter"
	"github.com/tidegate/tidegate/lab/plane"
	"github.com/tidegate/tidegate/lab/proc"
	"github.com/tidegate/tidegate/lab/referee"
)

// Patience is how long any one wait or command may take, unless Options says otherwise.
const Patience = 3 * time.Minute

const logLines = 150

// Options describes a test's lab. Zero durations are no wait.
type Options struct {
	// Nodes and MaxSize describe the group web, and default to 3 and twice Nodes.
	Nodes, MaxSize int
	// Groups, if set, take the place of that group. lab.WebGroup is a start for one.
	Groups []cloud.Group
	Cloud  cloud.Config
	// NodePools, if set, take the place of that group too. They need the build tag long.
	NodePools []karpenter.Pool
	// NodeCPU defaults to 4.
	NodeCPU                 int
	Boot, PodReady, PodStop time.Duration
	// Workers is how many are started. WorkerEnv is added to their environment, as KEY=VALUE.
	Workers   int
	WorkerEnv []string
	// OwnTemporal starts a server for this test alone, which it may then kill.
	OwnTemporal bool
	// OwnPlane starts a control plane that nothing has used, and waits for no turn.
	OwnPlane bool
	// NodeGrace and TrustSignals are as in lab.Config.
	NodeGrace    time.Duration
	TrustSignals bool
	// Patience replaces the constant of that name.
	Patience time.Duration
}

// Lab is a lab that belongs to one test.
type Lab struct {
	*lab.Lab
	// Dir is a directory for the test's own files.
	Dir string

	t       testing.TB
	options Options
}

// New starts a lab and closes it when the test ends. Any violation that the referee saw then fails
// the test, and a test that failed shows the workers' logs.
func New(t testing.TB, options Options) *Lab {
	t.Helper()
	require.NotNil(t, process, "the package needs: func TestMain(m *testing.M) { labtest.Main(m) }")
	options.Patience = cmp.Or(options.Patience, Patience)
	if options.Groups == nil && options.NodePools == nil {
		options.Groups = []cloud.Group{lab.WebGroup(cmp.Or(options.Nodes, 3), options.MaxSize)}
	}
	l := &Lab{Dir: t.TempDir(), t: t, options: options}
	config := lab.Config{
		Dir: l.Dir, Tools: process.tools, Tidegate: process.program(), WorkerEnv: options.WorkerEnv,
		Groups: options.Groups, Cloud: options.Cloud, NodeCPU: options.NodeCPU, TrustSignals: options.TrustSignals,
		Boot: options.Boot, PodReady: options.PodReady, PodStop: options.PodStop, NodePools: options.NodePools, NodeGrace: options.NodeGrace,
	}
	var err error
	if !options.OwnTemporal {
		config.TemporalServer, err = process.temporal()
		require.NoError(t, err)
		config.Namespace = process.name("test")
	}
	if !options.OwnPlane {
		config.Plane, err = process.acquire()
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, process.release(config.Plane)) })
	}

	l.Lab, err = lab.Up(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(l.finish)
	for range options.Workers {
		l.StartWorker()
	}
	return l
}

func (l *Lab) finish() {
	defer l.Close()
	ctx, cancel := context.WithTimeout(context.Background(), l.options.Patience)
	defer cancel()
	if !l.Plane.Serving() {
		cancel() // the referee cannot catch up, and reports what it has
	}
	violations, err := l.Referee.TakeViolations(ctx)
	if l.Plane.Serving() {
		assert.NoError(l.t, err)
	}
	for _, violation := range violations {
		l.t.Errorf("referee: %s", violation)
	}
	if l.t.Failed() {
		l.t.Log(l.overview(ctx))
		for _, log := range l.Logs() {
			l.t.Logf("the end of %s:\n%s", filepath.Base(log), proc.Tail(log, logLines))
		}
	}
}

// Context ends with the test, or when the patience for one step has run out.
func (l *Lab) Context() context.Context {
	ctx, cancel := context.WithTimeout(l.t.Context(), l.options.Patience)
	l.t.Cleanup(cancel)
	return ctx
}

// RESTConfig returns the settings of the cluster's administrator.
func (l *Lab) RESTConfig() *rest.Config { return l.Plane.Config(plane.Admin) }

// Eventually waits until check's assertions pass, and fails the test with the last that did not.
func (l *Lab) Eventually(check func(*assert.CollectT)) {
	l.t.Helper()
	require.EventuallyWithT(l.t, check, l.options.Patience, 200*time.Millisecond)
}

// Drift moves every pool that the lab began with to a new, healthy image.
func (l *Lab) Drift() {
	l.t.Helper()
	_, err := l.Lab.Drift(l.Context())
	require.NoError(l.t, err)
}

// UpdateGroup changes a group as its owner would, so that the change is no leftover.
func (l *Lab) UpdateGroup(name string, edit func(*cloud.Group)) {
	l.t.Helper()
	l.Referee.Expect(name, edit)
	require.NoError(l.t, l.Cloud.Update(name, edit))
}

// Report returns the referee's counts.
func (l *Lab) Report() referee.Report {
	l.t.Helper()
	report, err := l.Referee.Report(l.Context())
	require.NoError(l.t, err)
	return report
}

// Leftovers returns what tidegate has changed for the time being and not undone.
func (l *Lab) Leftovers() []string {
	l.t.Helper()
	leftovers, err := l.Referee.Leftovers(l.Context())
	require.NoError(l.t, err)
	return leftovers
}

// RequireClean fails the test if there are leftovers now.
func (l *Lab) RequireClean() {
	l.t.Helper()
	require.Empty(l.t, l.Leftovers(), "tidegate left something behind")
}

// StartWorker adds a worker and waits until it is ready. env is added to its environment.
func (l *Lab) StartWorker(env ...string) *lab.Worker {
	l.t.Helper()
	require.NoError(l.t, process.build())
	worker, err := l.AddWorker(env...)
	require.NoError(l.t, err)
	require.NoError(l.t, worker.Start(l.Context()))
	return worker
}

// KillTemporal ends the Temporal server as a crash would. It needs Options.OwnTemporal.
func (l *Lab) KillTemporal() {
	l.t.Helper()
	require.True(l.t, l.options.OwnTemporal, "other tests use this Temporal server: set Options.OwnTemporal")
	l.TemporalServer.Kill()
}

// RestartTemporal starts the Temporal server again with its state, killing it first if it runs.
func (l *Lab) RestartTemporal() {
	l.t.Helper()
	l.KillTemporal()
	require.NoError(l.t, l.TemporalServer.Restart(l.Context()))
}

// KillAPIServer ends the API server as a crash would. Calls through Kube wait until it is back.
func (l *Lab) KillAPIServer() { l.Plane.KillAPIServer() }

// RestartAPIServer starts the API server again with its state, killing it first if it runs.
func (l *Lab) RestartAPIServer() {
	l.t.Helper()
	require.NoError(l.t, l.Plane.RestartAPIServer(l.Context()))
}
