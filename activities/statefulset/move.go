package statefulset

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tidegate/tidegate/activities/wait"
	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/cluster/drain"
	"github.com/tidegate/tidegate/internal/decide/statefulsets"
)

// prepareMove retains an empty member's volumes, and commits its move once its pod could be evicted.
func (r *Resizer) prepareMove(ctx context.Context, d statefulsets.Decision) (wait.Verdict, error) {
	volumes, err := r.volumes(ctx, d.Claims)
	if err != nil {
		return wait.Verdict{}, err
	}
	if err := r.record(ctx, func(record *ledger.Resize) { record.Leaving.Volumes = volumes }); err != nil {
		return wait.Verdict{}, err
	}
	for _, volume := range volumes {
		if err := r.setReclaimPolicy(ctx, volume.Name, corev1.PersistentVolumeReclaimRetain); err != nil {
			return wait.Verdict{}, err
		}
	}
	var uid types.UID
	if d.Pod != nil {
		if v, err := r.evictMember(ctx, d.Pod, true); !v.IsDone() || err != nil {
			return v, err
		}
		uid = d.Pod.UID
	}
	return wait.Acted, r.commit(ctx, d.Action, func(record *ledger.Resize) { record.Leaving.Committed, record.Leaving.Pod = true, uid })
}

// volumes reads a member's claims. It keeps a recorded reclaim policy, since we may have changed the live one.
func (r *Resizer) volumes(ctx context.Context, claims []string) ([]ledger.Volume, error) {
	var volumes []ledger.Volume
	recorded := r.rollout.Resize.Leaving.Volumes
	for _, name := range claims {
		claim, err := r.claim(ctx, name)
		if err != nil {
			return nil, err
		}
		if claim == nil {
			continue
		}
		volume := ledger.Volume{Claim: name, ClaimUID: claim.UID, Name: claim.Spec.VolumeName}
		if i := slices.IndexFunc(recorded, func(v ledger.Volume) bool { return v.Name == volume.Name }); i >= 0 {
			volume.Policy = recorded[i].Policy
		} else if volume.Name != "" {
			object, err := r.Kube.CoreV1().PersistentVolumes().Get(ctx, volume.Name, metav1.GetOptions{})
			if err != nil {
				return nil, fmt.Errorf("read PersistentVolume %s: %w", volume.Name, err)
			}
			volume.Policy = object.Spec.PersistentVolumeReclaimPolicy
		}
		volumes = append(volumes, volume)
	}
	return volumes, nil
}

// claim returns nil if there is none of that name.
func (r *Resizer) claim(ctx context.Context, name string) (*corev1.PersistentVolumeClaim, error) {
	claim, err := r.Kube.CoreV1().PersistentVolumeClaims(r.rollout.Spec.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read PersistentVolumeClaim %s/%s: %w", r.rollout.Spec.Namespace, name, err)
	}
	return claim, nil
}

func (r *Resizer) setReclaimPolicy(ctx context.Context, volume string, policy corev1.PersistentVolumeReclaimPolicy) error {
	if volume == "" {
		return nil
	}
	patch := fmt.Appendf(nil, `{"spec":{"persistentVolumeReclaimPolicy":%q}}`, policy)
	if _, err := r.Kube.CoreV1().PersistentVolumes().Patch(ctx, volume, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("set the reclaim policy of PersistentVolume %s to %s: %w", volume, policy, err)
	}
	return nil
}

// unretain puts back the reclaim policies of a move that is not made.
func (r *Resizer) unretain(ctx context.Context, volumes []ledger.Volume) error {
	for _, volume := range volumes {
		claim, err := r.claim(ctx, volume.Claim)
		if err != nil {
			return err
		}
		// A volume that has lost its claim meanwhile would be deleted at once.
		if claim != nil && claim.UID == volume.ClaimUID && volume.Policy != corev1.PersistentVolumeReclaimRetain {
			if err := r.setReclaimPolicy(ctx, volume.Name, volume.Policy); err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
	}
	return nil
}

// finishMove deletes a committed move's claims, and evicts whichever pod still uses them.
func (r *Resizer) finishMove(ctx context.Context) (wait.Verdict, error) {
	namespace, name := r.rollout.Spec.Namespace, r.rollout.Resize.LeavingPod()
	// The pod is read first. If an old claim is still there afterwards, this pod is not the successor.
	pod, err := r.Kube.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		pod = nil
	} else if err != nil {
		return wait.Verdict{}, fmt.Errorf("read pod %s/%s: %w", namespace, name, err)
	}
	var left []string
	for _, volume := range r.rollout.Resize.Leaving.Volumes {
		claim, err := r.claim(ctx, volume.Claim)
		if err != nil {
			return wait.Verdict{}, err
		}
		if claim == nil || claim.UID != volume.ClaimUID {
			continue
		}
		left = append(left, claim.Name)
		if claim.DeletionTimestamp == nil {
			if err := r.deleteClaim(ctx, claim); err != nil {
				return wait.Verdict{}, err
			}
		}
	}
	if pod != nil && (len(left) > 0 || pod.UID == r.rollout.Resize.Leaving.Pod) {
		if v, err := r.evictMember(ctx, pod, false); !v.IsDone() || err != nil {
			return v, err
		}
	}
	if len(left) == 0 {
		return wait.Pending, nil
	}
	return wait.Blocked(status.Blocker{
		Reason: status.VolumeStuck, Objects: []string{"persistentvolumeclaim/" + namespace + "/" + left[0]}, Wait: true,
		Message:  fmt.Sprintf("%s was deleted and is still there, so %s cannot get a new volume", text.List(left, 3), name),
		Remedies: []status.Remedy{status.Fix("remove what else uses the claim, or mend the controller of its finalizer")},
	}), nil
}

// deleteClaim retains the volume once more, in case someone has changed that since the commit.
func (r *Resizer) deleteClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	if err := r.setReclaimPolicy(ctx, claim.Spec.VolumeName, corev1.PersistentVolumeReclaimRetain); err != nil {
		return err
	}
	err := r.Kube.CoreV1().PersistentVolumeClaims(claim.Namespace).Delete(ctx, claim.Name, *metav1.NewPreconditionDeleteOptions(string(claim.UID)))
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("delete PersistentVolumeClaim %s/%s: %w", claim.Namespace, claim.Name, err)
	}
	r.Log.Info("deleted a moving member's claim, and retained its volume",
		zap.String("rollout", r.rollout.ID), zap.String("claim", claim.Name), zap.String("volume", claim.Spec.VolumeName))
	return nil
}

// evictMember is done if the eviction is accepted.
func (r *Resizer) evictMember(ctx context.Context, pod *corev1.Pod, dryRun bool) (wait.Verdict, error) {
	denial := ""
	if pod.DeletionTimestamp == nil {
		err := drain.Evict(ctx, r.Kube, pod, dryRun)
		if err == nil {
			return wait.Done, nil
		}
		if _, answered := errors.AsType[*apierrors.StatusError](err); !answered {
			return wait.Verdict{}, fmt.Errorf("evict %s/%s: %w", pod.Namespace, pod.Name, err)
		}
		r.next = time.Now().Add(wait.Tick)
		if !apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) {
			denial = err.Error()
		}
	}
	var v wait.Verdict
	err := r.decide(r.ledger, func(f *statefulsets.Facts) { v = wait.Blocked(f.Unevicted(r.rollout, pod, denial)) })
	return v, err
}
