//go:build unix

package placement_test

import (
	"fmt"
	"iter"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/decide/placement"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
	st "github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
)

const (
	daemonsPerNode = 3
	podsPerNode    = 27 // besides the daemons
	replicas       = 15
)

func BenchmarkCluster(b *testing.B) {
	for _, nodes := range []int{500, 5000} {
		b.Run(fmt.Sprint(nodes, "-nodes"), func(b *testing.B) {
			before := liveHeap()
			cluster := largeCluster(b, nodes)
			size := liveHeap() - before
			b.Run("memory", func(b *testing.B) {
				b.ReportMetric(size, "MiB")
				b.ReportMetric(0, "ns/op")
			})
			b.Run("replace-every-node", func(b *testing.B) {
				var sim *placement.Sim
				var stuck int
				for range timed(b) {
					sim, stuck = placement.New(cluster), 0
					for _, node := range cluster.Nodes() {
						fresh := sim.AddLike(node, "new-"+node.Name, "")
						stuck += drain(sim, cluster, node, placement.Preference{First: []string{fresh.Name}})
					}
				}
				b.ReportMetric(float64(stuck), "nowhere")
				b.ReportMetric(liveHeap()-before-size, "MiB")
				runtime.KeepAlive(sim)
			})
			b.Run("refill-every-node", func(b *testing.B) {
				old := func(node *corev1.Node) bool { return !strings.HasPrefix(node.Name, "new-") }
				var stuck int
				for range timed(b) {
					sim := placement.New(cluster)
					stuck = 0
					for _, node := range cluster.Nodes() {
						stuck += drain(sim, cluster, node, placement.Preference{Avoid: old})
						sim.AddLike(node, "new-"+node.Name, "")
					}
				}
				b.ReportMetric(float64(stuck), "nowhere")
			})
			b.Run("nowhere-for-every-pod", func(b *testing.B) {
				for range timed(b) {
					sim := placement.New(cluster)
					for _, node := range cluster.Nodes() {
						sim.Close(node.Name)
					}
					for _, node := range cluster.Nodes() {
						for _, pod := range cluster.PodsOn(node.Name) {
							if !snapshot.DaemonPod(pod) {
								sim.Fits(pod)
							}
						}
					}
				}
			})
			b.Run("drain-one-node", func(b *testing.B) {
				for i := range timed(b) {
					drain(placement.New(cluster), cluster, cluster.NodeAt(i%nodes), placement.Preference{})
				}
			})
		})
	}
}

// timed is b.Loop that also reports the process's CPU time, garbage collection included. Other work on the machine
// disturbs that less than the clock.
func timed(b *testing.B) iter.Seq[int] {
	spent := func() int64 {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	return func(yield func(int) bool) {
		start := spent()
		for i := 0; b.Loop() && yield(i); i++ {
		}
		b.ReportMetric(float64(spent()-start)/1e6/float64(b.N), "cpu-ms/op")
	}
}

func liveHeap() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

func drain(sim *placement.Sim, cluster *snapshot.Cluster, node *corev1.Node, prefer placement.Preference) (stuck int) {
	sim.Close(node.Name)
	for _, pod := range cluster.PodsOn(node.Name) {
		if !snapshot.DaemonPod(pod) && sim.Move(pod, prefer).Outcome != placement.Fits {
			stuck++
		}
	}
	sim.RemoveNode(node.Name)
	return stuck
}

// largeCluster has 30 pods a node, in workloads of 15 with a PDB each. A third of the workloads have hard zone spread, a
// sixth anti-affinity, and one in twelve zonal volumes. Each pod is decoded, trimmed and shared as the cache would do it.
func largeCluster(b *testing.B, nodes int) *snapshot.Cluster {
	builder := st.New()
	names := make([]string, nodes)
	for i := range names {
		names[i] = fmt.Sprintf("ip-10-%d-%d-%d.ec2.internal", i%3, i/250, i%250)
		builder.Node(names[i], zones[i%3], st.Allocatable("cpu=8,memory=32Gi"), func(node *corev1.Node) {
			for j := range 20 {
				node.Labels[fmt.Sprint("node.example.com/label-", j)] = fmt.Sprint("value-", j)
			}
			node.Status.Conditions = append(node.Status.Conditions, make([]corev1.NodeCondition, 4)...)
		})
	}
	var previous *corev1.Pod
	received := func(pod *corev1.Pod) {
		wire, err := pod.Marshal()
		require.NoError(b, err)
		decoded := &corev1.Pod{}
		require.NoError(b, decoded.Unmarshal(wire))
		*pod = *snapshot.Trim(decoded).(*corev1.Pod)
		snapshot.Share(pod, previous)
		previous = pod
	}
	for i := range daemonsPerNode {
		builder.DaemonSet(fmt.Sprint("kube-system/daemon-", i), names, realistic, func(pod *corev1.Pod) {
			st.NodeAffinity(host, corev1.NodeSelectorOpIn, pod.Spec.NodeName)(pod)
		}, received)
	}
	for i := range nodes * podsPerNode / replicas {
		name, app := fmt.Sprintf("team-%d/service-%d", i%50, i), fmt.Sprint("app=service-", i)
		on := make([]string, replicas)
		for j := range on {
			on[j] = names[(i*replicas+j)%nodes]
		}
		switch {
		case i%3 == 0:
			builder.Deployment(name, on, realistic, st.Spread(zone), received)
		case i%6 == 1:
			builder.Deployment(name, on, realistic, st.Apart(host, app), received)
		case i%12 == 2:
			builder.StatefulSet(name, on, realistic, builder.Volumes(zone), received)
		default:
			builder.Deployment(name, on, realistic, received)
		}
		builder.PDB(name, app, st.MaxUnavailable("1"))
	}
	return builder.Cluster
}

// realistic gives a pod the parts of a Helm chart's that survive Trim.
func realistic(pod *corev1.Pod) {
	app := pod.Labels["app"]
	st.Labels("app.kubernetes.io/name=" + app + ",app.kubernetes.io/instance=" + app +
		",app.kubernetes.io/managed-by=Helm,app.kubernetes.io/version=1.20.3,pod-template-hash=7d9f8b6c5d")(pod)
	st.Requests("cpu=150m,memory=512Mi")(pod)
	pod.GenerateName, pod.ResourceVersion, pod.UID = app+"-7d9f8b6c5d-", "1234567890", types.UID(fmt.Sprintf("%36s", pod.Name))
	pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{
		Name: "proxy", Resources: corev1.ResourceRequirements{Requests: st.Quantities("cpu=50m,memory=128Mi")},
	})
	pod.Spec.SchedulerName, pod.Spec.RestartPolicy = corev1.DefaultSchedulerName, corev1.RestartPolicyAlways
	st.Tolerates(corev1.TaintNodeNotReady)(pod)
	st.Tolerates(corev1.TaintNodeUnreachable)(pod)
	for _, kind := range []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.ContainersReady, corev1.PodScheduled} {
		pod.Status.Conditions = append(pod.Status.Conditions,
			corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(st.Epoch)})
	}
}
