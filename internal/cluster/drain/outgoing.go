package drain

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/tidegate/tidegate/internal/api/mark"
	"github.com/tidegate/tidegate/internal/decide/eviction"
	"github.com/tidegate/tidegate/internal/decide/nodes"
	"github.com/tidegate/tidegate/internal/decide/snapshot"
)

// TakeOut makes pods outgoing, so that their successors start, and returns those that it has changed. A pod that is no
// longer as it was judged stays as it is. A refusal is remembered, and is no error.
func (e *Evictor) TakeOut(ctx context.Context, rollout string, pods []nodes.TakeOut) (map[types.UID]bool, error) {
	taken := map[types.UID]bool{}
	var group errgroup.Group
	group.SetLimit(parallel)
	for _, p := range pods {
		group.Go(func() error {
			err := patch(ctx, e.client, p.Pod, mark.TakeOutPatch(p.Pod, p.Deployment.Name, p.Deployment.UID, rollout))
			e.mu.Lock()
			defer e.mu.Unlock()
			switch {
			case byAdmission(err):
				e.refuse(p.Pod, err.Error())
			case err == nil, apierrors.IsConflict(err), apierrors.IsNotFound(err):
				taken[p.Pod.UID] = err == nil
				delete(e.refusals, p.Pod.UID)
				e.refuse(p.Pod, "") // The cache is about to show the change.
			default:
				return fmt.Errorf("start a successor for %s: %w", eviction.Name(p.Pod), err)
			}
			return nil
		})
	}
	return taken, group.Wait()
}

// PutBack returns to their ReplicaSets those of the pods that are outgoing.
func PutBack(ctx context.Context, client kubernetes.Interface, pods []*corev1.Pod) error {
	var errs []error
	for _, pod := range pods {
		if !mark.IsOutgoing(pod) {
			continue
		}
		if err := retry.RetryOnConflict(retry.DefaultRetry, func() error { return putBack(ctx, client, pod) }); err != nil {
			errs = append(errs, fmt.Errorf("put %s back into its ReplicaSet: %w", eviction.Name(pod), err))
		}
	}
	return errors.Join(errs...)
}

func putBack(ctx context.Context, client kubernetes.Interface, seen *corev1.Pod) error {
	pod, err := client.CoreV1().Pods(seen.Namespace).Get(ctx, seen.Name, metav1.GetOptions{})
	if err != nil {
		return ignoreNotFound(err)
	}
	marks, outgoing := mark.Outgoing(pod)
	if !outgoing || pod.DeletionTimestamp != nil {
		return nil
	}
	_, err = client.AppsV1().ReplicaSets(pod.Namespace).Get(ctx, snapshot.MadeBy(pod), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		// Its Deployment has moved on to another revision, and nothing would ever adopt or remove the pod.
		return Evict(ctx, client, pod, false)
	}
	if err != nil {
		return err
	}
	return ignoreNotFound(patch(ctx, client, pod, mark.PutBackPatch(pod, marks)))
}

func patch(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, body []byte) error {
	_, err := client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, body, metav1.PatchOptions{})
	return err
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) && !byAdmission(err) {
		return nil
	}
	return err
}
