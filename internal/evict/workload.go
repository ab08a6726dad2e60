package evict

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/internal/placement"
	"github.com/tidegate/tidegate/internal/snapshot"
	"github.com/tidegate/tidegate/internal/status"
	"github.com/tidegate/tidegate/internal/text"
)

// maxDeficits bounds the ledger. A workload past it is waited for, which errs on the safe side.
const maxDeficits = 500

// Workload is a controller whose pods a drain moves. It is recorded in workflow histories.
type Workload struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Namespace  string    `json:"namespace"`
	Name       string    `json:"name"`
	UID        types.UID `json:"uid"`
	// Ready is how many ready pods it had before the drain. It stands in for the replica count of a
	// kind that we cannot read.
	Ready int `json:"ready"`
}

func (w Workload) String() string { return w.Kind + " " + w.Namespace + "/" + w.Name }

// Object names the workload in a blocker's objects.
func (w Workload) Object() string { return strings.ToLower(w.Kind) + "/" + w.Namespace + "/" + w.Name }

// WorkloadOf returns the controller that keeps a pod running. A Job does not: its pods may finish.
func WorkloadOf(c *snapshot.Cluster, pod *corev1.Pod) (Workload, bool) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure || owner.Kind == "Job" {
		return Workload{}, false
	}
	w := Workload{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name, UID: owner.UID}
	if !snapshot.HoldsKind(owner) {
		if pod.Spec.RestartPolicy == corev1.RestartPolicyNever {
			return Workload{}, false
		}
		w.Ready = countServing(c.PodsOf(w.UID))
	}
	return w, true
}

// Serving returns the workloads that have a ready pod among these, and can get it back. A pod whose
// volume is local cannot come back while its claim exists.
func Serving(c *snapshot.Cluster, pods []*corev1.Pod) []Workload {
	var workloads []Workload
	for _, pod := range pods {
		w, ok := WorkloadOf(c, pod)
		if ok && Serves(pod) && len(placement.LocalVolumes(c, pod)) == 0 && !slices.Contains(workloads, w) {
			workloads = append(workloads, w)
		}
	}
	return workloads
}

// Replicas returns how many pods the workload should have. One that has been deleted wants none.
func (w Workload) Replicas(c *snapshot.Cluster) int {
	owner := &metav1.OwnerReference{APIVersion: w.APIVersion, Kind: w.Kind, Name: w.Name, UID: w.UID}
	if !snapshot.HoldsKind(owner) {
		return w.Ready
	}
	desired, _ := c.Replicas(owner)
	return desired
}

// Ordered reports whether the workload is a StatefulSet that starts its members one by one.
func (w Workload) Ordered(c *snapshot.Cluster) bool {
	set := c.StatefulSet(w.Namespace, w.Name)
	return set != nil && set.UID == w.UID && set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
}

// Deficits returns how many ready pods each unhealthy workload lacks, for hold.Rollout.
func Deficits(c *snapshot.Cluster) map[types.UID]int {
	deficits := map[types.UID]int{}
	placed := func(pod *corev1.Pod) bool { return !snapshot.DaemonPod(pod) && c.Node(pod.Spec.NodeName) != nil }
	for uid := range c.Controllers() {
		if lack := lacking(c, uid); lack > 0 && slices.ContainsFunc(c.PodsOf(uid), placed) {
			deficits[uid] = lack
		}
	}
	// Sorted, so that the same cluster always keeps the same ones.
	for _, uid := range slices.Sorted(maps.Keys(deficits))[min(len(deficits), maxDeficits):] {
		delete(deficits, uid)
	}
	return deficits
}

// Recovered returns deficits less what the workloads have made up for since. An excuse that outlived
// its cause would let a drain take that many more pods at once.
func Recovered(c *snapshot.Cluster, deficits map[types.UID]int) map[types.UID]int {
	left := map[types.UID]int{}
	for uid, was := range deficits {
		if lack := min(was, lacking(c, uid)); lack > 0 {
			left[uid] = lack
		}
	}
	if maps.Equal(left, deficits) {
		return deficits // Nil must stay nil, or the ledger would seem to have changed.
	}
	return left
}

// lacking returns a controller's replicas less its ready pods.
func lacking(c *snapshot.Cluster, uid types.UID) int {
	lack, _ := c.Replicas(&metav1.OwnerReference{UID: uid})
	for pod := range c.Controlled(uid) {
		if Serves(pod) {
			lack--
		}
	}
	return lack
}

// Expected returns how many ready pods the rollout expects of a workload. After a person's consent
// it expects none.
func (r Rules) Expected(w Workload) int {
	if r.Rollout.Approved(w.consent()) {
		return 0
	}
	return w.Replicas(r.Cluster) - r.Rollout.Deficits[w.UID]
}

func (w Workload) consent() string { return "unhealthy:" + string(w.UID) }

// Unhealthy describes a wait for a workload's pods. What it holds up completes the sentence.
func (r Rules) Unhealthy(node string, w Workload, heldUp string) status.Blocker {
	pods := r.Cluster.PodsOf(w.UID)
	b := status.Blocker{Reason: status.PodsNotReady, Node: node, Objects: []string{w.Object()}, Wait: true, Consent: w.consent()}
	b.Message = fmt.Sprintf("%s has %d of %s ready, so %s", w, countServing(pods), text.Count(w.Replicas(r.Cluster), "pod"), heldUp)
	nameAiling(&b, pods)
	if slices.ContainsFunc(pods, Unschedulable) {
		b.Reason = status.PodsUnschedulable
	}
	b.Remedies = []status.Remedy{status.Fix("make its pods ready"), status.Approve("stop waiting for this workload"), status.Skip(node)}
	return b
}

// Unschedulable reports whether the scheduler has tried the pod and found no node.
func Unschedulable(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && schedulerVerdict(pod) != nil
}

func schedulerVerdict(pod *corev1.Pod) *corev1.PodCondition {
	for i, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && pod.Spec.NodeName == "" {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

// nameAiling adds the root cause to a blocker: those of the pods that do not serve, and why.
func nameAiling(b *status.Blocker, pods []*corev1.Pod) bool {
	var causes []string
	for _, pod := range pods {
		if Serves(pod) || snapshot.Finished(pod) {
			continue
		}
		if causes = append(causes, Name(pod)+" "+Ailment(pod)); len(causes) <= 3 && !slices.Contains(b.Objects, PodObject(pod)) {
			b.Objects = append(b.Objects, PodObject(pod))
		}
	}
	if len(causes) > 0 {
		b.Message += ": " + text.List(causes, 3)
	}
	return len(causes) > 0
}

// Ailment says why a pod does not serve, to follow its name.
func Ailment(pod *corev1.Pod) string {
	if pod.DeletionTimestamp != nil {
		return "is terminating"
	}
	if c := schedulerVerdict(pod); c != nil {
		return "is unschedulable (" + text.Clip(c.Message, 160) + ")"
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if c.State.Waiting != nil && c.State.Waiting.Reason != "" {
			return "is not ready (" + c.State.Waiting.Reason + ")"
		}
	}
	return "is not ready"
}

func countServing(pods []*corev1.Pod) int {
	n := 0
	for _, pod := range pods {
		if Serves(pod) {
			n++
		}
	}
	return n
}
