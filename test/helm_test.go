//go:build long

package test_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/kubelet"
	"github.com/tidegate/tidegate/lab/labtest"
	"github.com/tidegate/tidegate/lab/proc"
)

// newBareCluster has no worker and none of tidegate's RBAC, only a namespace under Pod Security restricted.
// Its directory has a copy of deploy.
func newBareCluster(t *testing.T, options labtest.Options) *cluster {
	t.Helper()
	t.Parallel()
	options.Boot, options.WorkerEnv = 300*time.Millisecond, []string{"TIDEGATE_POLL_INTERVAL=1s"}
	c := &cluster{labtest.New(t, options), t}
	rbac, err := os.ReadFile("../deploy/rbac.yaml")
	require.NoError(t, err)
	_, afterNamespace, _ := strings.Cut(string(rbac), "\n---\n")
	c.Pipe(afterNamespace, "kubectl", "delete", "--filename=-").OK()
	c.Kubectl("label", "namespace", "tidegate", "pod-security.kubernetes.io/enforce=restricted").OK()
	require.NoError(t, os.CopyFS(filepath.Join(c.Dir, "deploy"), os.DirFS("../deploy")))
	return c
}

// helm installs or upgrades the chart, and waits for its pods.
func (c *cluster) helm(verb string, flags ...string) labtest.Result {
	c.t.Helper()
	return c.Run(c.Command("helm", append([]string{
		verb, "tidegate", "deploy/helm/tidegate", "--namespace=tidegate", "--wait=legacy",
		"--set=image.repository=tidegate,image.tag=v1,temporal.address=" + c.TemporalServer.Address(),
		"--set=temporal.namespace=" + c.variable("TEMPORAL_NAMESPACE"),
	}, flags...)...))
}

func (c *cluster) variable(name string) string {
	env := c.Env()
	return env[slices.IndexFunc(env, func(v string) bool { return strings.HasPrefix(v, name+"=") })][len(name)+1:]
}

// workerPods returns the chart's pods that are ready and not being deleted.
func (c *cluster) workerPods() []corev1.Pod {
	c.t.Helper()
	pods, err := c.Kube.CoreV1().Pods("tidegate").List(c.Context(), metav1.ListOptions{})
	require.NoError(c.t, err)
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil || !kubelet.PodReady(&pod) })
}

func (c *cluster) workerZones() map[string]int {
	c.t.Helper()
	zones := map[string]int{}
	for _, pod := range c.workerPods() {
		zones[c.Node(pod.Spec.NodeName).Labels[corev1.LabelTopologyZone]]++
	}
	return zones
}

// runPod starts a worker with a pod's variables and service account. Only its addresses differ, to stay on loopback.
// env is added last.
func (c *cluster) runPod(pod corev1.Pod, env ...string) *lab.Worker {
	c.t.Helper()
	config, err := clientcmd.LoadFromFile(c.variable("KUBECONFIG"))
	require.NoError(c.t, err)
	config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo].Token =
		strings.TrimSpace(c.Kubectl("create", "token", pod.Spec.ServiceAccountName, "--namespace", pod.Namespace).OK())
	kubeconfig := filepath.Join(c.Dir, pod.Name+".kubeconfig")
	require.NoError(c.t, clientcmd.WriteToFile(*config, kubeconfig))
	own := []string{"KUBECONFIG=" + kubeconfig}
	for _, variable := range pod.Spec.Containers[0].Env {
		if !strings.HasPrefix(variable.Value, ":") {
			own = append(own, variable.Name+"="+variable.Value)
		}
	}
	return c.StartWorker(append(own, env...)...)
}

func TestChartInstallsUpgradesAndUninstalls(t *testing.T) {
	c := newBareCluster(t, labtest.Options{Nodes: 6})
	unrestricted := c.Kubectl("run", "plain", "--image=any", "--namespace=tidegate").Exits(1)
	require.Contains(t, unrestricted.Stderr, "violates PodSecurity")

	assert.Contains(t, c.helm("install", "--set=webhook.enabled=true,policy.allowForce=true").OK(), "tidegate doctor")
	assert.Len(t, c.workerZones(), 2)
	second := c.helm("install", "--namespace=default").Exits(1)
	assert.Contains(t, second.Stderr, "cannot be imported into the current release", "a second release would keep a second ledger")

	// The lab has no network in which the Service leads anywhere, so nothing here makes the API server call the webhook.
	var ports proc.Ports
	var port proc.Port
	defer ports.Release()
	require.NoError(t, ports.Reserve(&port))
	worker := c.runPod(c.workerPods()[0], "TIDEGATE_WEBHOOK_ADDRESS="+port.Address())
	bundles := func() []string {
		return strings.Fields(c.Kubectl("get", "mutatingwebhookconfiguration/tidegate", "--output=jsonpath={..caBundle}").OK())
	}
	c.await("both caBundles", func() bool { return len(bundles()) == 2 })
	issued := bundles()
	c.Tidegate("freeze").OK()
	// A running worker would hide the loss of a bundle, by writing it again.
	require.NoError(t, worker.Stop())

	// Helm 4 applies on the server, and Helm 3 sent patches.
	for _, serverSide := range []string{"true", "false"} {
		c.helm("upgrade", "--set=webhook.enabled=true,policy.allowForce=true,image.tag=v2-"+serverSide, "--server-side="+serverSide).OK()
		c.await("the new pods", func() bool {
			pods := c.workerPods()
			return len(pods) == 2 && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.Containers[0].Image != "tidegate:v2-"+serverSide })
		})
		assert.Equal(t, issued, bundles(), "server-side: %s", serverSide)
		assert.Len(t, c.workerZones(), 2)
	}

	c.Run(c.Command("helm", "uninstall", "tidegate", "--namespace=tidegate")).OK()
	assert.Empty(t, c.Kubectl("get",
		"clusterroles,clusterrolebindings,mutatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings",
		"--field-selector=metadata.name=tidegate", "--output=name").OK())
	assert.Equal(t, []string{"configmap/tidegate-ledger", "secret/tidegate-webhook"}, strings.Fields(c.Kubectl("get",
		"configmaps,secrets,deployments,services,serviceaccounts,roles,rolebindings,poddisruptionbudgets", "--namespace=tidegate", "--output=name").OK()))
}

// await is Eventually for a condition that may fail the test, and so must stay on its goroutine.
func (c *cluster) await(what string, met func() bool) {
	c.t.Helper()
	for ctx := c.Context(); !met(); time.Sleep(100 * time.Millisecond) {
		require.NoError(c.t, ctx.Err(), "waiting for %s", what)
	}
}

func TestWorkersReplaceTheNodesThatTheyRunOn(t *testing.T) {
	c := newBareCluster(t, labtest.Options{PodReady: 2 * time.Second})
	c.helm("install").OK()
	old := c.NodeNames()
	c.Drift()

	// A worker process runs for as long as its pod does, and then dies without warning.
	running := map[string]*lab.Worker{}
	follow := func() {
		pods := c.workerPods()
		require.NotEmpty(t, pods, "the last worker was evicted")
		maps.DeleteFunc(running, func(name string, worker *lab.Worker) bool {
			gone := !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Name == name })
			if gone {
				worker.Kill()
			}
			return gone
		})
		for _, pod := range pods {
			if running[pod.Name] == nil {
				running[pod.Name] = c.runPod(pod)
			}
		}
	}
	follow()
	// With all nodes in flight at once, only the chart's PDB keeps a worker alive.
	r := c.replace("budget: {maxDisrupted: 3}")
	c.await("the rollout's end", func() bool {
		follow()
		described, err := c.Temporal.DescribeWorkflow(c.Context(), r.id, "")
		require.NoError(t, err)
		return described.RawResponse.GetWorkflowExecutionInfo().GetCloseTime() != nil
	})
	r.ends(status.Completed)
	c.requireReplaced(old)
	c.requireCounts(3, 3)
	assert.False(t, c.Workers[0].Running() || c.Workers[1].Running(), "a first worker outlived its node")
}

func TestALoneWorkerPausesRatherThanEvictItself(t *testing.T) {
	c := newBareCluster(t, labtest.Options{Nodes: 1})
	assert.Contains(t, c.helm("install", "--set=replicas=1").OK(), "With one worker")
	c.runPod(c.workerPods()[0])
	c.Drift()
	r := c.replace("")
	assert.Contains(t, r.paused(status.PDBBlocked).Objects, "poddisruptionbudget/tidegate/tidegate")
	assert.Zero(t, c.Report().Evictions)
	r.send(status.SignalAbort, "")
	r.ends(status.Aborted)
}
