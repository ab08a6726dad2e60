package snaptest

import (
	"cmp"
	"encoding/json"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/tidegate/tidegate/internal/api/mark"
)

// Job adds a Job with a running pod NAME-i on each of the nodes.
func (b *Builder) Job(name string, nodes []string, spec batchv1.JobSpec, options ...func(*corev1.Pod)) []*corev1.Pod {
	job := &batchv1.Job{ObjectMeta: meta("Job", name), Spec: spec}
	b.Cluster.Put(job)
	ofJob := func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))}
		pod.Spec.RestartPolicy, pod.Finalizers = corev1.RestartPolicyNever, []string{batchv1.JobTrackingFinalizer}
	}
	return b.members("Job", job, nodes, append([]func(*corev1.Pod){ofJob}, options...))
}

// Over adds a Deployment that controls the ReplicaSets which Builder.Deployment has made under these names.
func (b *Builder) Over(name string, spec appsv1.DeploymentSpec, replicaSets ...string) *appsv1.Deployment {
	deployment := &appsv1.Deployment{ObjectMeta: meta("Deployment", name), Spec: spec}
	for _, set := range replicaSets {
		Edit(b, b.Cluster.ReplicaSet(deployment.Namespace, set), func(set *appsv1.ReplicaSet) {
			set.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(deployment, appsv1.SchemeGroupVersion.WithKind("Deployment"))}
		})
	}
	return put(b, deployment, nil)
}

// Service adds a Service for the pods selected.
func (b *Builder) Service(name, selector string, kind corev1.ServiceType, traffic corev1.ServiceExternalTrafficPolicy) {
	b.Cluster.Put(&corev1.Service{ObjectMeta: meta("Service", name), Spec: corev1.ServiceSpec{
		Type: kind, Selector: Pairs(selector), ExternalTrafficPolicy: traffic,
	}})
}

// Stores gives a pod a volume named data.
func Stores(source corev1.VolumeSource) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "data", VolumeSource: source})
	}
}

// EmptyDir gives a pod an emptyDir named data.
func EmptyDir(pod *corev1.Pod) {
	Stores(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})(pod)
}

// RunsOnce makes a pod one that is meant to finish.
func RunsOnce(pod *corev1.Pod) { pod.Spec.RestartPolicy = corev1.RestartPolicyNever }

// Priority sets a pod's priority.
func Priority(priority int32) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Spec.Priority = &priority }
}

// Since makes a pod one that was created, and turned ready, at a time.
func Since(at time.Time) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.CreationTimestamp = metav1.NewTime(at)
		for i := range pod.Status.Conditions {
			pod.Status.Conditions[i].LastTransitionTime = metav1.NewTime(at)
		}
	}
}

// App adds a Deployment with one ReplicaSet, NAME-abc, and a pod NAME-i, labelled app=NAME, on each of the nodes. Unlike
// those of Builder.Deployment, its pods have all that a successor needs to start first.
func (b *Builder) App(name string, nodes []string, options ...func(*corev1.Pod)) []*corev1.Pod {
	set := &appsv1.ReplicaSet{ObjectMeta: meta("ReplicaSet", name+"-abc")}
	set.Spec.Replicas, set.Spec.Template = new(int32(len(nodes))), template(name, options)
	set.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{mark.HashLabel: "abc"}}
	b.Cluster.Put(set)
	deployment := b.Over(name, appsv1.DeploymentSpec{Replicas: set.Spec.Replicas}, set.Name)
	return b.members("Deployment", deployment, nodes, append([]func(*corev1.Pod){MadeFor(set)}, options...))
}

// MadeFor makes a pod one that a Deployment's ReplicaSet has made.
func MadeFor(set *appsv1.ReplicaSet) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.GenerateName, pod.Labels = set.Name+"-", labels.Merge(set.Spec.Template.Labels, set.Spec.Selector.MatchLabels)
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))}
	}
}

// Patch applies a strategic merge patch to a pod, and returns the result.
func (b *Builder) Patch(pod *corev1.Pod, patch []byte) *corev1.Pod {
	patched := &corev1.Pod{}
	data, _ := json.Marshal(pod) // A pod always encodes.
	data, err := strategicpatch.StrategicMergePatch(data, patch, pod)
	if err = cmp.Or(err, json.Unmarshal(data, patched)); err != nil {
		panic(err)
	}
	return put(b, patched, nil)
}
