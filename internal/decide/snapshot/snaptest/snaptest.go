// Package snaptest builds clusters for unit tests in a few lines.
//
//	b := snaptest.New()
//	b.Node("a1", "a")
//	b.Node("b1", "b", snaptest.Cordoned)
//	web := b.Deployment("web", []string{"a1", "b1"}, snaptest.Requests("cpu=1"))
//	b.PDB("web", "app=web", snaptest.MaxUnavailable("1"))
//	b.Cluster.PDBsFor(web[0])
//
// An object's name is "NAME" or "NAMESPACE/NAME". Labels and resources are written "key=value,key=value".
// An option is any function of the object, so a test can pass its own.
package snaptest

import (
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// Epoch is when every object was created and every pod started.
var Epoch = time.Date(2026, time.January, 5, 0, 0, 0, 0, time.UTC)

// Builder puts each object that it makes into its Cluster.
type Builder struct{ Cluster *snapshot.Cluster }

// New returns a builder of an empty cluster.
func New() *Builder { return &Builder{snapshot.New()} }

// Node adds a Ready node with 4 CPUs, 16Gi and 110 pods, whose provider ID is aws:///ZONE/i-NAME.
func (b *Builder) Node(name, zone string, options ...func(*corev1.Node)) *corev1.Node {
	node := &corev1.Node{ObjectMeta: clusterMeta("Node", name)}
	node.Labels = map[string]string{corev1.LabelHostname: name, corev1.LabelTopologyZone: zone}
	node.Spec.ProviderID = fmt.Sprintf("aws:///%s/i-%s", zone, name)
	node.Status.Allocatable = Quantities("cpu=4,memory=16Gi,pods=110")
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	return put(b, node, options)
}

// Pod adds a pod that has no owner. It is Running and Ready, or Pending if node is "".
func (b *Builder) Pod(name, node string, options ...func(*corev1.Pod)) *corev1.Pod {
	return put(b, newPod(name, node), options)
}

// Deployment adds a ReplicaSet with a pod NAME-i, labelled app=NAME, on each of the nodes.
func (b *Builder) Deployment(name string, nodes []string, options ...func(*corev1.Pod)) []*corev1.Pod {
	set := &appsv1.ReplicaSet{ObjectMeta: meta("ReplicaSet", name)}
	set.Spec.Replicas, set.Spec.Template = new(int32(len(nodes))), template(name, options)
	b.Cluster.Put(set)
	return b.members("ReplicaSet", set, nodes, options)
}

// StatefulSet is like Deployment, for an OrderedReady StatefulSet. Volumes gives its members claims.
func (b *Builder) StatefulSet(name string, nodes []string, options ...func(*corev1.Pod)) []*corev1.Pod {
	set := &appsv1.StatefulSet{ObjectMeta: meta("StatefulSet", name)}
	set.Spec.Replicas, set.Spec.Template = new(int32(len(nodes))), template(name, options)
	set.Spec.PodManagementPolicy = appsv1.OrderedReadyPodManagement
	set.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": set.Name}}
	b.Cluster.Put(set)
	return b.members("StatefulSet", set, nodes, options)
}

// DaemonSet is like Deployment, for a DaemonSet.
func (b *Builder) DaemonSet(name string, nodes []string, options ...func(*corev1.Pod)) []*corev1.Pod {
	set := &appsv1.DaemonSet{ObjectMeta: meta("DaemonSet", name)}
	set.Spec.Template, set.Status.DesiredNumberScheduled = template(name, options), int32(len(nodes))
	b.Cluster.Put(set)
	return b.members("DaemonSet", set, nodes, options)
}

func (b *Builder) members(kind string, owner metav1.Object, nodes []string, options []func(*corev1.Pod)) []*corev1.Pod {
	pods := make([]*corev1.Pod, len(nodes))
	for i, node := range nodes {
		pod := newPod(fmt.Sprintf("%s/%s-%d", owner.GetNamespace(), owner.GetName(), i), node)
		pod.Labels["app"] = owner.GetName()
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))}
		pods[i] = put(b, pod, options)
	}
	return pods
}

// PDB adds a PodDisruptionBudget, with the status that its controller would give it for the pods added so far.
func (b *Builder) PDB(name, selector string, options ...func(*policyv1.PodDisruptionBudget)) *policyv1.PodDisruptionBudget {
	pdb := &policyv1.PodDisruptionBudget{ObjectMeta: meta("PodDisruptionBudget", name)}
	pdb.Spec.Selector = &metav1.LabelSelector{MatchLabels: Pairs(selector)}
	apply(pdb, options)
	s := &pdb.Status
	for _, pod := range b.Cluster.PodsUnder(pdb) {
		s.ExpectedPods++
		if snapshot.PodReady(pod) && pod.DeletionTimestamp == nil {
			s.CurrentHealthy++
		}
	}
	if limit := pdb.Spec.MaxUnavailable; limit != nil {
		s.DesiredHealthy = max(0, s.ExpectedPods-scaled(limit, s.ExpectedPods))
	} else if limit := pdb.Spec.MinAvailable; limit != nil {
		s.DesiredHealthy = scaled(limit, s.ExpectedPods)
	}
	s.DisruptionsAllowed = max(0, s.CurrentHealthy-s.DesiredHealthy)
	return put(b, pdb, nil)
}

func scaled(limit *intstr.IntOrString, total int32) int32 {
	n, err := intstr.GetScaledValueFromIntOrPercent(limit, int(total), true)
	if err != nil {
		panic(err)
	}
	return int32(n)
}

// Volumes is a pod option: the pod gets a claim data-POD, bound to a volume pv-data-POD that is attached to its node
// and tied to that node's value of the label, such as corev1.LabelTopologyZone or corev1.LabelHostname.
func (b *Builder) Volumes(label string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		node := b.Cluster.Node(pod.Spec.NodeName)
		if node == nil {
			return
		}
		claim := b.Claim(pod.Namespace+"/data-"+pod.Name, label, node.Labels[label])
		Mounts(claim.Name)(pod)
		b.Cluster.Put(&storagev1.VolumeAttachment{
			ObjectMeta: clusterMeta("VolumeAttachment", claim.Spec.VolumeName+"-"+node.Name),
			Spec: storagev1.VolumeAttachmentSpec{
				NodeName: node.Name, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &claim.Spec.VolumeName},
			},
			Status: storagev1.VolumeAttachmentStatus{Attached: true},
		})
	}
}

// Claim adds a claim that is bound to a volume pv-NAME, which needs a node with one of the label's values.
func (b *Builder) Claim(name, label string, values ...string) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: meta("PersistentVolumeClaim", name)}
	claim.Spec.VolumeName, claim.Status.Phase = "pv-"+claim.Name, corev1.ClaimBound
	volume := &corev1.PersistentVolume{ObjectMeta: clusterMeta("PersistentVolume", claim.Spec.VolumeName)}
	volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
	volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: nodeSelector(label, corev1.NodeSelectorOpIn, values)}
	b.Cluster.Put(volume)
	return put(b, claim, nil)
}

// Edit replaces an object with a changed copy, and returns the copy.
func Edit[T runtime.Object](b *Builder, obj T, options ...func(T)) T {
	return put(b, obj.DeepCopyObject().(T), options)
}

// Pairs parses "key=value,key=value".
func Pairs(text string) map[string]string {
	pairs := map[string]string{}
	for pair := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		key, value, _ := strings.Cut(pair, "=")
		pairs[key] = value
	}
	return pairs
}

// Quantities parses "cpu=1,memory=2Gi".
func Quantities(text string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, amount := range Pairs(text) {
		list[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return list
}

func newPod(name, node string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: meta("Pod", name)}
	pod.Labels = map[string]string{}
	pod.Spec = corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "main"}}}
	pod.Status.Phase = corev1.PodPending
	if node != "" {
		pod.Status.Phase, pod.Status.StartTime = corev1.PodRunning, new(metav1.NewTime(Epoch))
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	return pod
}

func template(name string, options []func(*corev1.Pod)) corev1.PodTemplateSpec {
	pod := newPod(name, "")
	pod.Labels["app"] = pod.Name
	apply(pod, options)
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec}
}

func meta(kind, name string) metav1.ObjectMeta {
	namespace, name, qualified := strings.Cut(name, "/")
	if !qualified {
		namespace, name = metav1.NamespaceDefault, namespace
	}
	m := clusterMeta(kind+"/"+namespace, name)
	m.Namespace = namespace
	return m
}

func clusterMeta(kind, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, UID: types.UID(kind + "/" + name), CreationTimestamp: metav1.NewTime(Epoch)}
}

func apply[T runtime.Object](obj T, options []func(T)) {
	for _, option := range options {
		option(obj)
	}
}

func put[T runtime.Object](b *Builder, obj T, options []func(T)) T {
	apply(obj, options)
	b.Cluster.Put(obj)
	return obj
}
