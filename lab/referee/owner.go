package referee

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// workload is the top owner of a pod that serves: a Deployment, a StatefulSet or a custom resource.
type workload struct {
	metav1.OwnerReference
	namespace string
	// size is how many pods it asks for.
	size     int
	minReady time.Duration
}

func (w *workload) String() string { return objectName(w.Kind, w.namespace, w.Name) }

// objectName names an object as a pause does.
func objectName(kind, namespace, name string) string {
	return strings.ToLower(kind) + "/" + namespace + "/" + name
}

// custom reports whether an owner is none of Kubernetes' own kinds.
func custom(owner *metav1.OwnerReference) bool {
	return owner.APIVersion != "v1" && owner.APIVersion != "apps/v1" && owner.APIVersion != "batch/v1"
}

func isJob(owner *metav1.OwnerReference) bool { return owner.Kind == "Job" && !custom(owner) }

// topOwner returns a pod's controller or, if that is a ReplicaSet, its controller. It is nil for a pod with none.
func (r *Referee) topOwner(pod *corev1.Pod) *metav1.OwnerReference {
	if deployment := outgoingOwner(pod); deployment != nil {
		return deployment
	}
	owner := metav1.GetControllerOf(pod)
	if owner == nil || owner.Kind != "ReplicaSet" {
		return owner
	}
	set, err := r.replicaSets.ReplicaSets(pod.Namespace).Get(owner.Name)
	if err != nil || metav1.GetControllerOf(set) == nil {
		return owner
	}
	return metav1.GetControllerOf(set)
}

// workloadOf returns nil for a pod that has no owner, or one that keeps no number of pods in service.
func (r *Referee) workloadOf(ctx context.Context, pod *corev1.Pod) (*workload, error) {
	top := r.topOwner(pod)
	if top == nil {
		return nil, nil
	}
	w := &workload{OwnerReference: *top, namespace: pod.Namespace}
	var size, minReadySeconds int32
	var err error
	switch {
	case custom(top):
		size, minReadySeconds, err = r.readCustomOwner(ctx, pod, top)
	case top.Kind == "Deployment":
		if owner, missing := r.deployments.Deployments(pod.Namespace).Get(top.Name); missing == nil {
			size, minReadySeconds = *owner.Spec.Replicas, owner.Spec.MinReadySeconds
		}
	case top.Kind == "StatefulSet":
		if owner, missing := r.statefulSets.StatefulSets(pod.Namespace).Get(top.Name); missing == nil {
			size, minReadySeconds = *owner.Spec.Replicas, owner.Spec.MinReadySeconds
		}
	case top.Kind == "ReplicaSet":
		if owner, missing := r.replicaSets.ReplicaSets(pod.Namespace).Get(top.Name); missing == nil {
			size, minReadySeconds = *owner.Spec.Replicas, owner.Spec.MinReadySeconds
		}
	}
	if err != nil || size == 0 {
		return nil, err
	}
	w.size, w.minReady = int(size), time.Duration(minReadySeconds)*time.Second
	return w, nil
}

// readCustomOwner takes the size from the owner's scale subresource. An owner without one is as
// large as the number of its pods.
func (r *Referee) readCustomOwner(ctx context.Context, pod *corev1.Pod, owner *metav1.OwnerReference) (size, minReadySeconds int32, err error) {
	controller := metav1.GetControllerOf(pod)
	if set, missing := r.replicaSets.ReplicaSets(pod.Namespace).Get(controller.Name); missing == nil && set.UID == controller.UID {
		minReadySeconds = set.Spec.MinReadySeconds
	}
	var served metav1.APIResourceList
	if _, err := r.readJSON(ctx, path.Join("/apis", owner.APIVersion), &served); err != nil {
		return 0, 0, err
	}
	for _, resource := range served.APIResources {
		if resource.Kind != owner.Kind || strings.Contains(resource.Name, "/") {
			continue
		}
		var scale struct{ Spec struct{ Replicas int32 } }
		found, err := r.readJSON(ctx, path.Join("/apis", owner.APIVersion, "namespaces", pod.Namespace, resource.Name, owner.Name, "scale"), &scale)
		if found || err != nil {
			return scale.Spec.Replicas, minReadySeconds, err
		}
	}
	for _, sibling := range r.cachedSiblings(pod) {
		if !finished(sibling) {
			size++
		}
	}
	return size, minReadySeconds, nil
}

func (r *Referee) readJSON(ctx context.Context, address string, into any) (found bool, err error) {
	body, err := r.config.Client.Discovery().RESTClient().Get().AbsPath(address).SetHeader("Accept", "application/json").DoRaw(ctx)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err == nil {
		err = json.Unmarshal(body, into)
	}
	if err != nil {
		return false, fmt.Errorf("read %s: %w", address, err)
	}
	return true, nil
}

// controllerIndex finds the cached pods of a controller by its UID.
const controllerIndex = "referee-controller"

func indexByController(pod any) ([]string, error) {
	if owner := metav1.GetControllerOf(pod.(*corev1.Pod)); owner != nil {
		return []string{string(owner.UID)}, nil
	}
	return nil, nil
}

// cachedSiblings returns the pods that have the same controller as a pod.
func (r *Referee) cachedSiblings(pod *corev1.Pod) []*corev1.Pod {
	controller := metav1.GetControllerOf(pod)
	if controller == nil {
		return nil
	}
	objects, _ := r.pods.ByIndex(controllerIndex, string(controller.UID)) // New has added the index
	siblings := make([]*corev1.Pod, len(objects))
	for i, object := range objects {
		siblings[i] = object.(*corev1.Pod)
	}
	return siblings
}

// owns reports whether a pod belongs to a workload.
func (r *Referee) owns(w *workload, pod *corev1.Pod) bool {
	top := r.topOwner(pod)
	return top != nil && top.UID == w.UID
}
