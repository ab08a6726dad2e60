package referee

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/api/workflowservice/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	outgoingAnnotation   = markPrefix + "outgoing"
	startFirstAnnotation = markPrefix + "start-first"
)

// outgoingOwner returns the Deployment of a pod that tidegate has taken out of its ReplicaSet, or nil for any other pod.
func outgoingOwner(pod *corev1.Pod) *metav1.OwnerReference {
	i := slices.IndexFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "Deployment" })
	if i < 0 || pod.Annotations[outgoingAnnotation] == "" {
		return nil
	}
	return &pod.OwnerReferences[i]
}

// forbidsTwo says how a pod's owner has ruled out a successor beside it, or returns "".
func (r *Referee) forbidsTwo(ctx context.Context, pod *corev1.Pod) string {
	owner := r.topOwner(pod)
	if owner == nil || owner.Kind != "Deployment" {
		return "it is no Deployment's"
	}
	if value, annotated := pod.Annotations[startFirstAnnotation]; annotated && !strings.EqualFold(value, "true") {
		return "it is annotated against that"
	}
	if deployment, err := r.deployments.Deployments(pod.Namespace).Get(owner.Name); err == nil {
		if deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
			return "its strategy is Recreate"
		}
		if surge := deployment.Spec.Strategy.RollingUpdate.MaxSurge.String(); surge == "0" || surge == "0%" {
			return "its maxSurge is 0"
		}
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		claim, err := r.config.Client.CoreV1().PersistentVolumeClaims(pod.Namespace).Get(ctx, volume.PersistentVolumeClaim.ClaimName, metav1.GetOptions{})
		if err == nil && !slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) && !slices.Contains(claim.Spec.AccessModes, corev1.ReadOnlyMany) {
			return "only one node may use its claim " + claim.Name
		}
	}
	return ""
}

// cannotRunTwo reports whether a workload of one pod is bound to be down while that pod moves.
func (r *Referee) cannotRunTwo(ctx context.Context, w *workload, pod *corev1.Pod) bool {
	return w.size == 1 && (r.forbidsTwo(ctx, pod) != "" || claimsItsZone(pod))
}

// claimsItsZone reports whether a pod's anti-affinity reaches beyond its node, where its successor's only room may be.
func claimsItsZone(pod *corev1.Pod) bool {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return false
	}
	return slices.ContainsFunc(pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution,
		func(term corev1.PodAffinityTerm) bool { return term.TopologyKey != corev1.LabelHostname })
}

// toldToEvictFirst reports whether an open rollout has startFirst: Never.
func (r *Referee) toldToEvictFirst(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	list, _ := r.config.Temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{Query: rolloutQuery}) // Without an answer, none has.
	for _, info := range list.GetExecutions() {
		o := &rollout{id: info.GetExecution().GetWorkflowId(), run: info.GetExecution().GetRunId()}
		if info.GetCloseTime() == nil && r.query(ctx, o) && o.status.Spec.StartFirst == "Never" {
			return true
		}
	}
	return false
}

// judgeTakeOut checks a pod that has just become outgoing.
func (r *Referee) judgeTakeOut(before, after *corev1.Pod) {
	if before == nil || after == nil || outgoingOwner(before) != nil || outgoingOwner(after) == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	if why := r.forbidsTwo(ctx, after); why != "" {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.breach(TwoAtOnce, "tidegate started a successor beside pod %s/%s, though %s", after.Namespace, after.Name, why)
	}
}

// podLeftovers lists the pods that are still outgoing.
func (r *Referee) podLeftovers(ctx context.Context) ([]string, error) {
	pods, err := r.config.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list pods: %w", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	var found []string
	for _, pod := range pods.Items {
		if pod.Annotations[outgoingAnnotation] != "" && pod.DeletionTimestamp == nil && !r.dead(pod.Spec.NodeName) {
			found = append(found, fmt.Sprintf("pod %s/%s is still outgoing", pod.Namespace, pod.Name))
		}
	}
	return found, nil
}
