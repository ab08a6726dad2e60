package webhook

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storage "k8s.io/component-helpers/storage/volume"

	"github.com/tidegate/tidegate/internal/decide/placement"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// reach is the zones in which a pod can get its volumes. Unless limited is set, that is all of them.
type reach struct {
	limited bool
	zones   []string
}

func (r reach) allows(zone string) bool { return !r.limited || slices.Contains(r.zones, zone) }

func (r reach) and(other reach) reach {
	if !r.limited {
		return other
	}
	return reach{limited: true, zones: without(r.zones, func(zone string) bool { return !other.allows(zone) })}
}

// reach reads the pod's claims from the API server. The cache may trail a claim's deletion or its binding, and a pod
// that is pinned away from its volume stays Pending until someone deletes it.
func (h *handler) reach(ctx context.Context, pod *corev1.Pod) (reach, error) {
	var all reach
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		name := volume.PersistentVolumeClaim.ClaimName
		claim, err := h.Client.CoreV1().PersistentVolumeClaims(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err), err == nil && claim.DeletionTimestamp != nil:
			// The pod waits for a new claim.
		case err != nil:
			return reach{}, fmt.Errorf("read PersistentVolumeClaim %s/%s: %w", pod.Namespace, name, err)
		case claim.Spec.VolumeName == "":
			all = all.and(h.unbound(claim))
		default:
			one, err := h.bound(ctx, claim.Spec.VolumeName)
			if err != nil {
				return reach{}, err
			}
			all = all.and(one)
		}
	}
	return all, nil
}

func (h *handler) bound(ctx context.Context, name string) (r reach, err error) {
	var volume *corev1.PersistentVolume
	h.Read(func(cluster *snapshot.Cluster) { volume = cluster.Volume(name) })
	if volume == nil {
		volume, err = h.Client.CoreV1().PersistentVolumes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return reach{}, fmt.Errorf("read PersistentVolume %s: %w", name, err)
		}
	}
	h.Read(func(cluster *snapshot.Cluster) { r.zones, r.limited = placement.VolumeZones(cluster, volume) })
	return r, nil
}

// unbound returns the reach of a claim that has no volume. It is unlimited if the volume will follow the pod.
func (h *handler) unbound(claim *corev1.PersistentVolumeClaim) (r reach) {
	h.Read(func(cluster *snapshot.Cluster) {
		class := cluster.StorageClass(storage.GetPersistentVolumeClaimClass(claim))
		if class == nil || class.VolumeBindingMode == nil || *class.VolumeBindingMode != storagev1.VolumeBindingWaitForFirstConsumer {
			r.limited = true // It is bound without regard to the pod, in a zone that nobody knows yet.
		} else if node := cluster.Node(claim.Annotations[storage.AnnSelectedNode]); node != nil {
			r = reach{limited: true, zones: []string{snapshot.Zone(node)}} // It is being made for an earlier pod.
		}
	})
	return r
}
