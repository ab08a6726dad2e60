package referee

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// retries is how many failures a Job, or one index of it, may have.
type retries struct {
	// key names the Job's run and the index.
	key         string
	used, limit int
}

// weighWork notes whether nothing would run a running pod again.
func (r *Referee) weighWork(ctx context.Context, v *removal) error {
	var reason string
	switch owner := r.topOwner(v.pod); {
	case owner == nil:
		reason = "nothing would recreate it"
	case isJob(owner):
		job, err := r.config.Client.BatchV1().Jobs(v.pod.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read job %s/%s: %w", v.pod.Namespace, owner.Name, err)
		}
		switch onDisruption(job) {
		case batchv1.PodFailurePolicyActionFailJob, batchv1.PodFailurePolicyActionFailIndex:
			reason = "its Job's podFailurePolicy fails on a disruption"
		case batchv1.PodFailurePolicyActionCount:
			v.retries = retriesOf(job, v.pod)
		}
	case v.pod.Spec.RestartPolicy != corev1.RestartPolicyAlways:
		reason = "it runs to completion, and its owner is not a Job"
	}
	if reason != "" && !r.signalled(ctx, "approve", "") {
		v.breaks(WorkLost, reason)
	}
	return nil
}

// onDisruption is what a Job does about a pod that fails with the condition DisruptionTarget.
func onDisruption(job *batchv1.Job) batchv1.PodFailurePolicyAction {
	if job.Spec.PodFailurePolicy == nil {
		return batchv1.PodFailurePolicyActionCount
	}
	for _, rule := range job.Spec.PodFailurePolicy.Rules {
		if slices.ContainsFunc(rule.OnPodConditions, func(c batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
			return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
		}) {
			return rule.Action
		}
	}
	return batchv1.PodFailurePolicyActionCount
}

func retriesOf(job *batchv1.Job, pod *corev1.Pod) *retries {
	if limit := job.Spec.BackoffLimitPerIndex; limit != nil {
		used, _ := strconv.Atoi(pod.Annotations[batchv1.JobIndexFailureCountAnnotation]) // absent means none
		return &retries{key: string(job.UID) + "/" + pod.Annotations[batchv1.JobCompletionIndexAnnotation], used: used, limit: int(*limit)}
	}
	used := int(job.Status.Failed)
	if uncounted := job.Status.UncountedTerminatedPods; uncounted != nil {
		used += len(uncounted.Failed)
	}
	return &retries{key: string(job.UID), used: used, limit: int(*job.Spec.BackoffLimit)}
}

// judgeRetries counts tidegate's own removals too, as the Job's status trails them.
func (r *Referee) judgeRetries(ctx context.Context, v *removal) {
	r.mu.Lock()
	used := max(v.retries.used, r.jobFailures[v.retries.key])
	r.jobFailures[v.retries.key]++
	r.mu.Unlock()
	if used < v.retries.limit || r.signalled(ctx, "approve", "") {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.breach(WorkLost, "%s, though its Job had no retry left for it", v)
}
