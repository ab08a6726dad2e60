package snapshot

import (
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func trimPod(pod *corev1.Pod) *corev1.Pod {
	status := &pod.Status
	return &corev1.Pod{
		ObjectMeta: trimPodMeta(pod.ObjectMeta),
		Spec:       trimPodSpec(&pod.Spec),
		Status: corev1.PodStatus{
			Phase: status.Phase, Reason: status.Reason, Message: status.Message,
			StartTime: status.StartTime, NominatedNodeName: status.NominatedNodeName, PodIP: status.PodIP,
			Conditions:            trimConditions(status),
			ContainerStatuses:     trimStatuses(status.ContainerStatuses, pod.Spec.Containers),
			InitContainerStatuses: trimStatuses(status.InitContainerStatuses, pod.Spec.InitContainers),
		},
	}
}

// trimConditions keeps whether the pod is ready, whether a resize will happen and, until a kubelet has it, how its scheduling went.
func trimConditions(status *corev1.PodStatus) []corev1.PodCondition {
	var kept []corev1.PodCondition
	for _, c := range status.Conditions {
		if c.Type == corev1.PodReady || c.Type == corev1.PodResizePending || c.Type == corev1.PodScheduled && status.StartTime == nil {
			kept = append(kept, c)
		}
	}
	return kept
}

func trimPodSpec(spec *corev1.PodSpec) corev1.PodSpec {
	trimmed := corev1.PodSpec{
		NodeName: spec.NodeName, NodeSelector: spec.NodeSelector, Affinity: spec.Affinity,
		Tolerations: spec.Tolerations, TopologySpreadConstraints: spec.TopologySpreadConstraints,
		SchedulerName: spec.SchedulerName, SchedulingGates: spec.SchedulingGates, ResourceClaims: spec.ResourceClaims,
		Priority: spec.Priority, PriorityClassName: spec.PriorityClassName, PreemptionPolicy: spec.PreemptionPolicy,
		Overhead: spec.Overhead, Resources: spec.Resources, HostNetwork: spec.HostNetwork,
		Hostname: spec.Hostname, Subdomain: spec.Subdomain, ReadinessGates: spec.ReadinessGates,
		RestartPolicy: spec.RestartPolicy, TerminationGracePeriodSeconds: spec.TerminationGracePeriodSeconds,
		Containers:     trimContainers(spec.Containers, spec.HostNetwork),
		InitContainers: trimContainers(spec.InitContainers, spec.HostNetwork),
	}
	for _, volume := range spec.Volumes {
		if volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil || volume.EmptyDir != nil || storesOnHost(spec, volume) {
			trimmed.Volumes = append(trimmed.Volumes, volume)
		}
	}
	return trimmed
}

// storesOnHost reports whether a volume is a hostPath that can take the pod's data: no socket, and not one that is
// only mounted read-only.
func storesOnHost(spec *corev1.PodSpec, volume corev1.Volume) bool {
	if volume.HostPath == nil {
		return false
	}
	if kind := volume.HostPath.Type; kind != nil && (*kind == corev1.HostPathSocket || *kind == corev1.HostPathCharDev) {
		return false
	}
	readOnly := false
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, mount := range container.VolumeMounts {
			if mount.Name == volume.Name && !mount.ReadOnly {
				return true
			}
			readOnly = readOnly || mount.Name == volume.Name
		}
	}
	return !readOnly
}

// trimContainers also applies the two defaults that the API server gives to a pod but not to a template.
func trimContainers(containers []corev1.Container, hostNetwork bool) []corev1.Container {
	trimmed := slices.Clone(containers)
	for i, c := range containers {
		trimmed[i] = corev1.Container{Name: c.Name, RestartPolicy: c.RestartPolicy, Lifecycle: trimLifecycle(c)}
		trimmed[i].Resources.Requests = requestsOrLimits(c.Resources)
		for _, port := range c.Ports {
			if hostNetwork {
				port.HostPort = port.ContainerPort
			}
			if port.HostPort > 0 {
				trimmed[i].Ports = append(trimmed[i].Ports, port)
			}
		}
	}
	return trimmed
}

func requestsOrLimits(resources corev1.ResourceRequirements) corev1.ResourceList {
	for name := range resources.Limits {
		if _, requested := resources.Requests[name]; !requested {
			merged := resources.Limits.DeepCopy()
			maps.Copy(merged, resources.Requests)
			return merged
		}
	}
	return resources.Requests
}

// trimStatuses keeps the statuses that say why a container is not running, or that it has restarted or is being resized.
func trimStatuses(statuses []corev1.ContainerStatus, containers []corev1.Container) []corev1.ContainerStatus {
	var trimmed []corev1.ContainerStatus
	for _, status := range statuses {
		kept := corev1.ContainerStatus{Name: status.Name, Ready: status.Ready, RestartCount: status.RestartCount}
		if waiting := status.State.Waiting; waiting != nil {
			kept.State.Waiting = &corev1.ContainerStateWaiting{Reason: waiting.Reason}
		}
		if ended := status.State.Terminated; ended != nil && ended.ExitCode != 0 {
			kept.State.Terminated = &corev1.ContainerStateTerminated{Reason: ended.Reason, ExitCode: ended.ExitCode, FinishedAt: ended.FinishedAt}
		}
		if ended := status.LastTerminationState.Terminated; ended != nil {
			kept.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{FinishedAt: ended.FinishedAt}
		}
		i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == status.Name })
		if i >= 0 && status.Resources != nil &&
			!maps.EqualFunc(status.Resources.Requests, containers[i].Resources.Requests, resource.Quantity.Equal) {
			kept.Resources = &corev1.ResourceRequirements{Requests: status.Resources.Requests}
			kept.AllocatedResources = status.AllocatedResources
		}
		if kept.State != (corev1.ContainerState{}) || kept.Resources != nil || kept.RestartCount > 0 {
			trimmed = append(trimmed, kept)
		}
	}
	return trimmed
}

// Share makes a trimmed pod use another's memory for the parts in which they are equal, which for replicas is most.
// Call it before Put. The other pod may be nil.
func Share(pod, other *corev1.Pod) {
	if other == nil {
		return
	}
	shareText(&pod.Namespace, other.Namespace)
	shareText(&pod.GenerateName, other.GenerateName)
	shareText(&pod.Spec.SchedulerName, other.Spec.SchedulerName)
	shareText(&pod.Spec.PriorityClassName, other.Spec.PriorityClassName)
	shareText(&pod.Spec.Subdomain, other.Spec.Subdomain)
	shareText(&pod.Spec.RestartPolicy, other.Spec.RestartPolicy)
	shareText(&pod.Status.Phase, other.Status.Phase)
	sharePointer(&pod.Spec.Priority, other.Spec.Priority)
	sharePointer(&pod.Spec.TerminationGracePeriodSeconds, other.Spec.TerminationGracePeriodSeconds)
	sharePointer(&pod.Spec.PreemptionPolicy, other.Spec.PreemptionPolicy)
	shareMap(&pod.Labels, other.Labels)
	shareMap(&pod.Annotations, other.Annotations)
	share(&pod.OwnerReferences, &other.OwnerReferences)
	share(&pod.Spec.Containers, &other.Spec.Containers)
	share(&pod.Spec.InitContainers, &other.Spec.InitContainers)
	share(&pod.Spec.Volumes, &other.Spec.Volumes)
	shareMap(&pod.Spec.NodeSelector, other.Spec.NodeSelector)
	share(&pod.Spec.Affinity, &other.Spec.Affinity)
	share(&pod.Spec.Tolerations, &other.Spec.Tolerations)
	share(&pod.Spec.TopologySpreadConstraints, &other.Spec.TopologySpreadConstraints)
}

// share works on any type. The functions below do the same without reflection, which showed in the profile of a large list.
func share[T any](own, other *T) {
	if reflect.DeepEqual(own, other) {
		*own = *other
	}
}

func shareMap(own *map[string]string, other map[string]string) {
	if maps.Equal(*own, other) {
		*own = other
	}
}

func sharePointer[T comparable](own **T, other *T) {
	if ptr.Equal(*own, other) {
		*own = other
	}
}

func shareText[T ~string](own *T, other T) {
	if *own == other {
		*own = other
	}
}

// Sibling returns some pod that has the same controller, for Share.
func (c *Cluster) Sibling(pod *corev1.Pod) *corev1.Pod {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		for sibling := range c.podsByOwner[owner.UID].all {
			return sibling
		}
	}
	return nil
}
