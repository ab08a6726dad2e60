package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/cluster/webhook"
	"github.com/tidegate/tidegate/lab/proc"
)

const (
	patience = 3 * time.Minute
	period   = 250 * time.Millisecond
)

// TestMain makes the test program act as tidegate-lab, or as a worker that only prints its
// environment and serves the webhook, when it is run under those names.
func TestMain(m *testing.M) {
	switch filepath.Base(os.Args[0]) {
	case "tidegate-lab":
		main()
	case "tidegate":
		fmt.Println(strings.Join(os.Environ(), "\n"))
		go func() { fmt.Println(serveWebhook()) }()
		ready := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
		fmt.Println(http.ListenAndServe(os.Getenv("TIDEGATE_HEALTH_ADDRESS"), ready))
	default:
		m.Run()
	}
}

func serveWebhook() error {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", os.Getenv("TIDEGATE_WEBHOOK_ADDRESS"))
	if err != nil {
		return err
	}
	return webhook.Serve(context.Background(), webhook.Config{
		Listener: listener, Client: kubernetes.NewForConfigOrDie(config), Namespace: "tidegate",
		Ledger: func(context.Context) (*ledger.Ledger, error) { return ledger.New(), nil },
	})
}

// install lays out a checkout after make tools build, and returns the program and a directory for a lab.
func install(t *testing.T) (program, dir string) {
	t.Helper()
	root := t.TempDir()
	tools, err := proc.FindTools(".")
	require.NoError(t, err)
	require.NoError(t, os.Symlink(filepath.Dir(tools), filepath.Join(root, ".tools")))
	require.NoError(t, os.Symlink(proc.InCheckout(tools, "deploy"), filepath.Join(root, "deploy")))
	self, err := os.ReadFile(os.Args[0])
	require.NoError(t, err)
	program = filepath.Join(root, "tidegate-lab")
	require.NoError(t, os.WriteFile(program, self, 0o700))
	return program, filepath.Join(root, "it's a lab", strings.Repeat("long", 30))
}

func run(program string, args ...string) (string, error) {
	output, err := exec.Command(program, args...).CombinedOutput()
	return string(output), err
}

// inLab runs a shell script with the lab's settings.
func inLab(dir, script string) (string, error) {
	return run("sh", "-c", `. "$1/env" && `+script, "sh", dir)
}

func start(t *testing.T, program, dir string) (running *proc.Process, servers []string) {
	t.Helper()
	log := filepath.Join(t.TempDir(), "log")
	running, err := proc.Start(t.Context(), proc.Spec{
		Path: program, Args: []string{"up", "--dir", dir, "--nodes=3"}, Env: []string{"AWS_PROFILE=production"}, Log: log,
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, running.Stop()) })
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Contains(t, proc.Tail(log, 20), "The lab is ready") }, patience, period)
	addresses, err := inLab(dir, `echo $TEMPORAL_ADDRESS && kubectl config view -o 'jsonpath={..server}'`)
	require.NoError(t, err, addresses)
	return running, strings.Fields(strings.ReplaceAll(addresses, "https://", ""))
}

func requireEnded(t *testing.T, servers []string) {
	t.Helper()
	require.Len(t, servers, 2)
	for _, address := range servers {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			listener, err := net.Listen("tcp", address)
			require.NoError(t, err)
			listener.Close()
		}, patience, period)
	}
}

func TestALabTakesCommandsAndLeavesNothingRunning(t *testing.T) {
	program, dir := install(t)
	require.NoError(t, os.Link(program, filepath.Join(filepath.Dir(program), "tidegate")))
	running, servers := start(t, program, dir)
	logs, err := filepath.Glob(filepath.Join(dir, "state-*", "worker-0.log"))
	require.NoError(t, err)
	require.Len(t, logs, 1)
	environment := proc.Tail(logs[0], 100)
	assert.Contains(t, environment, "AWS_EC2_METADATA_DISABLED=true")
	assert.Contains(t, environment, "KUBECONFIG="+filepath.Join(dir, "worker.kubeconfig"))
	assert.NotContains(t, environment, "production")
	do := func(args ...string) (string, error) { return run(program, append(args, "--dir", dir)...) }

	for _, command := range []string{"drift", "fault lost-reply", "fault no-capacity", "fault never-joins", "fault zonal-shift us-east-1b"} {
		output, err := do(strings.Fields(command)...)
		require.NoError(t, err, output)
	}
	for command, message := range map[string]string{
		"up --workers=0":           "a lab is already running",
		"fault gremlins":           `there is no fault "gremlins". The faults are:`,
		"fault zone-outage":        "this fault is given as: zone-outage ZONE",
		"fault zone-outage mars-1": `there is no zone "mars-1"; the lab has us-east-1a`,
		"fault stopped nobody":     `there is no node "nobody"`,
	} {
		output, err := do(strings.Fields(command)...)
		require.Error(t, err, command)
		assert.Contains(t, output, message)
	}
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		output, err := do("referee")
		require.NoError(t, err, output)
		assert.JSONEq(t, `{"launches": 0, "refills": 0, "rebalances": 0, "terminations": 0, "evictions": 0,
			"peakNodes": 3, "peakDisrupted": 1, "peakSurge": 0, "violations": [], "leftovers": []}`, output)
	}, patience, period)

	output, err := inLab(dir, `echo '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "tidegate-probe", "labels": {"tidegate.dev/probe": "true"}}}' |
		kubectl create --namespace=tidegate --validate=false --dry-run=server --filename=- --output=jsonpath={.data.webhook}`)
	require.NoError(t, err, output)
	assert.Equal(t, "ready", output, "the webhook's answer")

	output, err = inLab(dir, `kubectl run app --image=any && kubectl --kubeconfig="$1/worker.kubeconfig" delete pod app --wait=false`)
	require.NoError(t, err, output)
	output, err = do("referee")
	require.Error(t, err, output)
	assert.Contains(t, output, `"rule": "PodDeleted"`)
	assert.Contains(t, output, "tidegate-lab: the referee saw ")

	if runtime.GOOS == "linux" {
		running.Kill()
		requireEnded(t, servers)
		running, servers = start(t, program, dir)
	}
	require.NoError(t, running.Stop())
	requireEnded(t, servers)
	assert.NoFileExists(t, filepath.Join(dir, envFile))
}

func TestBadCommandsNameTheirCause(t *testing.T) {
	program, dir := install(t)
	for command, message := range map[string]string{
		"referee":                   "no lab is running in",
		"up --nodes=-1":             "--nodes is -1, and cannot be negative",
		"up --max-size=2":           "--max-size is 2, which is less than --nodes 9",
		"up --node-cpu=0":           "--node-cpu is 0, and must be at least 1",
		"up --workers=0 --boot=-1s": "cannot take -1s",
		"up":                        "which make build makes",
	} {
		output, err := run(program, append(strings.Fields(command), "--dir", dir)...)
		require.Error(t, err, command)
		assert.Contains(t, output, message)
	}
}
