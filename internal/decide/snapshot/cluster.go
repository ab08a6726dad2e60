// Package snapshot holds the Kubernetes objects that tidegate's decisions read, indexed for the questions they ask.
package snapshot

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// Cluster is an indexed set of API objects. It has no lock: any number of goroutines may read it while none writes.
// The objects in it are never changed, so a pointer stays valid after its object is replaced. An accessor returns nil
// for an object that is absent, and a slice that it returns is sorted and is the caller's own.
type Cluster struct {
	nodes        map[string]*corev1.Node
	nodesInOrder []*corev1.Node
	nodesByID    map[string][]*corev1.Node
	nodesByLabel map[string]map[string]sortedNames

	pods        map[string]map[string]*corev1.Pod
	podsByNode  multimap[string, *corev1.Pod] // unbound pods are under ""
	podsByOwner multimap[types.UID, *corev1.Pod]
	outgoing    multimap[types.UID, *corev1.Pod] // by Deployment
	podsByLabel multimap[label, *corev1.Pod]
	requested   map[string]Resources
	held        lastHeld
	priorities  map[int32]int
	repulsions  map[string]*Repulsion
	repelling   SelectorIndex[*Repulsion]

	pdbs       map[objectKey]*policyv1.PodDisruptionBudget
	protecting SelectorIndex[*policyv1.PodDisruptionBudget]

	claims              map[objectKey]*corev1.PersistentVolumeClaim
	volumes             map[string]*corev1.PersistentVolume
	freeByClass         multimap[string, *corev1.PersistentVolume]
	volumesByHost       multimap[string, *corev1.PersistentVolume]
	classes             map[string]*storagev1.StorageClass
	attachments         map[string]*storagev1.VolumeAttachment
	attachmentsByNode   multimap[string, *storagev1.VolumeAttachment]
	attachmentsByVolume multimap[string, *storagev1.VolumeAttachment]

	namespaces   map[string]*corev1.Namespace
	replicaSets  map[objectKey]*appsv1.ReplicaSet
	statefulSets map[objectKey]*appsv1.StatefulSet
	daemonSets   map[objectKey]*appsv1.DaemonSet
	deployments  map[objectKey]*appsv1.Deployment
	jobs         map[objectKey]*batchv1.Job
	replicas     map[types.UID]int
	// replicaSetsByOwner has the ReplicaSets of each Deployment, or of whatever else controls some.
	replicaSetsByOwner multimap[types.UID, *appsv1.ReplicaSet]
	scales             map[types.UID]Scale

	services map[objectKey]*corev1.Service
	// exposed has the Services that are reached through ports on the nodes.
	exposed map[objectKey]*corev1.Service
	// servicesByHash has those that select the pods of one ReplicaSet.
	servicesByHash multimap[label, *corev1.Service]

	webhooks            map[string][]failClosed // by configuration
	webhooksByNamespace multimap[string, failClosed]
}

// New returns a cluster of the given objects.
func New(objects ...runtime.Object) *Cluster {
	c := &Cluster{
		nodes:               map[string]*corev1.Node{},
		nodesByID:           map[string][]*corev1.Node{},
		nodesByLabel:        map[string]map[string]sortedNames{},
		pods:                map[string]map[string]*corev1.Pod{},
		podsByNode:          multimap[string, *corev1.Pod]{},
		podsByOwner:         multimap[types.UID, *corev1.Pod]{},
		podsByLabel:         multimap[label, *corev1.Pod]{},
		requested:           map[string]Resources{},
		priorities:          map[int32]int{},
		repulsions:          map[string]*Repulsion{},
		repelling:           NewSelectorIndex[*Repulsion](),
		pdbs:                map[objectKey]*policyv1.PodDisruptionBudget{},
		protecting:          NewSelectorIndex[*policyv1.PodDisruptionBudget](),
		claims:              map[objectKey]*corev1.PersistentVolumeClaim{},
		volumes:             map[string]*corev1.PersistentVolume{},
		freeByClass:         multimap[string, *corev1.PersistentVolume]{},
		volumesByHost:       multimap[string, *corev1.PersistentVolume]{},
		classes:             map[string]*storagev1.StorageClass{},
		attachments:         map[string]*storagev1.VolumeAttachment{},
		attachmentsByNode:   multimap[string, *storagev1.VolumeAttachment]{},
		attachmentsByVolume: multimap[string, *storagev1.VolumeAttachment]{},
		namespaces:          map[string]*corev1.Namespace{},
		replicaSets:         map[objectKey]*appsv1.ReplicaSet{},
		statefulSets:        map[objectKey]*appsv1.StatefulSet{},
		daemonSets:          map[objectKey]*appsv1.DaemonSet{},
		deployments:         map[objectKey]*appsv1.Deployment{},
		jobs:                map[objectKey]*batchv1.Job{},
		replicas:            map[types.UID]int{},
		replicaSetsByOwner:  multimap[types.UID, *appsv1.ReplicaSet]{},
		outgoing:            multimap[types.UID, *corev1.Pod]{},
		services:            map[objectKey]*corev1.Service{},
		exposed:             map[objectKey]*corev1.Service{},
		servicesByHash:      multimap[label, *corev1.Service]{},
		webhooks:            map[string][]failClosed{},
		webhooksByNamespace: multimap[string, failClosed]{},
	}
	for _, obj := range objects {
		c.Put(obj)
	}
	return c
}

// Put adds an object, or replaces the one of its kind and name. The object must not be changed afterwards.
// A kind that a Cluster does not hold is ignored.
func (c *Cluster) Put(obj runtime.Object) { c.set(obj, true) }

// Delete removes the object that has obj's kind and name, if there is one.
func (c *Cluster) Delete(obj runtime.Object) { c.set(obj, false) }

func (c *Cluster) set(obj runtime.Object, present bool) {
	switch o := obj.(type) {
	case *corev1.Node:
		c.setNode(o, present)
	case *corev1.Pod:
		c.setPod(o, present)
	case *policyv1.PodDisruptionBudget:
		c.setPDB(o, present)
	case *corev1.PersistentVolumeClaim:
		swap(c.claims, keyOf(o), o, present)
	case *corev1.PersistentVolume:
		swapIndexed(c.volumes, o.Name, o, present, c.indexVolume)
	case *storagev1.StorageClass:
		swap(c.classes, o.Name, o, present)
	case *storagev1.VolumeAttachment:
		swapIndexed(c.attachments, o.Name, o, present, c.indexAttachment)
	case *corev1.Namespace:
		swap(c.namespaces, o.Name, o, present)
	case *appsv1.ReplicaSet:
		swapIndexed(c.replicaSets, keyOf(o), o, present, c.indexReplicaSet)
	case *appsv1.Deployment:
		setOwner(c, c.deployments, o, o.Spec.Replicas, present)
	case *batchv1.Job:
		swap(c.jobs, keyOf(o), o, present)
	case *corev1.Service:
		swapIndexed(c.services, keyOf(o), o, present, c.indexService)
	case *admissionv1.ValidatingWebhookConfiguration, *admissionv1.MutatingWebhookConfiguration:
		c.setWebhooks(o, present)
	case *appsv1.StatefulSet:
		setOwner(c, c.statefulSets, o, o.Spec.Replicas, present)
	case *appsv1.DaemonSet:
		setOwner(c, c.daemonSets, o, &o.Status.DesiredNumberScheduled, present)
	}
}

// Namespace returns the namespace of that name.
func (c *Cluster) Namespace(name string) *corev1.Namespace { return c.namespaces[name] }
