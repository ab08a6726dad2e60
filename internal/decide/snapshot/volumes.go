package snapshot

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/ephemeral"
)

// PodVolume is one claim that a pod mounts.
type PodVolume struct {
	ClaimName string
	// Claim is nil if it does not exist.
	Claim *corev1.PersistentVolumeClaim
	// Volume is nil unless the claim names one that exists.
	Volume *corev1.PersistentVolume
	// Ephemeral is the template of a generic ephemeral volume, which goes with its pod: a successor gets a new one.
	Ephemeral *corev1.PersistentVolumeClaimTemplate
}

// Volumes returns a pod's claims, by name.
func (c *Cluster) Volumes(pod *corev1.Pod) []PodVolume {
	var found []PodVolume
	for i := range pod.Spec.Volumes {
		var v PodVolume
		switch source := &pod.Spec.Volumes[i]; {
		case source.PersistentVolumeClaim != nil:
			v.ClaimName = source.PersistentVolumeClaim.ClaimName
		case source.Ephemeral != nil:
			v.ClaimName, v.Ephemeral = ephemeral.VolumeClaimName(pod, source), source.Ephemeral.VolumeClaimTemplate
		default:
			continue
		}
		v.Claim = c.Claim(pod.Namespace, v.ClaimName)
		if v.Claim != nil {
			v.Volume = c.Volume(v.Claim.Spec.VolumeName)
		}
		found = append(found, v)
	}
	slices.SortFunc(found, func(a, b PodVolume) int { return strings.Compare(a.ClaimName, b.ClaimName) })
	return slices.Compact(found)
}

// Claim returns the PersistentVolumeClaim of that name.
func (c *Cluster) Claim(namespace, name string) *corev1.PersistentVolumeClaim {
	return c.claims[objectKey{namespace, name}]
}

// Volume returns the PersistentVolume of that name.
func (c *Cluster) Volume(name string) *corev1.PersistentVolume { return c.volumes[name] }

// HasFreeVolume reports whether a volume of a storage class is waiting for a claim.
func (c *Cluster) HasFreeVolume(class string) bool { return c.freeByClass[class].len() > 0 }

// VolumesNaming returns the volumes whose node affinity asks for this value, under any key but a zone's or a region's.
func (c *Cluster) VolumesNaming(host string) []*corev1.PersistentVolume {
	return sorted(c.volumesByHost[host].all)
}

func (c *Cluster) indexVolume(volume *corev1.PersistentVolume, present bool) {
	if volume.Status.Phase == corev1.VolumeAvailable {
		c.freeByClass.set(volume.Spec.StorageClassName, volume, present)
	}
	if volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
		return
	}
	for _, term := range volume.Spec.NodeAffinity.Required.NodeSelectorTerms {
		for _, e := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			if e.Operator == corev1.NodeSelectorOpIn && !strings.HasSuffix(e.Key, "zone") && !strings.HasSuffix(e.Key, "region") {
				for _, host := range e.Values {
					c.volumesByHost.set(host, volume, present)
				}
			}
		}
	}
}

// StorageClass returns the StorageClass of that name.
func (c *Cluster) StorageClass(name string) *storagev1.StorageClass { return c.classes[name] }

// StorageClasses returns every StorageClass.
func (c *Cluster) StorageClasses() []*storagev1.StorageClass { return sorted(maps.Values(c.classes)) }

// AttachmentsOn returns a node's VolumeAttachments.
func (c *Cluster) AttachmentsOn(node string) []*storagev1.VolumeAttachment {
	return sorted(c.attachmentsByNode[node].all)
}

// AttachmentsOf returns a PersistentVolume's VolumeAttachments.
func (c *Cluster) AttachmentsOf(volume string) []*storagev1.VolumeAttachment {
	return sorted(c.attachmentsByVolume[volume].all)
}

// ForOneNode reports whether a volume cannot be attached to two nodes at once.
func ForOneNode(volume *corev1.PersistentVolume) bool {
	modes := volume.Spec.AccessModes
	return !slices.Contains(modes, corev1.ReadWriteMany) && !slices.Contains(modes, corev1.ReadOnlyMany)
}

func (c *Cluster) indexAttachment(attachment *storagev1.VolumeAttachment, present bool) {
	if volume := attachment.Spec.Source.PersistentVolumeName; volume != nil {
		c.attachmentsByVolume.set(*volume, attachment, present)
	}
	c.attachmentsByNode.set(attachment.Spec.NodeName, attachment, present)
}
