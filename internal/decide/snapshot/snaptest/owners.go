package snaptest

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
