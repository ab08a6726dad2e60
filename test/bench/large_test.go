//go:build bench

package bench_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/tidegate/tidegate/internal/decide/nodes"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/devserver"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/proc"
)

// largeCluster is too large for a real control plane on a small machine. A stand-in API server lists it.
type largeCluster struct {
	*listServer
	tools, program string
	env            []string
}

func newLargeCluster(t *trial, nodes int) *largeCluster {
	tools, err := proc.FindTools(".")
	require.NoError(t, err)
	aws := cloud.New(cloud.Config{})
	t.Cleanup(aws.Close)
	require.NoError(t, aws.AddGroup(lab.WebGroup(nodes, 0)))
	require.NoError(t, aws.Drift(lab.DefaultGroup, "ami-next"))
	c := &largeCluster{listServer: newListServer(synthesize(aws.Instances())), tools: tools, program: proc.InCheckout(tools, "bin/tidegate")}
	serve := func(handler http.Handler) string {
		server, err := proc.Serve(handler)
		require.NoError(t, err)
		t.Cleanup(server.Close)
		return server.URL
	}
	home := t.TempDir()
	kubeconfig := filepath.Join(home, "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"lab": {Server: serve(c.listServer)}},
		Contexts: map[string]*clientcmdapi.Context{"lab": {Cluster: "lab"}}, CurrentContext: "lab",
	}, kubeconfig))
	c.env = append(cloud.Env(serve(aws)), "HOME="+home, "KUBECONFIG="+kubeconfig)
	return c
}

// planned is the cost of tidegate plan. seconds begin when the cluster has been listed.
type planned struct{ seconds, wholeSeconds, peakMiB, podKiB float64 }

func (p planned) String() string {
	return fmt.Sprintf("%.2f s, %.2f s with the listing, %.0f MiB; a pod was %.1f KiB on the wire", p.seconds, p.wholeSeconds, p.peakMiB, p.podKiB)
}

// chartLimit is what the chart sets for its default memory limit of 1 GiB.
const chartLimit = "GOMEMLIMIT=921MiB"

func planning(nodeCount int, env ...string) *series[planned] {
	return &series[planned]{name: fmt.Sprint(nodeCount, " nodes ", env), run: func(t *trial) (result planned) {
		c := newLargeCluster(t, nodeCount)
		var stdout, stderr bytes.Buffer
		command := exec.CommandContext(t.Context(), c.program, "plan", "replace", "--pool", "asg/web", "-o", "json")
		command.Env, command.Stdout, command.Stderr = slices.Concat(c.env, env), &stdout, &stderr
		t.begin()
		began := time.Now()
		require.NoError(t, command.Start())
		ended := make(chan error, 1)
		go func() { ended <- command.Wait() }()
		for len(ended) == 0 {
			result.peakMiB = max(result.peakMiB, peakMiB(command.Process.Pid))
			time.Sleep(10 * time.Millisecond)
		}
		require.NoError(t, <-ended, "%s%.2000s", &stderr, &stdout)
		result.seconds, result.wholeSeconds = time.Since(*c.listed.Load()).Seconds(), time.Since(began).Seconds()
		result.podKiB = float64(c.objects.pods[len(c.objects.pods)-1].Size()) / 1024
		var p nodes.Plan
		require.NoError(t, json.Unmarshal(stdout.Bytes(), &p))
		require.Equal(t, nodeCount, p.Launches)
		require.GreaterOrEqual(t, p.PodsMoved, nodeCount*appPodsANode)
		return result
	}}
}

func BenchmarkPlan(b *testing.B) {
	small, large, limited := planning(500), planning(5000), planning(5000, chartLimit)
	measure(b, 1, small, large, limited)
	took, whole := func(p planned) float64 { return p.seconds }, func(p planned) float64 { return p.wholeSeconds }
	peak := func(p planned) float64 { return p.peakMiB }
	report("Plan, 500 nodes: time", small.median(took), "s", noTarget)
	report("Plan, 500 nodes: time with the listing", small.median(whole), "s", noTarget)
	report("Plan, 500 nodes: peak memory", small.median(peak), "MiB", noTarget)
	report("Plan, 5000 nodes: time", large.median(took), "s", atMost(10))
	report("Plan, 5000 nodes: time with the listing", large.median(whole), "s", atMost(15))
	report("Plan, 5000 nodes: peak memory", large.median(peak), "MiB", atMost(1024))
	report("Plan, 5000 nodes: peak memory with GOMEMLIMIT", limited.median(peak), "MiB", atMost(1024))
	report("Plan: time grows by", large.median(took)/small.median(took), "x", atMost(12))
	report("Plan: time with the listing grows by", large.median(whole)/small.median(whole), "x", noTarget)
	report("Plan: memory grows by", large.median(peak)/small.median(peak), "x", atMost(12))
}

// footprint is a worker's memory at its largest.
type footprint struct{ residentMiB, liveHeapMiB float64 }

func (f footprint) String() string {
	return fmt.Sprintf("%.0f MiB resident, a live heap of %.0f MiB", f.residentMiB, f.liveHeapMiB)
}

// caching has a worker list every pod a second time, which fills its heap with garbage as a long life would.
func caching(name string, env ...string) *series[footprint] {
	return &series[footprint]{name: name, run: func(t *trial) footprint {
		c := newLargeCluster(t, 5000)
		c.expire.Store(true)
		temporal, err := devserver.Start(t.Context(), t.TempDir(), c.tools)
		require.NoError(t, err)
		t.Cleanup(temporal.Close)
		log := filepath.Join(t.TempDir(), "worker.log")
		t.begin()
		worker, err := proc.Start(t.Context(), proc.Spec{
			Path: c.program, Args: []string{"worker"}, Log: log,
			Env: slices.Concat(c.env, env, []string{"TEMPORAL_ADDRESS=" + temporal.Address(), traceGC}),
		})
		require.NoError(t, err)
		t.Cleanup(worker.Kill)
		require.Eventually(t, func() bool { return c.podWatches.Load() > 1 }, labtest.Patience, 100*time.Millisecond, "the second list")
		require.True(t, worker.Running())
		return footprint{residentMiB: peakMiB(worker.PID()), liveHeapMiB: peakLiveHeapMiB(t, log)}
	}}
}

func BenchmarkCaches(b *testing.B) {
	all := []*series[footprint]{caching("with the chart's GOMEMLIMIT", chartLimit), caching("with no GOMEMLIMIT")}
	measure(b, 1, all...)
	for _, s := range all {
		report("Caches, 5000 nodes: peak memory "+s.name, s.median(func(f footprint) float64 { return f.residentMiB }), "MiB", atMost(1024))
		report("Caches, 5000 nodes: peak live heap "+s.name, s.median(func(f footprint) float64 { return f.liveHeapMiB }), "MiB", noTarget)
	}
}
