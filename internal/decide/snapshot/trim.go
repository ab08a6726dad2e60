package snapshot

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// maxAnnotation is the longest annotation kept on objects other than nodes and pods.
const maxAnnotation = 256

var podAnnotationPrefixes = []string{
	"karpenter.sh/", "cluster-autoscaler.kubernetes.io/", corev1.MirrorPodAnnotationKey, "tidegate.dev/", "kubevirt.io/",
	batchv1.JobIndexFailureCountAnnotation,
}

// Trim returns a copy of an object without the parts that no decision reads. The copy shares the rest with the
// original, which is unchanged. Never write a trimmed object back with Update: patch it, or read it afresh.
func Trim(obj runtime.Object) runtime.Object {
	switch o := obj.(type) {
	case *corev1.Pod:
		return trimPod(o)
	case *corev1.Node:
		node := *o
		node.ManagedFields, node.Status.Images = kubectlFields(o.ManagedFields), nil
		return &node
	case *appsv1.ReplicaSet:
		set := *o
		set.ObjectMeta, set.Spec.Template = trimMeta(o.ObjectMeta), trimTemplate(o.Spec.Template)
		return &set
	case *appsv1.DaemonSet:
		set := *o
		set.ObjectMeta, set.Spec.Template = trimMeta(o.ObjectMeta), trimTemplate(o.Spec.Template)
		return &set
	case *appsv1.StatefulSet:
		set := *o
		set.ObjectMeta, set.Spec.Template = trimMeta(o.ObjectMeta), trimTemplate(o.Spec.Template)
		return &set
	case *appsv1.Deployment:
		return &appsv1.Deployment{ObjectMeta: identity(o.ObjectMeta), Spec: appsv1.DeploymentSpec{
			Replicas: o.Spec.Replicas, Strategy: o.Spec.Strategy, Paused: o.Spec.Paused,
		}}
	case *batchv1.Job:
		job := &batchv1.Job{ObjectMeta: identity(o.ObjectMeta), Spec: batchv1.JobSpec{
			BackoffLimit: o.Spec.BackoffLimit, BackoffLimitPerIndex: o.Spec.BackoffLimitPerIndex, PodFailurePolicy: o.Spec.PodFailurePolicy,
		}}
		job.Spec.Template.Spec.NodeName = o.Spec.Template.Spec.NodeName
		job.Status.Failed, job.Status.UncountedTerminatedPods = o.Status.Failed, o.Status.UncountedTerminatedPods
		return job
	case *corev1.Service:
		return &corev1.Service{ObjectMeta: identity(o.ObjectMeta), Spec: corev1.ServiceSpec{
			Type: o.Spec.Type, Selector: o.Spec.Selector, ExternalTrafficPolicy: o.Spec.ExternalTrafficPolicy,
		}}
	case *corev1.PersistentVolume:
		volume := *o
		volume.ObjectMeta = trimMeta(o.ObjectMeta)
		if csi := o.Spec.CSI; csi != nil {
			volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: csi.Driver, VolumeHandle: csi.VolumeHandle}
		}
		return &volume
	case *corev1.PersistentVolumeClaim, *policyv1.PodDisruptionBudget, *corev1.Namespace,
		*storagev1.StorageClass, *storagev1.VolumeAttachment:
		trimmed := obj.DeepCopyObject()
		meta := trimmed.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta)
		*meta = trimMeta(*meta)
		return trimmed
	}
	return obj.DeepCopyObject()
}

// identity keeps only what names an object and its version.
func identity(meta metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, ResourceVersion: meta.ResourceVersion}
}

func trimMeta(meta metav1.ObjectMeta) metav1.ObjectMeta {
	return keepAnnotations(meta, func(key, value string) bool {
		return len(value) <= maxAnnotation || strings.HasPrefix(key, "tidegate.dev/")
	})
}

func trimPodMeta(meta metav1.ObjectMeta) metav1.ObjectMeta {
	return keepAnnotations(meta, func(key, _ string) bool {
		return slices.ContainsFunc(podAnnotationPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
}

// keepAnnotations drops the other annotations, and the managed fields.
func keepAnnotations(meta metav1.ObjectMeta, keep func(key, value string) bool) metav1.ObjectMeta {
	all := meta.Annotations
	meta.Annotations, meta.ManagedFields = nil, nil
	for key, value := range all {
		if keep(key, value) {
			metav1.SetMetaDataAnnotation(&meta, key, value)
		}
	}
	return meta
}

func trimTemplate(template corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{ObjectMeta: trimPodMeta(template.ObjectMeta), Spec: trimPodSpec(&template.Spec)}
}
