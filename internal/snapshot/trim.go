package snapshot

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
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
}

// Trim returns a copy of an object without the parts that no decision reads. The copy shares the rest with the
// original, which is unchanged. Never write a trimmed object back with Update: patch it, or read it afresh.
func Trim(obj runtime.Object) runtime.Object {
	switch o := obj.(type) {
	case *corev1.Pod:
		return trimPod(o)
	case *corev1.Node:
		node := *o
		node.ManagedFields, node.Status.Images = nil, nil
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

func trimMeta(meta metav1.ObjectMeta) metav1.ObjectMeta {
	meta.ManagedFields = nil
	meta.Annotations = keepAnnotations(meta.Annotations, func(key, value string) bool {
		return len(value) <= maxAnnotation || strings.HasPrefix(key, "tidegate.dev/")
	})
	return meta
}

func trimPodMeta(meta metav1.ObjectMeta) metav1.ObjectMeta {
	meta.ManagedFields = nil
	meta.Annotations = keepAnnotations(meta.Annotations, func(key, _ string) bool {
		return slices.ContainsFunc(podAnnotationPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
	return meta
}

func keepAnnotations(all map[string]string, keep func(key, value string) bool) map[string]string {
	var kept map[string]string
	for key, value := range all {
		if !keep(key, value) {
			continue
		}
		if kept == nil {
			kept = map[string]string{}
		}
		kept[key] = value
	}
	return kept
}

func trimTemplate(template corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{ObjectMeta: trimPodMeta(template.ObjectMeta), Spec: trimPodSpec(&template.Spec)}
}
