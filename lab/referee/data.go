package referee

import (
	"bytes"
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// soleCopy names the volume on the node that is the only storage of a member of a StatefulSet or a
// custom resource. It is "" for any other pod.
func soleCopy(pod *corev1.Pod) string {
	owner := metav1.GetControllerOf(pod)
	if owner == nil || owner.Kind != "StatefulSet" && !custom(owner) {
		return ""
	}
	return nodeStorage(pod.Spec)
}

// nodeStorage names a volume on the node's disk that a container can write, if the pod has no claim.
func nodeStorage(spec corev1.PodSpec) string {
	if slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil }) {
		return ""
	}
	for _, container := range spec.Containers {
		for _, mount := range container.VolumeMounts {
			if !mount.ReadOnly && slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name && staysBehind(v) }) {
				return mount.Name
			}
		}
	}
	return ""
}

func staysBehind(volume corev1.Volume) bool {
	if volume.HostPath == nil {
		return volume.EmptyDir != nil || volume.Ephemeral != nil
	}
	holdsNoData := []corev1.HostPathType{corev1.HostPathSocket, corev1.HostPathCharDev, corev1.HostPathBlockDev, corev1.HostPathFile}
	return volume.HostPath.Type == nil || !slices.Contains(holdsNoData, *volume.HostPath.Type)
}

// resize is a change of a StatefulSet's size.
type resize struct {
	before, after *appsv1.StatefulSet
	at            time.Time
}

func (r *Referee) setChanged(before, after *appsv1.StatefulSet) {
	if before == nil || after != nil && *before.Spec.Replicas == *after.Spec.Replicas {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hadSize[setSize{before.UID, *before.Spec.Replicas}] = time.Now()
	removesMember := after != nil && *after.Spec.Replicas < min(*before.Spec.Replicas, before.Status.ReadyReplicas)
	if removesMember && len(after.Spec.VolumeClaimTemplates) == 0 && nodeStorage(after.Spec.Template.Spec) != "" {
		r.shrinks = append(r.shrinks, resize{before, after, time.Now()})
	}
}

// judgeShrinks judges the resizes that removed a member with its only storage. Whether the member
// was emptied first depends on the rollout's spec, so a resize waits until that has been read.
func (r *Referee) judgeShrinks(ctx context.Context, rollouts []*rollout, readAt time.Time) {
	r.mu.Lock()
	shrinks, terms := r.shrinks, r.terms
	r.shrinks = nil
	r.mu.Unlock()
	for _, s := range shrinks {
		var cause *rollout
		undecided := s.at.After(readAt)
		for _, other := range rollouts {
			if other.kind != scaleStatefulSets || !other.openAt(s.at, terms.limits.Notice) {
				continue
			}
			undecided = undecided || other.status == nil
			if other.status != nil && other.status.Spec.names(s.after) && (cause == nil || other.started.After(cause.started)) {
				cause = other
			}
		}
		lost := !undecided && s.losesData(cause) && !terms.lossAccepted.matchAny(s.names()) && !r.signalled(ctx, "approve", "")
		r.mu.Lock()
		if undecided {
			r.shrinks = append(r.shrinks, s)
		} else if lost {
			r.breach(DataLost, "tidegate lowered %s from %d to %d, though a member's only storage is the volume %s on its node",
				s.names()[0], *s.before.Spec.Replicas, *s.after.Spec.Replicas, nodeStorage(s.after.Spec.Template.Spec))
		}
		r.mu.Unlock()
	}
}

// losesData reports whether the resize was tidegate's, and nothing emptied the member first.
func (s resize) losesData(cause *rollout) bool {
	if cause == nil || cause.status.Spec.DataService != "" {
		return false
	}
	if operator := metav1.GetControllerOf(s.after); operator != nil {
		// These two operators move a member's data away before they pass a smaller size on.
		return operator.Kind != "SolrCloud" && operator.Kind != "Elasticsearch"
	}
	return slices.ContainsFunc(s.after.ManagedFields, func(f metav1.ManagedFieldsEntry) bool {
		return f.Manager == program && f.FieldsV1 != nil && bytes.Contains(f.FieldsV1.GetRawBytes(), []byte(`"f:replicas"`))
	})
}

// names lists the names by which a pause may refer to the set.
func (s resize) names() []string {
	names := []string{objectName("statefulset", s.after.Namespace, s.after.Name)}
	if operator := metav1.GetControllerOf(s.after); operator != nil {
		names = append(names, objectName(operator.Kind, s.after.Namespace, operator.Name))
	}
	return names
}
