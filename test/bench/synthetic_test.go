//go:build bench

package bench_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	st "github.com/tidegate/tidegate/internal/decide/snapshot/snaptest"
	"github.com/tidegate/tidegate/lab/cloud"
)

const (
	daemonsANode = 3
	appPodsANode = 27
	appReplicas  = 15
)

// objects are the content of a synthetic cluster.
type objects struct {
	nodes        []corev1.Node
	pods         []corev1.Pod
	claims       []corev1.PersistentVolumeClaim
	volumes      []corev1.PersistentVolume
	attachments  []storagev1.VolumeAttachment
	pdbs         []policyv1.PodDisruptionBudget
	replicaSets  []appsv1.ReplicaSet
	statefulSets []appsv1.StatefulSet
	daemonSets   []appsv1.DaemonSet
}

// synthesize puts 30 pods on each instance, in workloads of 15 with a PDB each. A third of the
// workloads have hard zone spread, a sixth anti-affinity, and a twelfth zonal volumes.
func synthesize(instances []cloud.Instance) *objects {
	o, b := &objects{}, st.New()
	var names []string
	for i, instance := range instances {
		names = append(names, fmt.Sprintf("ip-10-%d-%d-%d.ec2.internal", i%3, i/250, i%250))
		o.nodes = append(o.nodes, *b.Node(names[i], instance.Zone, st.Allocatable("cpu=8,memory=32Gi"), realisticNode, func(node *corev1.Node) {
			node.Spec.ProviderID = instance.ProviderID()
		}))
	}
	var pods []*corev1.Pod
	for i := range daemonsANode {
		pods = append(pods, b.DaemonSet(fmt.Sprint("kube-system/daemon-", i), names, realisticPod, func(pod *corev1.Pod) {
			if pod.Spec.NodeName != "" {
				st.NodeAffinity(corev1.LabelHostname, corev1.NodeSelectorOpIn, pod.Spec.NodeName)(pod)
			}
		})...)
	}
	for i := range len(names) * appPodsANode / appReplicas {
		namespace, app := fmt.Sprint("team-", i%50), fmt.Sprint("service-", i)
		name, on := namespace+"/"+app, make([]string, appReplicas)
		for j := range on {
			on[j] = names[(i*appReplicas+j)%len(names)]
		}
		switch {
		case i%3 == 0:
			pods = append(pods, b.Deployment(name, on, realisticPod, st.Spread(corev1.LabelTopologyZone))...)
		case i%6 == 1:
			pods = append(pods, b.Deployment(name, on, realisticPod, st.Apart(corev1.LabelHostname, "app="+app))...)
		case i%12 == 2:
			pods = append(pods, b.StatefulSet(name, on, realisticPod, b.Volumes(corev1.LabelTopologyZone))...)
		default:
			pods = append(pods, b.Deployment(name, on, realisticPod)...)
		}
		if set := b.Cluster.ReplicaSet(namespace, app); set != nil {
			o.replicaSets = append(o.replicaSets, *set)
		}
		o.pdbs = append(o.pdbs, *b.PDB(name, "app="+app, st.MaxUnavailable("1")))
	}
	for _, pod := range pods {
		o.pods = append(o.pods, *pod)
		for _, v := range b.Cluster.Volumes(pod) {
			o.claims, o.volumes = append(o.claims, *v.Claim), append(o.volumes, *v.Volume)
		}
	}
	for _, name := range names {
		o.attachments = append(o.attachments, values(b.Cluster.AttachmentsOn(name))...)
	}
	o.statefulSets, o.daemonSets = values(b.Cluster.StatefulSets()), values(b.Cluster.DaemonSets())
	return o
}

func values[T any](pointers []*T) []T {
	list := make([]T, len(pointers))
	for i, p := range pointers {
		list[i] = *p
	}
	return list
}

func managedFields(manager string, size int) metav1.ManagedFieldsEntry {
	return metav1.ManagedFieldsEntry{Manager: manager, FieldsV1: metav1.NewFieldsV1(`{"f:` + strings.Repeat("x", size) + `":{}}`)}
}

// The bulk of every object is the same, and is shared to keep the benchmark itself small.
var (
	managers = []metav1.ManagedFieldsEntry{managedFields("kube-controller-manager", 2600), managedFields("kubelet", 700)}
	images   = slices.Repeat([]corev1.ContainerImage{{Names: []string{image + "@sha256:" + strings.Repeat("0", 64), image}}}, 50)
	chart    = map[string]string{"checksum/config": strings.Repeat("0", 64), "prometheus.io/scrape": "true", "prometheus.io/port": "9090"}
	probe    = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/healthz"}}, PeriodSeconds: 10}
	mounts   = slices.Repeat([]corev1.VolumeMount{{Name: "config", MountPath: "/var/run/secrets/kubernetes.io/serviceaccount"}}, 3)
	env      = slices.Repeat([]corev1.EnvVar{{Name: "SOME_SETTING_OF_THE_APP", Value: "some.value.example.com:8080"}}, 15)

	containers = []corev1.Container{container("main", "cpu=150m,memory=512Mi"), container("proxy", "cpu=50m,memory=128Mi")}
	statuses   = []corev1.ContainerStatus{running(containers[0]), running(containers[1])}
)

const image = "registry.example.com/team/service:1.20.3"

func container(name, requests string) corev1.Container {
	return corev1.Container{
		Name: name, Image: image, Env: env, VolumeMounts: mounts, LivenessProbe: probe, ReadinessProbe: probe,
		Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}}, Resources: corev1.ResourceRequirements{Requests: st.Quantities(requests)},
	}
}

func running(c corev1.Container) corev1.ContainerStatus {
	return corev1.ContainerStatus{
		Name: c.Name, Ready: true, Image: image, ImageID: images[0].Names[0], ContainerID: "containerd://" + strings.Repeat("0", 64),
		Resources: &c.Resources, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(st.Epoch)}},
	}
}

func realisticNode(node *corev1.Node) {
	for i := range 20 {
		node.Labels[fmt.Sprint("node.example.com/label-", i)] = fmt.Sprint("value-", i)
	}
	node.ResourceVersion, node.ManagedFields, node.Status.Images = "1", managers, images
	node.Status.Conditions = append(node.Status.Conditions, make([]corev1.NodeCondition, 4)...)
}

// realisticPod gives a pod what a Helm chart, a service mesh and a kubelet would.
func realisticPod(pod *corev1.Pod) {
	app := pod.Labels["app"]
	maps.Copy(pod.Labels, map[string]string{
		"app.kubernetes.io/name": app, "app.kubernetes.io/instance": app, "app.kubernetes.io/managed-by": "Helm",
		"app.kubernetes.io/version": "1.20.3", "pod-template-hash": "7d9f8b6c5d",
	})
	pod.GenerateName, pod.ResourceVersion, pod.UID = app+"-7d9f8b6c5d-", "1234567890", types.UID(fmt.Sprintf("%36s", pod.Name))
	pod.Annotations, pod.ManagedFields, pod.Spec.Containers, pod.Status.ContainerStatuses = chart, managers, containers, statuses
	pod.Spec.SchedulerName, pod.Spec.RestartPolicy = corev1.DefaultSchedulerName, corev1.RestartPolicyAlways
	pod.Spec.Priority, pod.Spec.PreemptionPolicy, pod.Spec.TerminationGracePeriodSeconds = new(int32(0)), new(corev1.PreemptLowerPriority), new(int64(30))
	pod.Spec.Volumes = []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: app}}}}
	st.Tolerates(corev1.TaintNodeNotReady)(pod)
	st.Tolerates(corev1.TaintNodeUnreachable)(pod)
	for _, kind := range []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.ContainersReady, corev1.PodScheduled} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(st.Epoch)})
	}
}
