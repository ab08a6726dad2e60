// Package workload builds small Kubernetes workloads for the lab, creates them and waits for them.
// The pods of a workload carry the label app=NAME.
package workload

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// AppLabel is the label that holds the name of a pod's workload.
const AppLabel = "app"

// draft is a workload while options are applied to it.
type draft struct {
	meta     metav1.ObjectMeta
	selector *metav1.LabelSelector
	pod      corev1.PodTemplateSpec
	class    *string
	order    appsv1.PodManagementPolicyType
}

func newDraft(name string, options []Option) *draft {
	d := &draft{
		meta:     metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name},
		selector: &metav1.LabelSelector{MatchLabels: map[string]string{AppLabel: name}},
		pod: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{AppLabel: name}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "simulated"}}},
		},
	}
	for _, option := range append([]Option{CPU("100m")}, options...) {
		option(d)
	}
	return d
}

// Deployment builds a Deployment.
func Deployment(name string, replicas int32, options ...Option) *appsv1.Deployment {
	d := newDraft(name, options)
	return &appsv1.Deployment{ObjectMeta: d.meta, Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: d.selector, Template: d.pod}}
}

// StatefulSet builds a StatefulSet whose members each have a volume, claimed as data-NAME-ORDINAL.
func StatefulSet(name string, replicas int32, options ...Option) *appsv1.StatefulSet {
	d := newDraft(name, options)
	return &appsv1.StatefulSet{ObjectMeta: d.meta, Spec: appsv1.StatefulSetSpec{
		Replicas: &replicas, Selector: d.selector, Template: d.pod, ServiceName: name, PodManagementPolicy: d.order,
		VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{
			ObjectMeta: metav1.ObjectMeta{Name: "data"},
			Spec: corev1.PersistentVolumeClaimSpec{
				StorageClassName: d.class,
				AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
			},
		}},
	}}
}

// DaemonSet builds a DaemonSet.
func DaemonSet(name string, options ...Option) *appsv1.DaemonSet {
	d := newDraft(name, options)
	return &appsv1.DaemonSet{ObjectMeta: d.meta, Spec: appsv1.DaemonSetSpec{Selector: d.selector, Template: d.pod}}
}

// Job builds a Job of one pod, which runs until it is told to finish.
func Job(name string, options ...Option) *batchv1.Job {
	d := newDraft(name, options)
	d.pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	return &batchv1.Job{ObjectMeta: d.meta, Spec: batchv1.JobSpec{Template: d.pod}}
}

// Pod builds a pod that nothing would recreate.
func Pod(name string, options ...Option) *corev1.Pod {
	d := newDraft(name, options)
	d.meta.Labels, d.meta.Annotations = d.pod.Labels, d.pod.Annotations
	return &corev1.Pod{ObjectMeta: d.meta, Spec: d.pod.Spec}
}

// MinAvailable builds a PDB for the workload app, and named after it. count is as "2" or "50%".
func MinAvailable(app, count string, options ...Option) *policyv1.PodDisruptionBudget {
	pdb := newPDB(app, options)
	pdb.Spec.MinAvailable = new(intstr.Parse(count))
	return pdb
}

// MaxUnavailable builds a PDB for the workload app, and named after it. count is as "1" or "25%".
func MaxUnavailable(app, count string, options ...Option) *policyv1.PodDisruptionBudget {
	pdb := newPDB(app, options)
	pdb.Spec.MaxUnavailable = new(intstr.Parse(count))
	return pdb
}

func newPDB(app string, options []Option) *policyv1.PodDisruptionBudget {
	d := newDraft(app, options)
	return &policyv1.PodDisruptionBudget{ObjectMeta: d.meta, Spec: policyv1.PodDisruptionBudgetSpec{Selector: d.selector}}
}
