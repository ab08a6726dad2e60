// Package volume simulates a storage driver with zonal and node-local volumes. The real controllers
// bind the claims and decide what to attach and detach.
package volume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/client-go/tools/cache"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/tidegate/tidegate/lab/loop"
)

// The storage classes. Both wait for a claim's first pod.
const (
	// Zonal is the default class: CSI volumes that any node of one zone can attach.
	Zonal = "zonal"
	// Local volumes are on one node's own disk.
	Local = "local"
)

const (
	driverName = "volumes.lab.tidegate.dev"
	finalizer  = "lab.tidegate.dev/attached"
)

// Driver provisions, attaches, detaches and deletes volumes.
type Driver struct {
	client      kubernetes.Interface
	nodes       corelisters.NodeLister
	claims      corelisters.PersistentVolumeClaimLister
	volumes     corelisters.PersistentVolumeLister
	attachments storagelisters.VolumeAttachmentLister

	claimQueue, volumeQueue, attachmentQueue *loop.Queue

	detachDelay atomic.Int64
	// detaching maps the UID of an attachment to the time when it began to detach.
	detaching sync.Map
}

// New creates the storage classes and returns their driver. Call it before the factory starts.
func New(ctx context.Context, client kubernetes.Interface, factory informers.SharedInformerFactory) (*Driver, error) {
	for _, name := range []string{Zonal, Local} {
		class := &storagev1.StorageClass{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: driverName,
			VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		}
		if name == Zonal {
			class.Annotations = map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}
		}
		if _, err := client.StorageV1().StorageClasses().Create(ctx, class, metav1.CreateOptions{}); err != nil {
			return nil, fmt.Errorf("create the storage class %s: %w", name, err)
		}
	}
	core, attachments := factory.Core().V1(), factory.Storage().V1().VolumeAttachments()
	d := &Driver{
		client: client, nodes: core.Nodes().Lister(), claims: core.PersistentVolumeClaims().Lister(),
		volumes: core.PersistentVolumes().Lister(), attachments: attachments.Lister(),
	}
	d.claimQueue, d.volumeQueue, d.attachmentQueue = loop.New(d.provision), loop.New(d.reclaim), loop.New(d.syncAttachment)
	err := errors.Join(
		loop.Watch(core.PersistentVolumeClaims().Informer(), func(before, after *corev1.PersistentVolumeClaim) {
			d.claimQueue.Add(cache.MetaObjectToName(cmp.Or(after, before)))
		}),
		loop.Watch(core.PersistentVolumes().Informer(), func(before, after *corev1.PersistentVolume) {
			d.volumeQueue.Add(cache.MetaObjectToName(cmp.Or(after, before)))
		}),
		loop.Watch(attachments.Informer(), func(before, after *storagev1.VolumeAttachment) {
			d.attachmentQueue.Add(cache.MetaObjectToName(cmp.Or(after, before)))
		}),
	)
	if err != nil {
		return nil, fmt.Errorf("watch claims, volumes and attachments: %w", err)
	}
	return d, nil
}

// Run serves volumes until ctx ends. The factory's caches must be in sync.
func (d *Driver) Run(ctx context.Context, log *slog.Logger) {
	var running sync.WaitGroup
	for _, queue := range []*loop.Queue{d.claimQueue, d.volumeQueue, d.attachmentQueue} {
		running.Go(func() { queue.Run(ctx, log) })
	}
	running.Wait()
}

// SetDetachDelay sets how long a volume takes to detach, also for those that are detaching now.
func (d *Driver) SetDetachDelay(delay time.Duration) {
	d.detachDelay.Store(int64(delay))
	attachments, _ := d.attachments.List(labels.Everything()) // a cache cannot fail
	for _, attachment := range attachments {
		d.attachmentQueue.Add(cache.MetaObjectToName(attachment))
	}
}

// provision makes a claim's volume where the scheduler has chosen to put its pod.
func (d *Driver) provision(ctx context.Context, name cache.ObjectName) error {
	claim, err := d.claims.PersistentVolumeClaims(name.Namespace).Get(name.Name)
	if err != nil {
		return err
	}
	selected := claim.Annotations[storagehelpers.AnnSelectedNode]
	if claim.Spec.VolumeName != "" || selected == "" || claim.Annotations[storagehelpers.AnnStorageProvisioner] != driverName {
		return nil
	}
	node, err := d.nodes.Get(selected)
	if err != nil {
		// The node has gone, and this is how a provisioner asks the scheduler for another.
		claim = claim.DeepCopy()
		delete(claim.Annotations, storagehelpers.AnnSelectedNode)
		_, err = d.client.CoreV1().PersistentVolumeClaims(claim.Namespace).Update(ctx, claim, metav1.UpdateOptions{})
	} else {
		_, err = d.client.CoreV1().PersistentVolumes().Create(ctx, newVolume(claim, node), metav1.CreateOptions{})
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("provision the claim's volume: %w", err)
	}
	return nil
}

func newVolume(claim *corev1.PersistentVolumeClaim, node *corev1.Node) *corev1.PersistentVolume {
	name, class := "pvc-"+string(claim.UID), storagehelpers.GetPersistentVolumeClaimClass(claim)
	topology := corev1.LabelTopologyZone
	source := corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: driverName, VolumeHandle: name}}
	if class == Local {
		topology = corev1.LabelHostname
		source = corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/mnt/" + name}}
	}
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{storagehelpers.AnnDynamicallyProvisioned: driverName}},
		Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource:        source,
			Capacity:                      claim.Spec.Resources.Requests,
			AccessModes:                   claim.Spec.AccessModes,
			VolumeMode:                    claim.Spec.VolumeMode,
			StorageClassName:              class,
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
			ClaimRef: &corev1.ObjectReference{
				APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
			},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{
					{Key: topology, Operator: corev1.NodeSelectorOpIn, Values: []string{node.Labels[topology]}},
				},
			}}}},
		},
	}
}

// reclaim deletes a volume whose claim has gone, unless it is to be retained.
func (d *Driver) reclaim(ctx context.Context, name cache.ObjectName) error {
	volume, err := d.volumes.Get(name.Name)
	if err != nil {
		return err
	}
	if volume.Annotations[storagehelpers.AnnDynamicallyProvisioned] != driverName || volume.DeletionTimestamp != nil ||
		volume.Status.Phase != corev1.VolumeReleased || volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		return nil
	}
	if err := d.client.CoreV1().PersistentVolumes().Delete(ctx, volume.Name, *metav1.NewRVDeletionPrecondition(volume.ResourceVersion)); err != nil {
		return fmt.Errorf("delete the released volume: %w", err)
	}
	return nil
}

func (d *Driver) syncAttachment(ctx context.Context, name cache.ObjectName) error {
	attachment, err := d.attachments.Get(name.Name)
	if err != nil {
		return err
	}
	api := d.client.StorageV1().VolumeAttachments()
	attachment = attachment.DeepCopy()
	switch {
	case attachment.DeletionTimestamp != nil:
		began, _ := d.detaching.LoadOrStore(attachment.UID, time.Now())
		if left := time.Duration(d.detachDelay.Load()) - time.Since(began.(time.Time)); left > 0 {
			d.attachmentQueue.AddAfter(name, left)
			return nil
		}
		attachment.Finalizers = nil
		_, err = api.Update(ctx, attachment, metav1.UpdateOptions{})
	case len(attachment.Finalizers) == 0:
		attachment.Finalizers = []string{finalizer}
		_, err = api.Update(ctx, attachment, metav1.UpdateOptions{})
	case !attachment.Status.Attached:
		attachment.Status.Attached = true
		_, err = api.UpdateStatus(ctx, attachment, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("update the volume's attachment: %w", err)
	}
	return nil
}
